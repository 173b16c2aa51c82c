package typed

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaonce/lambdaonce/idempotency/oncetype"
	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/persistence"
)

var errNoSeal = errors.New("Hooks.Codec covers only the result, so this would be saved in clear; " +
	"set Config.Codec too, to one that encrypts or that returns its bytes unchanged")

// Begin is Runner.Begin, with the input added where the function is resumable.
func (f *Function[In, Out]) Begin(ctx context.Context, request engine.Request, input *Input[In]) *Call[Out] {
	if f.resumable && request.Refusal == nil {
		request.Tenant = keys.Tenant(ctx)
		request.Input, request.Refusal = encodeInput(input)
	}
	return f.Runner.Begin(ctx, request)
}

func encodeInput[In any](input *Input[In]) ([]byte, error) {
	if err := input.decode(); err != nil {
		return nil, err
	}
	input.Release()
	data, _, err := jsonio.RoundTrip(input.Value)
	if err == nil && len(data) > journal.MaxSize/2 {
		err = fmt.Errorf("it has %d bytes, and the limit is %d", len(data), journal.MaxSize/2)
	}
	if err != nil {
		return nil, fault.BadInput.Errorf("the input cannot be saved, as Config.Resumable asks: %w", err)
	}
	return data, nil
}

func unreadable(cause error, format string, args ...any) error {
	return fault.Store.Errorf("%w, and is kept: %w", journal.UnreadableError(fmt.Sprintf(format, args...)), cause)
}

// fromSavedInput runs fn on the input that was saved first, whoever brought this
// attempt about. An input that cannot be read leaves the record as it was.
func fromSavedInput[In, Out any](ctx context.Context, fn func(context.Context, In) (Out, error)) (none Out, _ error) {
	attempt := engine.AttemptFrom(ctx)
	saved, err := attempt.Journal.Visit(ctx, journal.Input, "")
	if saved == nil {
		return none, engine.Withdrawn.Mark(unreadable(cmp.Or(err, errors.New("it is missing")), "the saved input of %s cannot be read", attempt.Key))
	}
	in, err := jsonio.DecodeExact[In](saved.Data)
	if err != nil {
		return none, engine.Withdrawn.Mark(unreadable(err, "the saved input of %s no longer fits its type", attempt.Key))
	}
	if tenant := attempt.Journal.Tenant(); tenant != keys.Tenant(ctx) {
		var invocation lambdacontext.LambdaContext
		if inherited, ok := lambdacontext.FromContext(ctx); ok {
			invocation = *inherited
		}
		invocation.TenantID = tenant
		ctx = lambdacontext.NewContext(ctx, &invocation)
	}
	return fn(ctx, in)
}

// Resume runs an attempt of a stored key from its saved input.
func (f *Function[In, Out]) Resume(ctx context.Context, key string) (outcome oncetype.Outcome, err error) {
	request := engine.Request{Key: key, Resume: true}
	if name := f.Runner.Engine.Config().Name; (&persistence.Record{Key: key}).Name() != name || f.Runner.disabled {
		request.Refusal = fault.NoKey.Errorf("%.600q is not the stored key of a protected call of %s", key, name)
	}
	call := f.Runner.begin(ctx, request)
	defer func() { outcome = call.End(ctx, err) }()
	if err = call.Engine.Acquire(ctx); err == nil && !call.Replays() {
		_, err = call.Answer(ctx, func(ctx context.Context) (Out, error) { return fromSavedInput(ctx, f.fn) })
	}
	return "", err
}
