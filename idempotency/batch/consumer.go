package batch

import (
	"context"
	"errors"
	"fmt"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/port"
)

var errDoneInBatch = errors.New("the work was done earlier in this batch")

// consumer is the typed side of a Handler: it turns messages into calls, and
// their outcomes into acknowledgements.
type consumer[R Record, In, Out any] struct {
	Config
	entry         port.Entry[In, Out]
	decode        func(R) (In, error)
	hasReplayHook bool
}

// consume sets the error of every message whose work is not known to be done.
func (c *consumer[R, In, Out]) consume(ctx context.Context, messages []message) {
	open, cancel := startWindow(ctx)
	defer cancel()

	calls := make([]port.Call[In], len(messages))
	each(len(messages), c.Concurrency, func(i int) {
		if m := &messages[i]; open.Err() == nil {
			calls[i] = c.identify(m.into(ctx), m)
			m.Identity = calls[i].Identity
		}
	}, func(i int, err error) { calls[i] = port.Refused[In](err) })
	shareVerdicts(messages)

	schedule{
		open:        open,
		concurrency: c.Concurrency,
		handle:      func(m *message, t *turn) error { return c.handle(m.into(ctx), m, calls[m.index], t) },
		skipped:     func(m *message, err error) { c.observe(m.into(ctx), m, err) },
		failed:      func(m *message) { c.logFailure(ctx, m) },
	}.run(messages)
}

// startWindow returns a context that ends when it is too late to start a message.
func startWindow(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return ctx, func() {}
	}
	return context.WithDeadline(ctx, port.WorkDeadline(deadline))
}

// identify decodes first, so that a bad body costs no request and never stands
// for the good messages with its key.
func (c *consumer[R, In, Out]) identify(ctx context.Context, m *message) port.Call[In] {
	if m.Defect != nil {
		return port.Refused[In](fault.BadInput("%w", m.Defect))
	}
	doc, err := keys.ReadEvent(m.JSON())
	if err != nil {
		return port.Refused[In](err)
	}
	defer doc.Release()
	record, err := decodeRecord[R](doc.Root())
	if err != nil {
		return port.Refused[In](fault.BadInput("decoding the record: %w", err))
	}
	m.record = record
	in, err := c.decode(record)
	if err != nil {
		return port.Refused[In](fault.BadInput("%w", err))
	}
	return c.entry.Identify(ctx, doc.Root(), func() (In, error) { return in, nil })
}

// handle answers a message from an earlier copy's verdict, or else enters it.
func (c *consumer[R, In, Out]) handle(ctx context.Context, m *message, call port.Call[In], t *turn) (err error) {
	switch first := m.shared.by; {
	case first == nil, m.shared.done && c.hasReplayHook:
		return c.enter(ctx, m, call, t)
	case m.shared.done:
		err = t.wait()
	default:
		err = fmt.Errorf("it has the key of %s, which failed: %w", first.ID, first.err)
	}
	c.observe(ctx, m, err)
	return err
}

func (c *consumer[R, In, Out]) enter(ctx context.Context, m *message, call port.Call[In], t *turn) error {
	ran := false
	call.Gate = t.wait
	call.Returned = func(err error) {
		if ran = true; err == nil {
			t.yield()
		}
	}
	call.Refusal = withHint(call.Refusal, m)
	_, replayed, err := c.entry.Enter(ctx, call)

	// The function and the hooks may fail with another call's ErrResultLost.
	lost := errors.Is(err, idempotency.ErrResultLost) && !ran && !replayed && call.Refusal == nil
	// A copy came for the stored result, and the store had not taken it.
	unstored := m.shared.done && !replayed && (errors.Is(err, idempotency.ErrInProgress) || errors.Is(err, errDoneInBatch))
	if lost || unstored {
		if err = t.wait(); err == nil {
			c.logNoResult(ctx, m)
		}
	}

	switch {
	case err == nil:
		*m.shared = verdict{by: m, done: true}
	case !m.shared.done && !replayed && t.err == nil: // neither its hook nor its turn, which copies do not share
		m.shared.by = m
	}
	return err
}

// oncePerBatch keeps fn from running for a key that the batch has seen done,
// whatever the store says, and lets copies share even a panic.
func oncePerBatch[In, Out any](fn func(context.Context, In) (Out, error)) func(context.Context, In) (Out, error) {
	return func(ctx context.Context, in In) (none Out, _ error) {
		m := messageFrom(ctx)
		if m.shared.done {
			return none, errDoneInBatch
		}
		m.shared.by = m
		return fn(ctx, in)
	}
}
