package batch

import (
	"context"
	"sync/atomic"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/source"
	"github.com/lambdaonce/lambdaonce/internal/typed"
)

// consumer is the typed side of a Handler.
type consumer[R Record, In, Out any] struct {
	config                    Config
	function                  *typed.Function[In, Out]
	decode                    func(R) (In, error)
	fn                        func(context.Context, In) (Out, error)
	hasKeyHook, hasReplayHook bool
	// attaches is set once fn has attached a write. The next message then gains
	// nothing by an early claim.
	attaches atomic.Bool
	// mayHoldConnection says that fn can open a transaction, for whose end another
	// message's claim or result would have to wait on a pool of one.
	mayHoldConnection bool
}

// invocation is a consumer at work on one batch.
type invocation[R Record, In, Out any] struct {
	*consumer[R, In, Out]
	ctx      context.Context
	window   window
	messages []message
	looks    looks[Out]
}

// consume returns a message for each record, with an error unless it is acknowledged.
func (c *consumer[R, In, Out]) consume(ctx context.Context, records []source.Record) []message {
	v := &invocation[R, In, Out]{consumer: c, ctx: ctx, window: newWindow(ctx), messages: make([]message, len(records))}
	v.looks.calls = make([]chan begun[Out], len(records))
	defer v.looks.running.Wait()
	defer v.window.close()

	each(len(records), c.config.Concurrency, func(i int) {
		m := &v.messages[i]
		if m.Record, m.index = &records[i], i; v.window.open.Err() == nil {
			v.identify(m)
		}
	}, func(i int, err error) { v.messages[i].refusal = err })
	shareWork(v.messages)

	(&schedule{
		window:      v.window,
		concurrency: c.config.Concurrency,
		starting:    v.lookAhead,
		handle:      v.handle,
		skipped:     v.observeSkipped,
		failed:      func(m *message) { c.config.logFailure(ctx, m, m.err) },
	}).run(v.messages)
	return v.messages
}

// identify finds a message's key, and decodes it only for a key function.
func (v *invocation[R, In, Out]) identify(m *message) {
	m.refusal = read(m, func(root canon.Node) (err error) {
		var in In
		ctx := v.ctx
		if v.hasKeyHook {
			if ctx, in, err = v.input(ctx, root); err != nil {
				return err
			}
		}
		request := v.function.Identify(ctx, root, typed.Given(in))
		m.Identity = keys.Identity{Key: request.Key, Fingerprint: request.Fingerprint}
		return request.Refusal
	})
}

// input returns the function's argument, and a context that has its record.
func (c *consumer[R, In, Out]) input(ctx context.Context, root canon.Node) (_ context.Context, in In, _ error) {
	record, err := decodeRecord[R](root)
	if err != nil {
		return ctx, in, fault.BadInput("decoding the record: %w", err)
	}
	if in, err = c.decode(record); err != nil {
		err = fault.BadInput("%w", err)
	}
	return withRecord(ctx, record), in, err
}

// read lends a message's JSON to use.
func read(m *message, use func(canon.Node) error) error {
	if m.Defect != nil {
		return fault.BadInput("%w", m.Defect)
	}
	doc, err := keys.ReadEvent(m.JSON())
	if err != nil {
		return err
	}
	defer doc.Release()
	return use(doc.Root())
}

func (v *invocation[R, In, Out]) observeSkipped(m *message, err error) {
	if v.config.Observer == nil {
		return
	}
	ctx := v.ctx
	_ = read(m, func(root canon.Node) error { // The Observer hears of a bad record too.
		record, err := decodeRecord[R](root)
		if err == nil {
			ctx = withRecord(ctx, record)
		}
		return err
	})
	v.config.observe(ctx, m, err)
}
