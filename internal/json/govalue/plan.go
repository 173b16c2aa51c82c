package govalue

import (
	"encoding"
	"encoding/json"
	"reflect"
	"sync"
)

// plan is what decoding needs to know of a type, found out once.
type plan struct {
	kind reflect.Kind
	// ownJSON says that the type has an UnmarshalJSON method.
	ownJSON bool
	// fromText says that a string means something else than its text.
	fromText bool
	elem     *plan // of a pointer, slice, array or map
	fields   []fieldPlan
	byName   map[string]int // into fields
}

type fieldPlan struct {
	name  []byte
	index []int
	plan  *plan
	// wrapper, for a field with the ",string" option, is a struct of that field alone.
	wrapper reflect.Type
}

var plans sync.Map // reflect.Type to *plan

func planOf(t reflect.Type) *plan {
	p, ok := plans.Load(t)
	if !ok {
		p, _ = plans.LoadOrStore(t, newPlan(t, map[reflect.Type]*plan{}))
	}
	return p.(*plan)
}

func newPlan(t reflect.Type, begun map[reflect.Type]*plan) *plan {
	if p, ok := begun[t]; ok {
		return p
	}
	p := &plan{kind: t.Kind()}
	begun[t] = p

	// encoding/json takes the address only of a value whose type has a name.
	if p.kind == reflect.Pointer || t.Name() != "" {
		withMethods := reflect.PointerTo(t)
		if p.kind == reflect.Pointer {
			withMethods = reflect.PointerTo(t.Elem())
		}
		p.ownJSON = withMethods.Implements(reflect.TypeFor[json.Unmarshaler]())
		p.fromText = withMethods.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) || t == reflect.TypeFor[json.Number]()
	}

	switch {
	case p.ownJSON, p.fromText:
	case p.kind == reflect.Pointer, p.kind == reflect.Slice, p.kind == reflect.Array, p.kind == reflect.Map:
		p.elem = newPlan(t.Elem(), begun)
	case p.kind == reflect.Struct:
		p.byName = map[string]int{}
		for i, f := range shapeOf(t).visible {
			planned := fieldPlan{name: []byte(f.name), index: f.index, plan: newPlan(f.typ, begun)}
			if f.quoted {
				planned.wrapper = reflect.StructOf([]reflect.StructField{{Name: "F", Type: f.typ, Tag: `json:",string"`}})
			}
			p.fields, p.byName[f.name] = append(p.fields, planned), i
		}
	}
	return p
}
