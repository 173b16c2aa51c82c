// Package port is how the adapters reach the protocol in package idempotency
// without that package exporting it.
package port

import (
	"context"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/keys"
)

// Entry is a wrapped function as an adapter sees it.
type Entry[In, Out any] interface {
	// Identify applies the configured key and fingerprint to an event. It calls
	// input only if the key comes from a Go function.
	Identify(ctx context.Context, event canon.Node, input func() (In, error)) Call[In]

	// Enter makes one idempotent call. Its results are those of Func.Call, and
	// whether the outcome, a Final error included, was another attempt's.
	Enter(ctx context.Context, call Call[In]) (out Out, replayed bool, err error)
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
func NewDoor[In, Out any](entry Entry[In, Out]) Door[In, Out] { return Door[In, Out]{entry} }

func (d Door[In, Out]) open() Entry[In, Out] { return d.entry } //nolint:unused // Of calls it through an interface.

// Of returns the entry of an *idempotency.Func.
func Of[In, Out any](wrapped interface{ open() Entry[In, Out] }) Entry[In, Out] {
	return wrapped.open()
}

// Tenant returns Lambda's tenant ID, which scopes every key, or "".
func Tenant(ctx context.Context) string {
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		return invocation.TenantID
	}
	return ""
}

// WorkDeadline keeps a tenth of the time left, from 50 ms to 2 s, for storing
// outcomes and answering Lambda.
func WorkDeadline(deadline time.Time) time.Time {
	return deadline.Add(-min(max(time.Until(deadline)/10, 50*time.Millisecond), 2*time.Second))
}
