package idempotency

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"

	"github.com/lambdaonce/lambdaonce/internal/json/govalue"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/port"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// guard joins a typed function to the protocol, which knows only bytes.
type guard[In, Out any] struct {
	*protocol
	fn    func(context.Context, In) (Out, error)
	hooks Hooks[In, Out]
	keys  *keys.Deriver
	// unhashable is why an In cannot be hashed whole.
	unhashable error
}

func newGuard[In, Out any](
	fn func(context.Context, In) (Out, error), config Config, hooks Hooks[In, Out],
) (*guard[In, Out], error) {
	if fn == nil {
		return nil, errors.New("the function is nil")
	}
	deriver, err := keys.New(keys.Rules{
		Name: config.Name, KeyPath: config.KeyPath, FingerprintPath: config.FingerprintPath, Format: config.Format,
	})
	if err != nil {
		return nil, fmt.Errorf("Config.%w", err)
	}
	g := &guard[In, Out]{fn: fn, hooks: hooks, keys: deriver, unhashable: govalue.CheckType(reflect.TypeFor[In]())}
	switch {
	case hooks.Key != nil && config.KeyPath != "":
		return nil, errors.New("Hooks.Key: set either it or Config.KeyPath")
	case hooks.Key == nil && config.KeyPath == "" && g.unhashable != nil:
		return nil, fmt.Errorf("Config.KeyPath: without it the whole input is the key, but %w", g.unhashable)
	case hooks.Codec != nil && config.Format != persistence.Native:
		return nil, errors.New("Hooks.Codec: Powertools reads only JSON; give the result a MarshalJSON method instead")
	case hooks.Codec == nil:
		if err := checkResult(reflect.TypeFor[Out]()); err != nil {
			return nil, fmt.Errorf("the result cannot be stored without a Hooks.Codec: %w", err)
		}
	}
	g.protocol, err = newProtocol(config)
	return g, err
}

// checkResult returns why JSON cannot carry a result. Lambda's streaming responses
// have a marshaler, which always fails.
func checkResult(t reflect.Type) error {
	if reader := reflect.TypeFor[io.Reader](); t.Implements(reader) || reflect.PointerTo(t).Implements(reader) {
		return fmt.Errorf("%v is a stream, which can be read only once; return its content", t)
	}
	return govalue.CheckType(t)
}

// Enter implements port.Entry.
func (g *guard[In, Out]) Enter(ctx context.Context, call port.Call[In]) (Out, bool, error) {
	answer, err := g.serve(ctx, call, false)
	return answer.out, answer.replayed, err
}

// serve makes one call and reports it, however it ends.
func (g *guard[In, Out]) serve(ctx context.Context, request port.Call[In], wantJSON bool) (_ answer[Out], err error) {
	e := &exchange[In, Out]{guard: g, request: request, wantJSON: wantJSON}
	c := g.newCall(request.Identity, request.TTL, request.Recurring)
	defer func() { c.report(ctx, err) }()

	switch {
	case g.disabled, g.KeyOptional && errors.Is(request.Refusal, ErrNoKey):
		err = c.runUnprotected(ctx, e, request.Refusal)
	case request.Refusal != nil:
		c.event.Outcome = OutcomeRefused
		err = request.Refusal
	default:
		var stored *settled
		if stored, err = c.run(ctx, e); stored != nil {
			err = e.replay(ctx, stored)
		}
	}
	if err == nil {
		err = e.finish()
	}
	if err != nil {
		return answer[Out]{replayed: e.answer.replayed, failure: e.answer.failureIf(err)}, err
	}
	return e.answer, nil
}
