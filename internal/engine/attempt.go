package engine

import (
	"context"
	"crypto/sha256"
	"fmt"
)

// ContextKey finds the *Attempt in a context. It is a string because gin's
// context keeps no other kind of key. Package persistence knows it too.
const ContextKey = "lambdaonce.attempt"

// Attempt is one run of a function, as its context carries it.
type Attempt struct {
	Key    string
	Number int
	Nonce  string
	// Journal and Pending are nil in an unprotected call.
	Journal *Journal
	Pending *Pending
	// Step names the step, or the phases, that the context belongs to.
	Step string
}

// Inside returns the attempt as a step sees it, with pending writes of its own.
func (a *Attempt) Inside(step string) *Attempt {
	inner := *a
	if inner.Step = step; a.Pending != nil {
		inner.Pending = &Pending{journal: a.Journal, ofStep: true}
	}
	return &inner
}

// Protected reports whether the attempt has a record.
func (a *Attempt) Protected() bool { return a.Pending != nil }

// Begin serves persistence.HandleFrom.
func (a *Attempt) Begin(ctx context.Context) (handle any, _ error) { return a.Pending.Begin(ctx) }

// AttemptFrom returns the innermost attempt, or nil outside any call.
func AttemptFrom(ctx context.Context) *Attempt {
	attempt, _ := ctx.Value(ContextKey).(*Attempt)
	return attempt
}

// WithAttempt hides any outer attempt.
func WithAttempt(ctx context.Context, attempt *Attempt) context.Context {
	return context.WithValue(ctx, ContextKey, attempt) //nolint:staticcheck // See ContextKey.
}

// Unprotected gives the context an attempt with no record, and downstream keys
// of its own.
func Unprotected(ctx context.Context) context.Context {
	return WithAttempt(ctx, &Attempt{Number: 1, Nonce: newID()})
}

// DownstreamKey returns the UUID that the attempts of a record send to another
// service under the given label.
func DownstreamKey(key, nonce, label string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%d:%s%s", len(key), key, len(nonce), nonce, label))
	sum[6] = sum[6]&0x0f | 0x80 // version 8
	sum[8] = sum[8]&0x3f | 0x80 // RFC 9562 variant
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}
