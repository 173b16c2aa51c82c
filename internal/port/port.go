// Package port is how the adapters reach the protocol in package idempotency
// without that package exporting it.
package port

import (
	"context"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/typed"
)

// Entry is a wrapped function as an adapter sees it.
type Entry[In, Out any] = *entry[In, Out]

type entry[In, Out any] struct {
	function *typed.Function[In, Out]
	fn       func(context.Context, In) (Out, error)
}

// Identify applies the configured key and fingerprint to an event.
func (e *entry[In, Out]) Identify(ctx context.Context, event canon.Node, input func() (In, error)) Call[In] {
	request := e.function.Identify(ctx, event, input)
	return Call[In]{Identity: keys.Identity{Key: request.Key, Fingerprint: request.Fingerprint}, Refusal: request.Refusal, Input: input}
}

// Enter makes one idempotent call.
func (e *entry[In, Out]) Enter(ctx context.Context, c Call[In]) (out Out, replayed bool, err error) {
	call := e.function.Runner.Begin(ctx, typed.Request{
		Request: engine.Request{Key: c.Key, Fingerprint: c.Fingerprint, TTL: c.TTL, Recurring: c.Recurring}, Refusal: c.Refusal,
	})
	defer func() { call.End(ctx, err) }()
	if err = call.Acquire(ctx); err == nil && c.Gate != nil {
		err = c.Gate()
	}
	if err != nil {
		return out, false, err
	}
	answer, err := e.function.Answer(ctx, call, c.Input, func(ctx context.Context, in In) (Out, error) {
		out, err := e.fn(ctx, in)
		if c.Returned != nil {
			c.Returned(err)
		}
		return out, err
	})
	return answer.Out, answer.Replayed, err
}

// Call is one request to run the function.
type Call[In any] struct {
	keys.Identity
	// Refusal is why the call has no identity. Enter reports and returns it, or
	// runs the call unprotected where the Config allows that.
	Refusal error
	// Input supplies the function's argument. A replay with no hook does not ask.
	Input func() (In, error)
	// Gate, if set, is waited for after the claim, before the function starts or
	// a replay is handed over. Its error gives the claim back and is returned.
	// It may be called more than once.
	Gate func() error
	// Returned, if set, hears the function's error before the outcome is stored.
	Returned func(error)
	// TTL, if set, replaces the configured one.
	TTL time.Duration
	// Recurring says that the key may stand for a new request once its record
	// has expired, so that each record needs downstream keys of its own.
	Recurring bool
}

// Refused returns a call that has neither an identity nor an input.
func Refused[In any](err error) Call[In] {
	return Call[In]{Refusal: err, Input: func() (none In, _ error) { return none, err }}
}

// Door is embedded in idempotency.Func. Its one method is unexported, so only
// Of can open it.
type Door[In, Out any] struct{ entry Entry[In, Out] }

// NewDoor returns a door to the entry.
func NewDoor[In, Out any](function *typed.Function[In, Out], fn func(context.Context, In) (Out, error)) Door[In, Out] {
	return Door[In, Out]{&entry[In, Out]{function, fn}}
}

func (d Door[In, Out]) open() Entry[In, Out] { return d.entry } //nolint:unused // Of calls it through an interface.

// Of returns the entry of an *idempotency.Func.
func Of[In, Out any](wrapped interface{ open() Entry[In, Out] }) Entry[In, Out] {
	return wrapped.open()
}

// Tenant is keys.Tenant.
func Tenant(ctx context.Context) string { return keys.Tenant(ctx) }

// WorkDeadline is engine.WorkDeadline.
func WorkDeadline(deadline time.Time) time.Time { return engine.WorkDeadline(deadline) }

// ProgressFrom returns the pending writes of a protected call.
func ProgressFrom(ctx context.Context) (*engine.Pending, bool) {
	attempt := engine.AttemptFrom(ctx)
	return attempt.Pending, attempt.Pending != nil
}
