package canon

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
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

// Equal reports whether two values are the same JSON.
func Equal(a, b any) (bool, error) {
	first, errA := Append(nil, a)
	second, errB := Append(nil, b)
	return bytes.Equal(first, second), cmp.Or(errA, errB)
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

func appendNumber(dst, literal []byte) ([]byte, error) {
	var buf [32]byte
	d, err := parseDecimal(buf[:0], literal)
	return d.appendCanonical(dst), err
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
			case at == 0 || m.prefix != members[at-1].prefix || d.compareNames(m, members[at-1]) != 0:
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

// member is an object's member, ready to sort.
type member struct {
	prefix uint64 // the name's first eight bytes, which settle most comparisons
	name   uint32 // the name's token; the value's is next
}

// pushSorted pushes the members of the object at i and returns them, sorted.
func (d *Document) pushSorted(i uint32) []member {
	base := len(d.members)
	for name := range (Node{d, i}).Members() {
		d.members = append(d.members, member{prefixOf(name.Text()), name.index})
	}
	members := d.members[base:]
	d.sort(members)
	return members
}

// prefixOf returns the first eight bytes of text, padded with zeros.
func prefixOf(text []byte) uint64 {
	if cap(text) >= 8 {
		return binary.BigEndian.Uint64(text[:8]) &^ (^uint64(0) >> (8 * uint(len(text))))
	}
	var padded [8]byte
	copy(padded[:], text)
	return binary.BigEndian.Uint64(padded[:])
}

func (d *Document) sort(members []member) {
	if len(members) > 24 {
		slices.SortFunc(members, d.compareMembers)
		return
	}
	// Most objects are small, and this spares them a call for each comparison.
	for i := 1; i < len(members); i++ {
		m, j := members[i], i
		for ; j > 0; j-- {
			if p := members[j-1]; p.prefix < m.prefix || p.prefix == m.prefix && d.compareNames(p, m) <= 0 {
				break
			}
			members[j] = members[j-1]
		}
		members[j] = m
	}
}

func (d *Document) compareMembers(a, b member) int {
	if a.prefix != b.prefix {
		return cmp.Compare(a.prefix, b.prefix)
	}
	return d.compareNames(a, b)
}

func (d *Document) compareNames(a, b member) int {
	first := Node{d, a.name}.Text()
	if d.tokens[a.name].start&d.tokens[b.name].start&flagEscaped != 0 {
		first = bytes.Clone(first) // The second would overwrite it.
	}
	return bytes.Compare(first, Node{d, b.name}.Text())
}
