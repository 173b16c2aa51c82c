package batch

import (
	"context"
	"errors"
	"fmt"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/typed"
)

// consumer is the typed side of a Handler: it turns messages into calls, and
// their outcomes into acknowledgements.
type consumer[R Record, In, Out any] struct {
	config        Config
	function      *typed.Function[In, Out]
	decode        func(R) (In, error)
	fn            func(context.Context, In) (Out, error)
	hasReplayHook bool
}

// consume sets the error of every message whose work is not known to be done.
func (c *consumer[R, In, Out]) consume(ctx context.Context, messages []message) {
	open, cancel := startWindow(ctx)
	defer cancel()

	inputs := make([]In, len(messages))
	each(len(messages), c.config.Concurrency, func(i int) {
		if m := &messages[i]; open.Err() == nil {
			inputs[i], m.request = c.identify(m.into(ctx), m)
		}
	}, func(i int, err error) { messages[i].request.Refusal = err })
	shareWork(messages)

	schedule{
		open:        open,
		concurrency: c.config.Concurrency,
		handle:      func(m *message, t *turn) error { return c.handle(m.into(ctx), m, inputs[m.index], t) },
		skipped:     func(m *message, err error) { c.config.observe(m.into(ctx), m, err) },
		failed:      func(m *message) { c.config.logFailure(ctx, m) },
	}.run(messages)
}

// startWindow returns a context that ends when it is too late to start a message.
func startWindow(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return ctx, func() {}
	}
	return context.WithDeadline(ctx, engine.WorkDeadline(deadline))
}

// identify decodes first, so that a bad body costs no request and never stands
// for the good messages with its key.
func (c *consumer[R, In, Out]) identify(ctx context.Context, m *message) (in In, _ typed.Request) {
	if m.Defect != nil {
		return in, typed.Request{Refusal: fault.BadInput("%w", m.Defect)}
	}
	doc, err := keys.ReadEvent(m.JSON())
	if err != nil {
		return in, typed.Request{Refusal: err}
	}
	defer doc.Release()
	record, err := decodeRecord[R](doc.Root())
	if err != nil {
		return in, typed.Request{Refusal: fault.BadInput("decoding the record: %w", err)}
	}
	m.record = record
	if in, err = c.decode(record); err != nil {
		return in, typed.Request{Refusal: fault.BadInput("%w", err)}
	}
	return in, c.function.Identify(ctx, doc.Root(), typed.Given(in))
}

// handle answers a message from an earlier copy's work, or else calls for it.
func (c *consumer[R, In, Out]) handle(ctx context.Context, m *message, in In, t *turn) (err error) {
	switch first := m.work.by; {
	case first == nil, m.work.done && c.hasReplayHook:
		return c.call(ctx, m, in, t)
	case m.work.done:
		err = t.wait()
	default:
		err = fmt.Errorf("it has the key of %s, which failed: %w", first.ID, first.err)
	}
	c.config.observe(ctx, m, err)
	return err
}

// call acquires the key, waits for the message's turn, and then runs or replays.
// If the turn does not come, End gives the claim back.
func (c *consumer[R, In, Out]) call(ctx context.Context, m *message, in In, t *turn) error {
	m.request.Refusal = withHint(m.request.Refusal, m)
	call := c.function.Runner.Begin(ctx, m.request)
	var err error
	defer func() { call.End(ctx, err) }()

	err = call.Acquire(ctx)
	if m.work.done && !call.Replays() && (err == nil || errors.Is(err, idempotency.ErrInProgress)) {
		err = fault.ResultLost("the work was done earlier in this batch, but the store did not take its result")
	}
	// The function and the hooks may fail with another call's ErrResultLost.
	ownError := m.request.Refusal == nil && (err != nil || call.Replays())
	if err == nil {
		err = t.wait()
	}
	var answer typed.Answer[Out]
	if err == nil {
		answer, err = c.function.Answer(ctx, call, typed.Given(in), func(ctx context.Context, in In) (Out, error) {
			m.work.by = m // so that copies share even a panic
			out, err := c.fn(ctx, in)
			if err == nil {
				t.yield()
			}
			return out, err
		})
	}

	failure := err
	if ownError && !answer.Replayed && errors.Is(err, idempotency.ErrResultLost) {
		if failure = t.wait(); failure == nil {
			c.config.logNoResult(ctx, m)
		}
	}
	if failure == nil {
		*m.work = work{by: m, done: true}
	} else if !m.work.done && !answer.Replayed && t.err == nil { // neither its hook nor its turn, which copies do not share
		m.work.by = m
	}
	return failure
}
