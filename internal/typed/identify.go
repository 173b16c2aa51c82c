package typed

import (
	"context"
	"sync"

	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/json/govalue"
	"github.com/lambdaonce/lambdaonce/internal/keys"
)

func requestFor(id keys.Identity, refusal error) Request {
	return Request{Request: engine.Request{Key: id.Key, Fingerprint: id.Fingerprint}, Refusal: refusal}
}

// ReadEvent reads an event once, for its key and for the function's argument,
// which can be had until done.
func (f *Function[In, Out]) ReadEvent(ctx context.Context, event []byte) (_ Request, _ Input[In], done func()) {
	doc, err := keys.ReadEvent(event)
	if err != nil {
		return Request{Refusal: err}, func() (none In, _ error) { return none, err }, func() {}
	}
	input := func() (In, error) {
		in, err := govalue.Decode[In](doc.Root(), govalue.Floats)
		if err != nil {
			return in, fault.BadInput("decoding the event: %w", err)
		}
		return in, nil
	}
	if f.hooks.Key != nil {
		input = sync.OnceValues(input)
	}
	return f.Identify(ctx, doc.Root(), input), input, doc.Release
}

// Identify applies the key and the fingerprint to an event. It asks for the input
// only if the key comes from a hook.
func (f *Function[In, Out]) Identify(ctx context.Context, event canon.Node, input Input[In]) Request {
	if f.hooks.Key == nil {
		return requestFor(f.keys.FromNode(keys.Tenant(ctx), event))
	}
	in, err := input()
	if err != nil {
		return Request{Refusal: err}
	}
	token, err := f.hooks.Key(ctx, in)
	if err != nil {
		return Request{Refusal: err}
	}
	return requestFor(f.keys.TokenWithNode(keys.Tenant(ctx), token, event))
}

// IdentifyValue is Identify for a Go value.
func (f *Function[In, Out]) IdentifyValue(ctx context.Context, in In) Request {
	if f.hooks.Key == nil {
		return requestFor(f.keys.FromValue(keys.Tenant(ctx), in))
	}
	token, err := f.hooks.Key(ctx, in)
	if err != nil {
		return Request{Refusal: err}
	}
	return requestFor(f.keys.TokenWithValue(keys.Tenant(ctx), token, in))
}

// IdentifyToken is IdentifyValue with the caller's own key.
func (f *Function[In, Out]) IdentifyToken(ctx context.Context, token string, in In) Request {
	if f.unhashable != nil {
		return Request{Refusal: fault.BadInput("the whole input is the fingerprint, but %w; set FingerprintPath", f.unhashable)}
	}
	return requestFor(f.keys.FromToken(keys.Tenant(ctx), token, in))
}
