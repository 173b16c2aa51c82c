package typed

import (
	"context"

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
	e := &decoder[In]{doc: doc}
	request := f.Identify(ctx, doc.Root(), e.decode)
	return request, e.take, e.release
}

// decoder makes a function's argument from an event, at most once.
type decoder[In any] struct {
	doc     *canon.Document
	decoded bool
	in      In
	err     error
}

func (d *decoder[In]) decode() (In, error) {
	if !d.decoded {
		d.decoded = true
		if d.in, d.err = govalue.Decode[In](d.doc.Root(), govalue.Floats); d.err != nil {
			d.err = fault.BadInput("decoding the event: %w", d.err)
		}
	}
	return d.in, d.err
}

// take frees the document's memory before the function runs.
func (d *decoder[In]) take() (In, error) {
	defer d.release()
	return d.decode()
}

func (d *decoder[In]) release() {
	if d.doc != nil {
		d.doc.Release()
		d.doc = nil
	}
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
