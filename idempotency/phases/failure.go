package phases

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/jsonio"
	"github.com/lambdaonce/lambdaonce/internal/result"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// Retryable reports whether an error from a function of phases leaves work for a
// retry. Return such an error as it is or, in an HTTP handler, answer with a 5xx:
// any outcome that is stored ends the key, and then no retry finishes the work.
func Retryable(err error) bool { return err != nil && !isFinal(err) }

// Package idempotency alone knows which errors are final and how they are
// stored. What follows asks it, by a call that returns the error and stores nothing.

// dryRun returns the record that such a call would leave, and its caller's error.
func dryRun(failure error) (persistence.Record, error) {
	store := new(scratchStore)
	fail, err := idempotency.WrapNoResult(func(context.Context, bool) error { return failure },
		idempotency.Config{Name: "phases", Store: store})
	if err == nil {
		_, err = fail.Call(context.Background(), true)
	}
	return store.last, err
}

type scratchStore struct {
	mu   sync.Mutex
	last persistence.Record
}

func (*scratchStore) Get(context.Context, string) (*persistence.Record, error) { return nil, nil }

func (s *scratchStore) Put(_ context.Context, record persistence.Record, _ persistence.Condition) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = record
	return nil
}

func isFinal(err error) bool {
	record, _ := dryRun(err)
	return record.Status == persistence.Completed
}

// storedForm returns a Final error as it is stored, or nil if no record can hold it.
func storedForm(final error) *result.Failure {
	record, _ := dryRun(final)
	outcome, err := result.Unpack(context.Background(), &record, new(scratchStore).Get)
	if err != nil {
		return nil
	}
	failure, err := jsonio.Decode[result.Failure](outcome.Data)
	if err != nil {
		return nil
	}
	return &failure
}

// restore returns an *idempotency.FinalError with the failure's type, text and
// inner errors, all of which survive being stored again.
func restore(failure result.Failure) error {
	var inner savedCauses
	for _, cause := range append([]result.Cause{failure.Cause}, failure.Wraps...) {
		inner = append(inner, idempotency.Final(&idempotency.FinalError{Type: cause.Type, Message: cause.Message}))
	}
	_, err := dryRun(inner)
	if restored, ok := errors.AsType[*idempotency.FinalError](err); ok {
		restored.Type, restored.Message = failure.Type, failure.Message
	}
	return err
}

type savedCauses []error

func (savedCauses) Error() string     { return "saved failure" }
func (c savedCauses) Unwrap() []error { return c }

// neverFinal keeps an error from ending the key, which would leave a call that
// may have had its effect unrecorded for good.
func neverFinal(err error, rule string) error {
	if !isFinal(err) {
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
