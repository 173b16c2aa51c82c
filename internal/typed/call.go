package typed

import (
	"context"
	"errors"
	"time"

	"github.com/lambdaonce/lambdaonce/idempotency/oncetype"
	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/failure"
	"github.com/lambdaonce/lambdaonce/internal/fault"
)

// Request is an engine.Request, or why there is none.
type Request struct {
	engine.Request
	// Refusal is why the call has no key. Acquire returns it, unless the Config
	// lets the call run unprotected.
	Refusal error
	// WantJSON asks for Answer.JSON. A replay then leaves Answer.Out empty.
	WantJSON bool
}

// Answer is what a call hands back.
type Answer[Out any] struct {
	Out  Out
	JSON []byte
	// Failure is set if the call's error is the key's Final error.
	Failure *failure.FinalError
	// Replayed says that the outcome, a Failure too, was another attempt's.
	Replayed bool
	// Expires is when a replayed outcome does.
	Expires time.Time
}

// Call is the typed side of an engine.Call: Acquire, then Answer, and always End.
type Call[Out any] struct {
	Engine *engine.Call

	runner  *Runner[Out]
	request Request
	held    *engine.Held
	stored  *engine.Stored
	task    task[Out]
}

// Begin starts a call, and sends no request.
func (r *Runner[Out]) Begin(ctx context.Context, request Request) *Call[Out] {
	request.OtherCodec = r.secret
	return &Call[Out]{Engine: r.Engine.Begin(ctx, request.Request), runner: r, request: request}
}

func (c *Call[Out]) unprotected() bool {
	return c.runner.disabled || c.runner.keyOptional && errors.Is(c.request.Refusal, fault.ErrNoKey)
}

// Look is engine.Call.Look, for a call that has a record.
func (c *Call[Out]) Look(ctx context.Context) {
	if !c.unprotected() && c.request.Refusal == nil {
		c.Engine.Look(ctx)
	}
}

// Acquire claims the key or finds its outcome.
func (c *Call[Out]) Acquire(ctx context.Context) (err error) {
	switch {
	case c.unprotected():
	case c.request.Refusal != nil:
		c.Engine.Refuse()
		return c.request.Refusal
	default:
		c.held, c.stored, err = c.Engine.Acquire(ctx)
	}
	return err
}

// Replays reports whether Acquire found an outcome, so that nothing will run.
func (c *Call[Out]) Replays() bool { return c.stored != nil }

// Answer runs fn and stores its outcome, or replays the stored one.
func (c *Call[Out]) Answer(ctx context.Context, fn func(context.Context) (Out, error)) (_ Answer[Out], err error) {
	t := &c.task
	*t = task[Out]{fn: fn, runner: c.runner, key: c.request.Key}
	switch {
	case c.held != nil:
		c.stored, err = c.held.Run(ctx, t)
	case c.runner.disabled:
		err = c.Engine.RunUnprotected(ctx, t.Run, nil)
	case c.stored == nil:
		err = c.Engine.RunUnprotected(ctx, t.Run, c.request.Refusal)
	}
	if c.stored != nil {
		err = t.replay(ctx, c.stored, c.request.WantJSON)
	}
	switch {
	case err != nil:
		t.answer = Answer[Out]{}
	case t.answer.Failure != nil:
		err = t.answer.Failure
	}
	return t.answer, err
}

// End gives back a claim that was not run, and reports the error that the
// caller gets.
func (c *Call[Out]) End(ctx context.Context, err error) oncetype.Outcome {
	return c.Engine.End(ctx, err, c.task.answer.Failure != nil)
}
