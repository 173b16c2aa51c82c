// Package failure is a Final error: its mark, and its stored form.
package failure

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/aws/aws-lambda-go/lambda/messages"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
)

// maxWrapped bounds how many inner errors are stored with a failure.
const maxWrapped = 16

// Mark makes an error the outcome of its call.
func Mark(err error) error {
	if _, marked := err.(finalMark); err == nil || marked { //nolint:errorlint // only the outermost matters
		return err
	}
	return finalMark{err}
}

// FinalError is a failure as its callers get it.
type FinalError struct {
	// Type is the original's Go type name, which is Lambda's errorType.
	Type string
	// Message is the original's text.
	Message string

	wraps    []result.Cause
	original error // nil on a replay
}

func (e *FinalError) Error() string { return e.Message }

// Unwrap returns the function's own error, or nil on a replay.
func (e *FinalError) Unwrap() error { return e.original }

// Is reports whether the failure holds an error of the target's type and text.
func (e *FinalError) Is(target error) bool {
	cause := describe(target)
	return cause == result.Cause{Type: e.Type, Message: e.Message} || slices.Contains(e.wraps, cause)
}

// finality is met by the mark and by FinalError. The outermost one decides, so
// an inner call's failure does not settle the outer call.
type finality interface {
	error
	settlesCall() bool
}

func (*FinalError) settlesCall() bool { return false }

type finalMark struct{ error }

func (m finalMark) Unwrap() error   { return m.error }
func (finalMark) settlesCall() bool { return true }

// Of returns the failure that a function's error asks to have stored.
func Of(err error) (*FinalError, bool) {
	if found, ok := errors.AsType[finality](err); !ok || !found.settlesCall() {
		return nil, false
	}
	if mark, ok := err.(finalMark); ok { //nolint:errorlint // a wrapper around the mark adds its own text
		err = mark.error
	}
	cause := describe(err)
	return &FinalError{Type: cause.Type, Message: cause.Message, wraps: appendWrapped(nil, err), original: err}, true
}

// Restore returns the error that a replay gets.
func Restore(failure result.Failure) *FinalError {
	return &FinalError{Type: failure.Type, Message: failure.Message, wraps: failure.Wraps}
}

// Store returns the stored form.
func Store(e *FinalError) result.Failure {
	return result.Failure{Cause: result.Cause{Type: e.Type, Message: e.Message}, Wraps: e.wraps}
}

// ForLambda returns an error that Lambda reports under the original's type name.
func ForLambda(e *FinalError) error {
	if _, nested := errors.AsType[finality](e.original); e.original != nil && !nested {
		return e.original
	}
	return messages.InvokeResponse_Error{Type: e.Type, Message: e.Message}
}

// describe names an error as aws-lambda-go does.
func describe(err error) result.Cause {
	switch err := err.(type) { //nolint:errorlint // Lambda looks at the outermost type alone
	case messages.InvokeResponse_Error:
		return result.Cause{Type: err.Type, Message: err.Message}
	case *FinalError:
		return result.Cause{Type: err.Type, Message: err.Message}
	}
	errorType := reflect.TypeOf(err)
	if errorType.Kind() == reflect.Pointer {
		errorType = errorType.Elem()
	}
	// fmt survives an Error method that panics, as that of an empty errors.Is target may.
	return result.Cause{Type: errorType.Name(), Message: fmt.Sprint(struct{ error }{err})}
}

func appendWrapped(causes []result.Cause, err error) []result.Cause {
	if failure, ok := err.(*FinalError); ok { //nolint:errorlint // a replayed one has nothing to unwrap
		return append(causes, failure.wraps[:min(len(failure.wraps), maxWrapped-len(causes))]...)
	}
	inner := []error{errors.Unwrap(err)}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		inner = joined.Unwrap()
	}
	for _, err := range inner {
		if err == nil || len(causes) == maxWrapped {
			continue
		}
		if _, marked := err.(finalMark); !marked { //nolint:errorlint // this is the walk
			causes = append(causes, describe(err))
		}
		causes = appendWrapped(causes, err)
	}
	return causes
}
