package idempotency

import (
	"context"
	"errors"
	"fmt"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
	"github.com/lambdaonce/lambdaonce/internal/port"
)

// maxBriefFailure is how many characters are kept of a Final error that cannot be
// stored whole.
const maxBriefFailure = 200

// answer is what a call hands back.
type answer[Out any] struct {
	out      Out
	json     []byte
	failure  *FinalError
	replayed bool
}

// failureIf returns the failure only if it is what the call ended with, and not
// one that was overtaken by a lost lease.
func (a answer[Out]) failureIf(err error) *FinalError {
	if err == error(a.failure) { //nolint:errorlint // identity is the question
		return a.failure
	}
	return nil
}

// exchange is the typed side of one call: it is the protocol's task, and turns
// values into outcomes and back.
type exchange[In, Out any] struct {
	*guard[In, Out]
	request  port.Call[In]
	wantJSON bool
	in       In
	answer   answer[Out]
}

func (e *exchange[In, Out]) ready() (err error) {
	if e.in, err = e.request.Input(); err != nil {
		return err
	}
	return e.passGate()
}

func (e *exchange[In, Out]) passGate() error {
	if e.request.Gate == nil {
		return nil
	}
	return e.request.Gate()
}

func (e *exchange[In, Out]) run(ctx context.Context) error {
	out, err := e.fn(ctx, e.in)
	if e.request.Returned != nil {
		e.request.Returned(err)
	}
	if failure, ok := asFinal(err); ok {
		e.answer.failure = failure
		return nil
	}
	e.answer.out = out
	return err
}

func (e *exchange[In, Out]) outcome(ctx context.Context) (outcome result.Outcome, err error) {
	// The work is done, so a marshaler's panic must not leave the key to run again.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
		if err != nil {
			err = encodeError{err}
		}
	}()
	switch {
	case e.answer.failure != nil:
		outcome.Kind = result.Failed
		outcome.Data, err = jsonio.Encode(e.answer.failure.stored())
	case e.hooks.Codec != nil:
		outcome.Data, err = e.hooks.Codec.Encode(ctx, e.request.Key, e.answer.out)
	default:
		outcome.Data, err = jsonio.Encode(e.answer.out)
		e.answer.json = outcome.Data
	}
	return outcome, err
}

// standIn keeps a failure a failure: a lost result would pass for a success.
func (e *exchange[In, Out]) standIn() result.Outcome {
	failure := e.answer.failure
	if failure == nil {
		return result.Outcome{Kind: result.Lost}
	}
	brief := result.Cause{Type: failure.Type, Message: fmt.Sprintf("%.*s", maxBriefFailure, failure.Message)}
	data, _ := jsonio.Encode(result.Failure{Cause: brief}) // two strings always encode
	return result.Outcome{Kind: result.Failed, Data: data}
}

// replay makes a stored outcome the answer.
func (e *exchange[In, Out]) replay(ctx context.Context, stored *settled) error {
	e.answer = answer[Out]{}
	if err := e.passGate(); err != nil {
		return err
	}
	if err := e.decode(ctx, stored.Outcome); err != nil {
		return err
	}
	e.answer.replayed = true
	if e.hooks.OnReplay == nil || e.answer.failure != nil {
		return nil
	}
	in, err := e.request.Input()
	if err != nil {
		return err
	}
	e.answer.out, err = e.hooks.OnReplay(ctx, e.answer.out, Replay[In]{Input: in, Key: e.request.Key, Expires: stored.expires})
	return err
}

func (e *exchange[In, Out]) decode(ctx context.Context, stored result.Outcome) (err error) {
	switch {
	case stored.Kind == result.Failed:
		failure, err := jsonio.Decode[result.Failure](stored.Data)
		if err != nil {
			return fault.Store("the call for %s failed for good, but its error cannot be read: %w", e.request.Key, err)
		}
		e.answer.failure = replayedFailure(failure)
	case stored.Kind == result.State:
		return fault.Store("the record of %s is completed, but holds no outcome", e.request.Key)
	case stored.Kind == result.Lost:
		return fault.ResultLost("the call for %s succeeded, but its result could not be stored", e.request.Key)
	case e.hooks.Codec != nil:
		e.answer.out, err = e.hooks.Codec.Decode(ctx, e.request.Key, stored.Data)
	case !e.wantJSON || e.hooks.OnReplay != nil:
		e.answer.out, err = jsonio.DecodeExact[Out](stored.Data)
	case jsonio.Valid(stored.Data):
		e.answer.json = stored.Data
	default:
		err = errors.New("it is not JSON")
	}
	if err != nil {
		return fault.ResultLost("decoding the stored result of %s: %w", e.request.Key, err)
	}
	return nil
}

// finish completes the answer, or returns the Final error that stands for it.
func (e *exchange[In, Out]) finish() (err error) {
	if e.answer.failure != nil {
		return e.answer.failure
	}
	if e.wantJSON && e.answer.json == nil {
		if e.answer.json, err = jsonio.Encode(e.answer.out); err != nil {
			return fault.ResultLost("the function succeeded, but its result is not JSON: %w", err)
		}
	}
	return nil
}

// encodeError keeps a codec's text, which may quote the result, out of the log.
type encodeError struct{ cause error }

func (e encodeError) Error() string { return fmt.Sprintf("encoding it failed with a %T", e.cause) }
func (e encodeError) Unwrap() error { return e.cause }
