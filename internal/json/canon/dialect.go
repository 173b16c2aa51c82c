package canon

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
)

// AppendJSON appends value as JSON. Nodes and Numbers stay as they are written.
func AppendJSON(dst []byte, value any) (_ []byte, err error) {
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...), nil
	case bool:
		return strconv.AppendBool(dst, v), nil
	case float64:
		return Normal.appendNumber(dst, strconv.AppendFloat(nil, v, 'e', -1, 64))
	case Number:
		return append(dst, v.Literal...), nil
	case string:
		return AppendQuoted(dst, v), nil
	case Node:
		return append(dst, v.Raw()...), v.Flaw()
	case []any:
		dst = append(dst, '[')
		for i, element := range v {
			if dst, err = AppendJSON(Normal.separate(dst, i), element); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	case map[string]any:
		dst = append(dst, '{')
		for i, name := range slices.Sorted(maps.Keys(v)) {
			dst = append(AppendQuoted(Normal.separate(dst, i), name), ':')
			if dst, err = AppendJSON(dst, v[name]); err != nil {
				return nil, err
			}
		}
		return append(dst, '}'), nil
	}
	return nil, fmt.Errorf("a %T is not a JSON value", value)
}

// Dialect is a way to write JSON text with sorted members.
type Dialect int

// The dialects. Each refuses a value that it would write like a different one.
const (
	// Normal is compact and exact, and the same for all spellings of a value.
	Normal Dialect = iota
	// Python is what Powertools for Python hashes: json.dumps with sort_keys.
	Python
	// TypeScript is what Powertools for TypeScript hashes: JSON.stringify, after its own sort.
	TypeScript
)

// Append appends value as the dialect writes it.
func (l Dialect) Append(dst []byte, value any) ([]byte, error) {
	if n, ok := value.(Node); ok {
		if err := n.Flaw(); err != nil {
			return nil, err
		}
		return l.appendNode(slices.Grow(dst, len(n.Raw())), n, false)
	}
	text, err := AppendJSON(nil, value)
	if err != nil {
		return nil, err
	}
	doc, err := Parse(text)
	if err != nil {
		return nil, err
	}
	defer doc.Release()
	return l.appendNode(dst, doc.Root(), false)
}

// appendNode is told whether repeated names within n are known to have agreed values.
func (l Dialect) appendNode(dst []byte, n Node, agreed bool) (_ []byte, err error) {
	switch n.Kind() {
	case String:
		raw := n.Raw()
		if n.IsPlain() && bytes.IndexByte(raw, 0x7f) < 0 {
			return append(dst, raw...), nil
		}
		return appendQuoted(dst, string(n.Text()), l == Python), nil
	case Numeric:
		return l.appendNumber(dst, n.Raw())
	case Array:
		dst = append(dst, '[')
		i := 0
		for element := range n.Elements() {
			if dst, err = l.appendNode(l.separate(dst, i), element, agreed); err != nil {
				return nil, err
			}
			i++
		}
		return append(dst, ']'), nil
	case Object:
		return l.appendObject(dst, n, agreed)
	default:
		return append(dst, n.Raw()...), nil
	}
}

func (l Dialect) appendObject(dst []byte, n Node, agreed bool) (_ []byte, err error) {
	d := n.doc
	defer func(base int) { d.members = d.members[:base] }(len(d.members))
	all := d.pushSorted(n)
	members := slices.CompactFunc(all, d.sameName)
	if len(members) < len(all) && !agreed {
		// Settled here for everything inside too, so that nesting cannot multiply the work.
		_, err = d.appendCanonical(nil, n.token, nil)
		agreed = true
	}
	if err == nil && l == TypeScript {
		err = d.sortLikeTypeScript(members)
	}
	if err != nil {
		return nil, err
	}
	dst = append(dst, '{')
	for i, m := range members {
		if dst, err = l.appendNode(l.separate(dst, i), d.node(m.name), agreed); err != nil {
			return nil, err
		}
		if dst, err = l.appendNode(l.punctuate(dst, ':'), d.node(m.name+1), agreed); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

// separate appends what comes before the i-th element or member.
func (l Dialect) separate(dst []byte, i int) []byte {
	if i == 0 {
		return dst
	}
	return l.punctuate(dst, ',')
}

func (l Dialect) punctuate(dst []byte, mark byte) []byte {
	if l == Python {
		return append(dst, mark, ' ')
	}
	return append(dst, mark)
}

func (l Dialect) appendNumber(dst, literal []byte) ([]byte, error) {
	switch l {
	case Python:
		return appendPythonNumber(dst, literal)
	case TypeScript:
		// 2^53 itself survives, but old records of its neighbour are under its key.
		if _, ok := Float(literal); !ok {
			return nil, errors.New("a number is too large or too precise for Powertools for TypeScript, which hashes it like its neighbours")
		}
	}
	var buf [32]byte
	d, err := parseDecimal(buf[:0], literal)
	return d.appendText(dst), err
}

func appendPythonNumber(dst, literal []byte) ([]byte, error) {
	if string(literal) == "-0" {
		return append(dst, '0'), nil
	}
	if IsInteger(literal) {
		return append(dst, literal...), nil
	}
	f, ok := roundTrip(literal)
	switch size := math.Abs(f); {
	case !ok:
		return nil, errors.New("a number is too large or too precise for Powertools for Python, which hashes it like its neighbours")
	case size != 0 && size < 1e-4 || size >= 1e16:
		return strconv.AppendFloat(dst, f, 'e', -1, 64), nil
	case f == math.Trunc(f):
		return strconv.AppendFloat(dst, f, 'f', 1, 64), nil
	default:
		return strconv.AppendFloat(dst, f, 'f', -1, 64), nil
	}
}
