package idempotency

import (
	"context"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/json/govalue"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/port"
)

// Identify implements port.Entry.
func (g *guard[In, Out]) Identify(ctx context.Context, event canon.Node, input func() (In, error)) port.Call[In] {
	call := port.Call[In]{Input: input}
	if g.hooks.Key == nil {
		call.Identity, call.Refusal = g.keys.FromNode(port.Tenant(ctx), event)
		return call
	}
	in, err := input()
	if err != nil {
		call.Refusal = err
		return call
	}
	call.Input = given(in)
	var token string
	if token, call.Refusal = g.hooks.Key(ctx, in); call.Refusal == nil {
		call.Identity, call.Refusal = g.keys.TokenWithNode(port.Tenant(ctx), token, event)
	}
	return call
}

// identifyAndDecode reads an event once, for its key and for the function's
// argument. The call is good until done.
func (g *guard[In, Out]) identifyAndDecode(ctx context.Context, event []byte) (call port.Call[In], done func()) {
	doc, err := keys.ReadEvent(event)
	if err != nil {
		return port.Refused[In](err), func() {}
	}
	return g.Identify(ctx, doc.Root(), func() (In, error) {
		in, err := govalue.Decode[In](doc.Root(), govalue.Floats)
		if err != nil {
			return in, fault.BadInput("decoding the event: %w", err)
		}
		return in, nil
	}), doc.Release
}

func (g *guard[In, Out]) identifyValue(ctx context.Context, in In) port.Call[In] {
	call := port.Call[In]{Input: given(in)}
	if g.hooks.Key == nil {
		call.Identity, call.Refusal = g.keys.FromValue(port.Tenant(ctx), in)
		return call
	}
	var token string
	if token, call.Refusal = g.hooks.Key(ctx, in); call.Refusal == nil {
		call.Identity, call.Refusal = g.keys.TokenWithValue(port.Tenant(ctx), token, in)
	}
	return call
}

func (g *guard[In, Out]) identifyToken(ctx context.Context, token string, in In) port.Call[In] {
	call := port.Call[In]{Input: given(in)}
	if g.unhashable != nil && g.FingerprintPath == "" {
		call.Refusal = fault.BadInput("the whole input is the fingerprint, but %w; set FingerprintPath", g.unhashable)
		return call
	}
	call.Identity, call.Refusal = g.keys.FromToken(port.Tenant(ctx), token, in)
	return call
}

func given[In any](in In) func() (In, error) {
	return func() (In, error) { return in, nil }
}
