package canon

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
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

// hasher takes in a canonical form piece by piece, so that none is held whole.
type hasher struct {
	hash.Hash
	buf []byte
}

const pieceSize = 16 << 10

var hashers = sync.Pool{New: func() any { return &hasher{Hash: sha256.New()} }}

// drain hashes and empties a form that has reached pieceSize. A nil hasher keeps all of it.
func (h *hasher) drain(form []byte) []byte {
	if len(form) < pieceSize || h == nil {
		return form
	}
	h.Write(form)
	return form[:0]
}

// SumValue returns the SHA-256 of prefix and the canonical form of value.
//
// A value, here and throughout the package, is nil, a bool, float64, Number,
// string or Node, or a []any or map[string]any of values. The canonical form
// also takes a []int, []int64 or []string.
func SumValue(prefix []byte, value any) ([32]byte, error) {
	h := hashers.Get().(*hasher)
	defer hashers.Put(h)
	h.Reset()
	rest, err := appendValue(append(h.buf[:0], prefix...), value, h)
	if err != nil {
		return [32]byte{}, err
	}
	h.Write(rest)
	h.buf = h.Sum(rest[:0])
	return [32]byte(h.buf), nil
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
// every byte of it; docs/reference/keys.md is its specification.
func Append(dst []byte, value any) ([]byte, error) { return appendValue(dst, value, nil) }

func appendValue(dst []byte, value any, h *hasher) (_ []byte, err error) {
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
		if h == nil {
			dst = slices.Grow(dst, len(v.Raw()))
		}
		return v.doc.appendCanonical(dst, v.token, h)
	case []int64:
		return appendList(dst, v, h, appendInteger), nil
	case []int:
		return appendList(dst, v, h, appendInteger), nil
	case []string:
		return appendList(dst, v, h, appendString), nil
	case []any:
		dst = append(dst, '[')
		for _, element := range v {
			if dst, err = appendValue(h.drain(dst), element, h); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	case map[string]any:
		dst = append(dst, '{')
		for _, name := range slices.Sorted(maps.Keys(v)) {
			if dst, err = appendValue(appendString(h.drain(dst), name), v[name], h); err != nil {
				return nil, err
			}
		}
		return append(dst, '}'), nil
	}
	return nil, fmt.Errorf("a %T is not a JSON value", value)
}

func appendList[T any](dst []byte, list []T, h *hasher, appendOne func([]byte, T) []byte) []byte {
	dst = append(dst, '[')
	for _, element := range list {
		dst = appendOne(h.drain(dst), element)
	}
	return append(dst, ']')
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
func (d *Document) appendCanonical(dst []byte, t token, h *hasher) (_ []byte, err error) {
	switch c := d.src[t.start&offsetMask]; Kind(c) {
	case String:
		return d.appendString(dst, t), nil
	case Null, True, False:
		return append(dst, c), nil
	case Array:
		if len(d.StandIns) > 0 {
			if value, ok := d.StandIns[int(t.start&offsetMask)]; ok {
				return appendValue(dst, value, h)
			}
		}
		dst = append(dst, '[')
		for element := range (Node{d, t}).Elements() {
			if dst, err = d.appendCanonical(h.drain(dst), element.token, h); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	case Object:
		base := len(d.members)
		dst = append(dst, '{')
		var previous []byte
		repeated := false
		members := d.pushSorted(Node{d, t})
		for at, m := range members {
			// The forms of members with one name are kept, to be compared.
			h, repeats := h, repeated
			if repeated = at+1 < len(members) && d.sameName(m, members[at+1]); repeats || repeated {
				h = nil
			}
			dst = h.drain(dst)
			start := len(dst)
			dst = d.appendString(dst, d.tokens[m.name])
			if t := d.tokens[m.name+1]; d.src[t.start&offsetMask] == '"' {
				dst = d.appendString(dst, t)
			} else if dst, err = d.appendCanonical(dst, t, h); err != nil {
				return nil, err
			}
			switch {
			case h != nil:
			case !repeats:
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
