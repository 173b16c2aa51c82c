// Package jsonio moves Go values in and out of JSON with the meaning that
// aws-lambda-go gives them.
package jsonio

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// maxExactDigits is the length up to which every decimal survives a float64.
const maxExactDigits = 15

var (
	// The faster decoder does not know the standard library's Number.
	numbers = jsonv2.UnmarshalFunc(func(data []byte, n *json.Number) error { return json.Unmarshal(data, n) })

	plain = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv2.WithUnmarshalers(numbers))
	exact = jsonv2.JoinOptions(plain, jsonv2.WithUnmarshalers(
		jsonv2.JoinUnmarshalers(numbers, jsonv2.UnmarshalFromFunc(keepLongNumber))))
)

// Encode returns the value's JSON without HTML escaping.
func Encode[T any](value T) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return out.Bytes()[:out.Len()-len("\n")], nil
}

// Decode is json.Unmarshal, faster, with errors that do not quote the data.
func Decode[T any](data []byte) (T, error) { return decode[T](data, plain) }

// DecodeExact is Decode for values that Encode wrote: where an interface
// receives a number that float64 would round, it gets a json.Number.
func DecodeExact[T any](data []byte) (T, error) { return decode[T](data, exact) }

// Valid reports whether the data is one JSON value.
func Valid(data []byte) bool {
	return jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

func decode[T any](data []byte, options jsonv2.Options) (T, error) {
	var value T
	if err := jsonv2.Unmarshal(data, &value, options); err != nil {
		var zero T
		return zero, withoutValue(err)
	}
	return value, nil
}

func withoutValue(err error) error {
	if mismatch, ok := errors.AsType[*jsonv1.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return fmt.Errorf("the JSON %s at %q does not fit Go's %v", kind, "."+mismatch.Field, mismatch.Type)
	}
	if parse, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("a time is not in the form %s", parse.Layout)
	}
	return err
}

func keepLongNumber(decoder *jsontext.Decoder, target *any) error {
	if decoder.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	literal, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	number := json.Number(literal)
	*target = number
	if float, err := number.Float64(); err == nil && (len(literal) <= maxExactDigits || encodesAs(float, literal)) {
		*target = float
	}
	return nil
}

func encodesAs(float float64, literal []byte) bool {
	// From 2^53 on, an integer's digits may read the same and mean a neighbour.
	if isInteger := !bytes.ContainsAny(literal, ".eE"); isInteger {
		return -1<<53 < float && float < 1<<53
	}
	text, err := json.Marshal(float)
	return err == nil && bytes.Equal(text, literal)
}
