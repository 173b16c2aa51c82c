package govalue

import (
	"bytes"
	"reflect"
	"slices"
)

// embeddedMarshalers returns the fields from which a struct may have its marshaler.
func embeddedMarshalers(t reflect.Type) (fields []int) {
	for i := range t.NumField() {
		if f := t.Field(i); f.Anonymous && f.IsExported() && (marshals(f.Type) || marshals(reflect.PointerTo(f.Type))) {
			fields = append(fields, i)
		}
	}
	return fields
}

// checkInherited notes a struct that was written, from start on, as one embedded
// field alone. Embedding a time.Time does that, and hides all the other fields.
func (e *Encoded) checkInherited(v reflect.Value, s *shape, start, depth int) error {
	for _, embedded := range s.embeddedMarshalers {
		other := slices.IndexFunc(s.visible, func(f field) bool {
			value, err := v.FieldByIndexErr(f.index)
			return f.index[0] != embedded && err == nil && !value.IsZero()
		})
		if other < 0 {
			continue
		}
		var alone Encoded
		if err := alone.value(v.Field(embedded), false, depth+1); err != nil {
			return err
		}
		if bytes.Equal(alone.buf, e.buf[start:]) {
			e.flaw(start, "JSON cannot see the field %s of %s, which marshals as its embedded %s: give that field a name",
				s.visible[other].goName, v.Type(), v.Field(embedded).Type())
		}
	}
	return nil
}
