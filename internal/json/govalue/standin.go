package govalue

import (
	"reflect"
	"unicode/utf8"
)

// The least that is worth a stand-in.
const (
	longString = 256
	longList   = 16
)

// EncodeToSum is Encode with DropZeros, for a value that will only be hashed
// whole. Long strings and lists go to the hash as they are, which saves writing
// them as JSON and reading that back. The document has an array in their place.
func EncodeToSum(in any) (*Encoded, error) {
	return encode(in, Encoded{zeros: DropZeros, standIns: map[int]any{}})
}

// standIn reports whether it has written a stand-in for v.
func (e *Encoded) standIn(v reflect.Value) bool {
	if kind := v.Kind(); (kind != reflect.String || v.Len() < longString) && (kind != reflect.Slice || v.Len() < longList) || !v.CanInterface() {
		return false
	}
	value, size := v.Interface(), v.Len()
	switch value := value.(type) {
	case []int, []int64:
	case string:
		if !utf8.ValidString(value) {
			return false
		}
	case []string:
		for _, s := range value {
			if size += len(s); !utf8.ValidString(s) {
				return false
			}
		}
	default:
		return false
	}
	e.standIns[len(e.buf)] = value
	e.buf, e.spared = append(e.buf, "[0]"...), e.spared+size
	return true
}
