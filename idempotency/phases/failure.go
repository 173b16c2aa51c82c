package phases

import (
	"errors"
	"fmt"

	"github.com/lambdaonce/lambdaonce/internal/failure"
)

// Retryable reports whether an error from a function of phases leaves work for a
// retry. Return such an error as it is or, in an HTTP handler, answer with a 5xx.
// Once the request is saved, the call fails with it whatever that code returns.
func Retryable(err error) bool { return err != nil && !failure.IsMarked(err) }

// neverFinal keeps an error from ending the key, which would leave a call that
// may have had its effect unrecorded for good.
func neverFinal(err error, rule string) error {
	if !failure.IsMarked(err) {
		return err
	}
	return notFinalError{cause: err, rule: rule}
}

// notFinalError has no Unwrap, which would show the mark of Final.
type notFinalError struct {
	cause error
	rule  string
}

func (e notFinalError) Error() string {
	return fmt.Sprintf("%v (phases: retryable although marked Final: %s)", e.cause, e.rule)
}

func (e notFinalError) Is(target error) bool { return errors.Is(e.cause, target) }
