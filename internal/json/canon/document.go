// Package canon reads JSON without decoding it, and writes the canonical form
// that keys are hashed from.
//
// Parse checks a text in one pass and notes where each value lies. Everything
// else works from those notes, so a value that nobody selects costs no memory
// and no second look. No error quotes the text.
package canon

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sync"
)

// The limits on what is read.
const (
	// MaxSize is the most bytes in a text. Lambda delivers 6 MB at most.
	MaxSize = 32 << 20
	// MaxDepth is the deepest nesting, the same as encoding/json's.
	MaxDepth = 10_000
	// maxExponent is the largest exponent that a hashed number is written with.
	maxExponent = 999_999_999
)

// ErrTooLarge reports a text of more than MaxSize bytes.
var ErrTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", MaxSize>>20)

// Document is a checked JSON text. It is not safe for concurrent use.
type Document struct {
	// Flaws, in order of offset, mark values that must not be selected.
	Flaws []Flaw

	src      []byte
	tokens   []token
	members  []member // a stack: the sorted members of each object being written
	unsorted []member
	names    []byte // the unescaped names of members
	scratch  []byte // what Text returns
	owned    []byte // src, when it came out of a string
}

// Flaw marks the value that starts at Offset as an untrue picture of its source.
type Flaw struct {
	Offset int
	Err    error
}

// token is a scalar, a member name or a bracket.
type token struct {
	start uint32 // offset of the first byte, with flags in the high bits
	end   uint32 // offset past the last byte; in an opening bracket, the closing one's index
}

const (
	flagEscaped   = 1 << 31 // a string with a backslash
	flagNonASCII  = 1 << 30 // a string with a byte past 0x7f
	flagContainer = 1 << 29 // an opening bracket
	offsetMask    = flagContainer - 1
)

var documents = sync.Pool{New: func() any { return new(Document) }}

// Parse checks src, which must not change until Release.
func Parse(src []byte) (*Document, error) {
	return documents.Get().(*Document).parse(src, true)
}

// ParseAnyBytes is Parse for a text that will not be hashed. Like encoding/json,
// it accepts strings that are not UTF-8.
func ParseAnyBytes(src []byte) (*Document, error) {
	return documents.Get().(*Document).parse(src, false)
}

// TrimBOM drops the byte order mark that .NET and PowerShell put before a text.
func TrimBOM(src []byte) []byte { return bytes.TrimPrefix(src, []byte("\uFEFF")) }

// ParseString is Parse for a string, which may start with a byte order mark.
func ParseString(src string) (*Document, error) {
	if len(src) > MaxSize {
		return nil, ErrTooLarge
	}
	d := documents.Get().(*Document)
	d.owned = append(d.owned[:0], src...)
	return d.parse(TrimBOM(d.owned), true)
}

// ParseText is ParseString for the content of a string.
func (n Node) ParseText() (*Document, error) {
	raw := n.Raw()
	d := documents.Get().(*Document)
	d.owned = appendUnescaped(d.owned[:0], raw[1:len(raw)-1])
	return d.parse(TrimBOM(d.owned), true)
}

func (d *Document) parse(src []byte, onlyUTF8 bool) (*Document, error) {
	err := ErrTooLarge
	if len(src) <= MaxSize {
		d.src = src
		d.tokens, err = scan(src, d.tokens[:0], onlyUTF8)
	}
	if err != nil {
		d.Release()
		return nil, err
	}
	return d, nil
}

// Release ends the use of d and its nodes, and drops its hold on the text.
func (d *Document) Release() {
	d.src, d.Flaws, d.members = nil, nil, d.members[:0]
	documents.Put(d)
}

// Root returns the outermost value.
func (d *Document) Root() Node { return Node{d, 0} }

// after returns the index of the first token past the value at i.
func (d *Document) after(i uint32) uint32 {
	if t := d.tokens[i]; t.start&flagContainer != 0 {
		return t.end + 1
	}
	return i + 1
}

// Kind is a JSON type, named by the byte that its values can start with.
type Kind byte

// The kinds.
const (
	Null    Kind = 'n'
	True    Kind = 't'
	False   Kind = 'f'
	Numeric Kind = '0'
	String  Kind = '"'
	Array   Kind = '['
	Object  Kind = '{'
)

// Node is one value of a Document.
type Node struct {
	doc   *Document
	index uint32
}

// Kind returns the node's type.
func (n Node) Kind() Kind {
	c := n.doc.src[n.doc.tokens[n.index].start&offsetMask]
	if c == '-' || isDigit(c) {
		return Numeric
	}
	return Kind(c)
}

func (n Node) span() (start, end int) {
	t := n.doc.tokens[n.index]
	if t.start&flagContainer != 0 {
		t.end = n.doc.tokens[t.end].end
	}
	return int(t.start & offsetMask), int(t.end)
}

// Raw returns the node as it is written.
func (n Node) Raw() []byte {
	start, end := n.span()
	return n.doc.src[start:end]
}

// Text returns the content of a string, valid until the next use of the
// document. It is UTF-8, in which a lone surrogate takes its three bytes.
func (n Node) Text() []byte {
	t := n.doc.tokens[n.index]
	text := n.doc.src[t.start&offsetMask+1 : t.end-1]
	if t.start&flagEscaped == 0 {
		return text
	}
	n.doc.scratch = appendUnescaped(n.doc.scratch[:0], text)
	return n.doc.scratch
}

// Spells reports whether a string is written as exactly this text.
func (n Node) Spells(text []byte) bool {
	t := n.doc.tokens[n.index]
	return t.start&flagEscaped == 0 && string(n.doc.src[t.start&offsetMask+1:t.end-1]) == string(text)
}

// IsPlain reports whether a string is ASCII without escapes.
func (n Node) IsPlain() bool { return n.doc.tokens[n.index].start <= offsetMask }

// Len counts an array's elements, or an object's names and values.
func (n Node) Len() (count int) {
	for range n.Elements() {
		count++
	}
	return count
}

// Filled reports whether the node is an array or object with something in it.
func (n Node) Filled() bool { return n.doc.after(n.index) > n.index+2 }

// Flaw returns the first flaw in or at the node, or nil.
func (n Node) Flaw() error {
	flaws := n.doc.Flaws
	if len(flaws) == 0 {
		return nil
	}
	start, end := n.span()
	i, _ := slices.BinarySearchFunc(flaws, start, func(f Flaw, at int) int { return cmp.Compare(f.Offset, at) })
	if i < len(flaws) && flaws[i].Offset < end {
		return flaws[i].Err
	}
	return nil
}

// Elements yields the elements of an array.
func (n Node) Elements() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		d := n.doc
		for i, end := n.index+1, d.tokens[n.index].end; i < end && yield(Node{d, i}); {
			i = d.after(i)
		}
	}
}

// Members yields the names and values of an object, as they are written.
func (n Node) Members() iter.Seq2[Node, Node] {
	return func(yield func(name, value Node) bool) {
		d := n.doc
		for i, end := n.index+1, d.tokens[n.index].end; i < end && yield(Node{d, i}, Node{d, i + 1}); {
			i = d.after(i + 1)
		}
	}
}

// EqualFold reports whether a string is name in some letter case, which is how
// encoding/json matches a member to a field.
func (n Node) EqualFold(name []byte) bool {
	t := n.doc.tokens[n.index]
	// Plain ASCII cannot be longer than a text that it folds to.
	if t.start <= offsetMask && int(t.end-t.start)-2 > len(name) {
		return false
	}
	return bytes.EqualFold(n.Text(), name)
}
