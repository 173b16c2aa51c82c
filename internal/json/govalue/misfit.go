package govalue

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
)

// maxPath is how many steps of a path an error shows.
const maxPath = 20

// placedError is a failure to decode, with where in the text it is.
type placedError struct {
	path  []string // innermost first
	cause error
}

func (e *placedError) Error() string {
	path := slices.Clone(e.path[max(0, len(e.path)-maxPath):])
	slices.Reverse(path)
	return fmt.Sprintf("at %s: %v", strings.Join(path, "."), e.cause)
}

func (e *placedError) Unwrap() error { return e.cause }

func within(step string, err error) error {
	placed, ok := err.(*placedError) //nolint:errorlint // One inside a method's error is about another text.
	if !ok {
		placed = &placedError{cause: err}
	}
	placed.path = append(placed.path, step)
	return placed
}

func misfit(n canon.Node, t reflect.Type) error {
	kind := map[canon.Kind]string{
		canon.Null: "null", canon.True: "bool", canon.False: "bool", canon.Numeric: "number",
		canon.String: "string", canon.Array: "array", canon.Object: "object",
	}[n.Kind()]
	return misfitOf(kind, t)
}

func misfitOf(kind string, t reflect.Type) error {
	return fmt.Errorf("the JSON %s does not fit Go's %v", kind, t)
}

// withoutValue rewrites the standard library's errors that quote their input.
func withoutValue(err error) error {
	if err == nil {
		return nil
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return misfitOf(kind, mismatch.Type)
	}
	if parse, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("a time is not in the form %s", parse.Layout)
	}
	if strings.HasPrefix(err.Error(), "json: invalid number literal") {
		return misfitOf("string", reflect.TypeFor[json.Number]())
	}
	return err
}
