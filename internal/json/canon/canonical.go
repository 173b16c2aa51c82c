package canon

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
)

// endOfText closes a string in the canonical form. UTF-8 never holds it.
const endOfText = 0xff

// ErrDuplicate reports an object that JSON parsers read in different ways.
var ErrDuplicate = errors.New("an object has one name twice, with different values")

// Sum returns the SHA-256 of the canonical form of a JSON text. Two texts have
// the same sum exactly when they hold the same value.
func Sum(json []byte) ([32]byte, error) {
	doc, err := Parse(json)
	if err != nil {
		return [32]byte{}, err
	}
	defer doc.Release()
	return SumValue(nil, doc.Root())
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// SumValue returns the SHA-256 of prefix and the canonical form of value.
//
// A value, here and throughout the package, is nil, a bool, float64, Number,
// string or Node, or a []any or map[string]any of values.
func SumValue(prefix []byte, value any) ([32]byte, error) {
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	form, err := Append(append((*buf)[:0], prefix...), value)
	if err != nil {
		return [32]byte{}, err
	}
	*buf = form
	return sha256.Sum256(form), nil
}

// Equal returns a test for being the same JSON as value.
func Equal(value any) func(other any) (bool, error) {
	form, err := Append(nil, value)
	var buf []byte
	return func(other any) (bool, error) {
		var otherErr error
		buf, otherErr = Append(buf[:0], other)
		return bytes.Equal(form, buf), cmp.Or(err, otherErr)
	}
}

// Append appends the canonical form of value, version 1. Stored keys depend on
// every byte of it; docs/keys.md is its specification.
func Append(dst []byte, value any) (_ []byte, err error) {
	switch v := value.(type) {
	case nil:
		return append(dst, byte(Null)), nil
	case bool:
		return append(dst, strconv.FormatBool(v)[0]), nil
	case float64:
		var buf [32]byte
		return appendNumber(dst, strconv.AppendFloat(buf[:0], v, 'e', -1, 64))
	case Number:
		return appendNumber(dst, []byte(v.Literal))
	case string:
		return appendString(dst, v), nil
	case Node:
		if err := v.Flaw(); err != nil {
			return nil, err
		}
		return v.doc.appendCanonical(slices.Grow(dst, len(v.Raw())), v.index)
	case []any:
		dst = append(dst, '[')
		for _, element := range v {
			if dst, err = Append(dst, element); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	case map[string]any:
		dst = append(dst, '{')
		for _, name := range slices.Sorted(maps.Keys(v)) {
			if dst, err = Append(appendString(dst, name), v[name]); err != nil {
				return nil, err
			}
		}
		return append(dst, '}'), nil
	}
	return nil, fmt.Errorf("a %T is not a JSON value", value)
}

func appendString(dst []byte, s string) []byte {
	return append(append(append(dst, '"'), s...), endOfText)
}

func (d *Document) appendString(dst []byte, t token) []byte {
	start := t.start & offsetMask
	if t.start&flagEscaped != 0 {
		return append(appendUnescaped(append(dst, '"'), d.src[start+1:t.end-1]), endOfText)
	}
	dst = append(dst, d.src[start:t.end]...)
	dst[len(dst)-1] = endOfText
	return dst
}

// appendCanonical visits members in sorted order, rather than sorting what it
// has written, so each byte is copied once at any depth.
func (d *Document) appendCanonical(dst []byte, i uint32) (_ []byte, err error) {
	t := d.tokens[i]
	switch c := d.src[t.start&offsetMask]; Kind(c) {
	case String:
		return d.appendString(dst, t), nil
	case Null, True, False:
		return append(dst, c), nil
	case Array:
		dst = append(dst, '[')
		for i++; i < t.end; i = d.after(i) {
			if dst, err = d.appendCanonical(dst, i); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	case Object:
		base := len(d.members)
		dst = append(dst, '{')
		var previous []byte
		members := d.pushSorted(i)
		for at, m := range members {
			start := len(dst)
			dst = d.appendString(dst, d.tokens[m.name])
			if t := d.tokens[m.name+1]; d.src[t.start&offsetMask] == '"' {
				dst = d.appendString(dst, t)
			} else if dst, err = d.appendCanonical(dst, m.name+1); err != nil {
				return nil, err
			}
			switch {
			case at == 0 || !d.sameName(m, members[at-1]):
				previous = dst[start:]
			case bytes.Equal(previous, dst[start:]):
				dst = dst[:start]
			default:
				return nil, ErrDuplicate
			}
		}
		d.members = d.members[:base]
		return append(dst, '}'), nil
	default:
		return appendNumber(dst, d.src[t.start:t.end])
	}
}
