package typed

import (
	"context"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/keys"
)

// Identify applies the key and the fingerprint to an event or to a Go value.
func (f *Function[In, Out]) Identify(ctx context.Context, input *Input[In]) (keys.Identity, error) {
	switch {
	case input.err != nil:
		return keys.Identity{}, input.err
	case input.event != nil:
		return f.IdentifyEvent(ctx, input.event.Root(), input)
	case f.hooks.Key == nil:
		return f.Keys.FromValue(keys.Tenant(ctx), input.Value)
	}
	token, err := f.hooks.Key(ctx, input.Value)
	if err != nil {
		return keys.Identity{}, err
	}
	return f.Keys.TokenWithValue(keys.Tenant(ctx), token, input.Value)
}

// IdentifyEvent needs the input only if the key comes from a hook.
func (f *Function[In, Out]) IdentifyEvent(ctx context.Context, event canon.Node, input *Input[In]) (keys.Identity, error) {
	if f.hooks.Key == nil {
		return f.Keys.FromNode(keys.Tenant(ctx), event)
	} else if err := input.decode(); err != nil {
		return keys.Identity{}, err
	}
	token, err := f.hooks.Key(ctx, input.Value)
	if err != nil {
		return keys.Identity{}, err
	}
	return f.Keys.TokenWithNode(keys.Tenant(ctx), token, event)
}

// IdentifyToken is Identify for a Go value with the caller's own key.
func (f *Function[In, Out]) IdentifyToken(ctx context.Context, token string, in In) (keys.Identity, error) {
	if f.unhashable != nil {
		return keys.Identity{}, fault.BadInput.Errorf("the whole input is the fingerprint, but %w; set FingerprintPath", f.unhashable)
	}
	return f.Keys.FromToken(keys.Tenant(ctx), token, in)
}
