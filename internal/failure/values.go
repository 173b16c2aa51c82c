package failure

import (
	"encoding/json"
	"iter"
	"reflect"
	"slices"

	"github.com/aws/smithy-go"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/json/govalue"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
)

// values holds what errors.As can find in a failure, by Go type. A struct is an
// object of its exported fields, under their Go names.
type values map[string]json.RawMessage

var (
	errorType = reflect.TypeFor[error]()
	// apiErrorType is the interface through which the AWS SDK gives an error's code.
	apiErrorType = reflect.TypeFor[smithy.APIError]()
)

// keep adds the error unless its copy would have another text, which shows that
// the copy lacks something that matters.
func (v values) keep(err error) {
	t, value := reflect.TypeOf(err), reflect.Indirect(reflect.ValueOf(err))
	if api, ok := err.(smithy.APIError); ok && value.IsValid() && v[apiErrorType.String()] == nil { //nolint:errorlint // The caller walks.
		v[apiErrorType.String()], _ = jsonio.Encode(smithy.GenericAPIError{Code: api.ErrorCode(), Message: api.ErrorMessage(), Fault: api.ErrorFault()})
	}
	name := t.String()
	if v[name] != nil || !value.IsValid() || slices.Contains([]string{"errors", "fmt"}, value.Type().PkgPath()) {
		return
	}
	data := value.Interface()
	if value.Kind() == reflect.Struct {
		members := map[string]any{}
		for name, field := range fields(value) {
			if members[name] = field.Interface(); field.Type() == errorType && !field.IsNil() {
				members[name] = describe(field.Interface().(error))
			} else if field.Type() != errorType {
				addressable := reflect.New(field.Type()) // for marshalers on the pointer
				addressable.Elem().Set(field)
				members[name] = addressable.Interface()
			}
		}
		data = members
	}
	v[name], _ = jsonio.Encode(data) // What cannot be encoded is not restored.
	if copied, ok := v.restore(t); !ok || describe(copied.Interface().(error)) != describe(err) {
		delete(v, name)
	}
}

// restore finds nothing where a field was renamed, rather than give it as zero.
func (v values) restore(t reflect.Type) (_ reflect.Value, ok bool) {
	data := v[t.String()]
	if data == nil {
		return reflect.Value{}, false
	} else if t == apiErrorType {
		t = reflect.TypeFor[*smithy.GenericAPIError]()
	}
	whole := reflect.New(t).Elem()
	value := whole
	if t.Kind() == reflect.Pointer {
		whole.Set(reflect.New(t.Elem()))
		value = whole.Elem()
	}
	if value.Kind() != reflect.Struct {
		return whole, json.Unmarshal(data, value.Addr().Interface()) == nil
	}
	var members map[string]json.RawMessage
	ok, unfilled := json.Unmarshal(data, &members) == nil, false
	for name, field := range fields(value) {
		var cause *result.Cause
		switch member := members[name]; {
		case member == nil:
			unfilled = true
		case field.Type() != errorType:
			ok = ok && json.Unmarshal(member, field.Addr().Interface()) == nil
		case json.Unmarshal(member, &cause) == nil && cause != nil:
			field.Set(reflect.ValueOf(Restore(result.Failure{Cause: *cause})))
		}
		delete(members, name)
	}
	return whole, ok && (!unfilled || len(members) == 0)
}

// fields yields a struct's exported fields that hold an error, or what JSON can
// carry. So an *http.Response, with its request's credentials, is left out.
func fields(value reflect.Value) iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		for _, field := range reflect.VisibleFields(value.Type()) {
			outer := value.Type().Field(field.Index[0])
			switch {
			case !field.IsExported(), field.Tag.Get("json") == "-":
			case len(field.Index) > 1 && (outer.IsExported() || outer.Type.Kind() != reflect.Struct): // goes with its struct
			case field.Type != errorType && govalue.CheckType(field.Type) != nil:
			default:
				if reached, err := value.FieldByIndexErr(field.Index); err == nil && !yield(field.Name, reached) {
					return
				}
			}
		}
	}
}
