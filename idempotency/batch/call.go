package batch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/typed"
)

// handle returns nil if the message may be acknowledged. It decodes first, so that
// a bad body costs no request and never stands for the good messages with its key.
func (v *invocation[R, In, Out]) handle(t *turn) error {
	m := t.message
	ctx, in, err := v.input(m)
	if err != nil {
		m.refusal, m.work = err, new(work)
	}

	var permanent bool
	if first := m.work.by; first == nil || m.work.done && v.hasReplayHook {
		permanent, err = v.call(ctx, t, in)
	} else {
		if permanent = m.work.permanent != nil; m.work.done {
			err = t.wait()
		} else {
			err = fmt.Errorf("it has the key of %s, which failed: %w", first.record.ID, cmp.Or(m.work.permanent, first.err))
		}
		v.config.observe(ctx, m, err)
	}
	// A record with a defect has no ID that the hook could keep it under.
	if permanent && v.config.OnPermanent != nil && m.record.Defect == nil && t.wait() == nil && v.window.open.Err() == nil {
		return v.park(ctx, m, err)
	}
	return err
}

// call acquires the key, waits for the message's turn, and then runs or replays.
// If the turn does not come, End gives the claim back.
func (v *invocation[R, In, Out]) call(ctx context.Context, t *turn, in In) (permanent bool, failure error) {
	m, call := t.message, v.begin(t.message, in)
	var err error
	defer func() { call.End(ctx, err) }()

	err = v.acquire(ctx, t, call)
	// The function and the hooks may fail with another call's errors, which say
	// nothing about this message.
	permanent = isPermanent(err)
	lost := m.refusal == nil && errors.Is(err, idempotency.ErrResultLost)

	var answer typed.Answer[Out]
	if err == nil {
		err = t.wait()
	}
	if err == nil {
		replays := call.Replays()
		answer, err = v.function.Answer(ctx, call, &typed.Input[In]{Value: in}, func(ctx context.Context, in In) (Out, error) {
			return v.run(ctx, t, in)
		})
		permanent = answer.Failure != nil
		lost = replays && !answer.Replayed && errors.Is(err, idempotency.ErrResultLost)
	}

	if failure = err; lost {
		if failure = t.wait(); failure == nil {
			v.config.log(ctx, slog.LevelWarn, "batch: a message is acknowledged, as its work is done, but has no result to replay", m)
		}
	}
	if (failure == nil || permanent) && v.config.Resumable && call.Engine.LeftOpen() {
		// It runs again either way. Were it acknowledged, a sweep would do that out of order.
		permanent, failure = false, fault.Store.Errorf("the outcome of %s was not stored, so its work is not finished", m.identity.Key)
	}
	if failure == nil {
		*m.work = work{by: m, done: true}
	} else if !m.work.done && !answer.Replayed && t.err == nil { // neither its hook nor its turn, which copies do not share
		if m.work.by = m; permanent {
			m.work.permanent = failure
		}
	}
	return permanent, failure
}

// acquire claims the message's key or finds its outcome.
func (v *invocation[R, In, Out]) acquire(ctx context.Context, t *turn, call *typed.Call[Out]) error {
	m := t.message
	if !v.claimsAhead() && m.refusal == nil {
		if err := t.wait(); err != nil {
			return err
		}
	}
	call.Engine.SetWait(v.config.Wait)
	err := call.Engine.Acquire(ctx)
	held := m.refusal == nil && errors.Is(err, idempotency.ErrInProgress)
	switch {
	case m.work.done && !call.Replays() && (err == nil || held):
		return fault.ResultLost.Errorf("the work was done earlier in this batch, but the store did not take its result")
	case held && m.record.Ordered && t.follow() == nil:
		// A stream is retried at once, so every retry would meet a dead attempt's lease.
		t.makeRoom()
		call.Engine.SetWait(v.window.patience(v.function.Runner.Engine.Config().Lease))
		if !v.claimsAhead() {
			if t.stepAside(); !call.Engine.Outwait(ctx) {
				return err
			} else if err := t.wait(); err != nil {
				return err
			}
		}
		return call.Engine.Acquire(ctx)
	}
	return err
}

// claimsAhead reports whether a key may be claimed before its message's turn. Not
// if a crash would then hand a message that never started to an operator or a sweep.
func (c *consumer[R, In, Out]) claimsAhead() bool {
	return !c.config.HoldAbandoned && !c.config.Resumable
}

// run calls the function, and lets the next message overlap with it as far as is safe.
func (v *invocation[R, In, Out]) run(ctx context.Context, t *turn, in In) (Out, error) {
	m := t.message
	m.work.by = m // so that copies share even a panic
	overlaps := !m.record.Ordered && !v.mayHoldConnection
	if overlaps && v.claimsAhead() && !v.attaches.Load() {
		t.makeRoom()
	}
	out, err := v.fn(ctx, in)
	if pending := engine.AttemptFrom(ctx).Pending; pending != nil && !pending.IsEmpty() {
		v.attaches.Store(true) // The next function may read what these writes change.
	} else if err == nil && overlaps {
		t.leaveSeat()
	}
	if err == nil {
		t.yield()
	}
	return out, err
}

func isPermanent(err error) bool {
	return errors.Is(err, idempotency.ErrBadInput) || errors.Is(err, idempotency.ErrNoKey) || errors.Is(err, idempotency.ErrMismatch)
}

// park hands a message that can never succeed to Config.OnPermanent.
func (v *invocation[R, In, Out]) park(ctx context.Context, m *message, failure error) error {
	ctx = context.WithValue(v.window.open, recordKey{}, ctx.Value(recordKey{}))
	if err := v.config.OnPermanent(ctx, Failure{ID: m.record.ID, Err: failure, Record: bytes.Clone(m.record.JSON())}); err != nil {
		if errors.Is(err, failure) {
			return err
		}
		return fmt.Errorf("%w; OnPermanent failed too: %w", failure, err)
	}
	v.config.log(ctx, slog.LevelWarn, "batch: OnPermanent took a message that can never succeed", m, slog.String("error", cause(failure)))
	return nil
}
