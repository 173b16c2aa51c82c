package typed

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/lambdaonce/lambdaonce/idempotency/oncetype"
	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/json/govalue"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
	"github.com/lambdaonce/lambdaonce/internal/keys"
)

// Function is a Runner that knows its input too: how to key it, and its hooks.
type Function[In, Out any] struct {
	Runner *Runner[Out]

	hooks oncetype.Hooks[In, Out]
	keys  *keys.Deriver
	// unhashable is why an In cannot be its own fingerprint, where it has to be.
	unhashable error
	resumable  bool
}

// Input supplies a function's argument. A replay with no hook does not ask for it.
type Input[In any] func() (In, error)

// Given is the Input of a value at hand.
func Given[In any](in In) Input[In] {
	return func() (In, error) { return in, nil }
}

// New checks the Config and the hooks. Its error names the bad field.
func New[In, Out any](config engine.Config, hooks oncetype.Hooks[In, Out]) (*Function[In, Out], error) {
	deriver, err := keys.New(keys.Rules{
		Name: config.Name, KeyPath: config.KeyPath, FingerprintPath: config.FingerprintPath, Format: config.Format,
	})
	if err != nil {
		return nil, fmt.Errorf("Config.%w", err)
	}
	f := &Function[In, Out]{hooks: hooks, keys: deriver}
	unsavable := govalue.CheckType(reflect.TypeFor[In]())
	switch {
	case hooks.Key != nil && config.KeyPath != "":
		return nil, errors.New("Hooks.Key: set either it or Config.KeyPath")
	case hooks.Key == nil && config.KeyPath == "" && unsavable != nil:
		return nil, fmt.Errorf("Config.KeyPath: without it the whole input is the key, but %w", unsavable)
	case config.FingerprintPath == "":
		f.unhashable = unsavable
	}
	if f.resumable = config.Resumable; f.resumable {
		if unsavable != nil {
			return nil, fmt.Errorf("Config.Resumable: the input cannot be saved: %w", unsavable)
		} else if hooks.Codec != nil && config.Codec == nil {
			return nil, fmt.Errorf("Config.Resumable: %w", errNoSeal)
		}
	}
	if f.Runner, err = NewRunner(config, hooks.Codec); err != nil {
		return nil, err
	}
	f.Runner.secret = hooks.Codec != nil
	return f, nil
}

// Do makes one whole call.
func (f *Function[In, Out]) Do(
	ctx context.Context, request Request, input Input[In], fn func(context.Context, In) (Out, error),
) (_ Answer[Out], err error) {
	call := f.Begin(ctx, request, input)
	defer func() { call.End(ctx, err) }()
	if err := call.Acquire(ctx); err != nil {
		return Answer[Out]{}, err
	}
	return f.Answer(ctx, call, input, fn)
}

// Answer is Call.Answer with the input decoded, and the replay hook applied.
func (f *Function[In, Out]) Answer(
	ctx context.Context, call *Call[Out], input Input[In], fn func(context.Context, In) (Out, error),
) (answer Answer[Out], err error) {
	var run func(context.Context) (Out, error)
	if call.request.Input != nil && !call.unprotected() {
		run = func(ctx context.Context) (Out, error) { return fromSavedInput(ctx, fn) }
	} else if !call.Replays() {
		in, err := input()
		if err != nil {
			return answer, err
		}
		run = func(ctx context.Context) (Out, error) { return fn(ctx, in) }
	}
	wantJSON := call.request.WantJSON
	call.request.WantJSON = wantJSON && f.hooks.OnReplay == nil
	if answer, err = call.Answer(ctx, run); err != nil {
		return answer, err
	}
	if answer.Replayed && f.hooks.OnReplay != nil {
		var in In
		if in, err = input(); err == nil {
			answer.Out, err = f.hooks.OnReplay(ctx, answer.Out, oncetype.Replay[In]{Input: in, Key: call.request.Key, Expires: answer.Expires})
		}
	}
	if err == nil && wantJSON && answer.JSON == nil {
		if answer.JSON, err = jsonio.Encode(answer.Out); err != nil {
			err = fault.ResultLost("the function succeeded, but its result is not JSON: %w", err)
		}
	}
	if err != nil {
		return Answer[Out]{Replayed: answer.Replayed}, err
	}
	return answer, nil
}
