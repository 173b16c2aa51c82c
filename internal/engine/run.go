package engine

import (
	"context"
	"time"

	"github.com/lambdaonce/lambdaonce/idempotency/oncetype"
	"github.com/lambdaonce/lambdaonce/internal/engine/deadline"
	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// Task is the work behind a key.
type Task interface {
	// Run calls the function. It returns nil if there is an outcome to store.
	Run(ctx context.Context) error
	// Content encodes what Run left.
	Content(ctx context.Context) (result.Content, error)
	// StandIn is a small outcome, for when that one cannot be stored.
	StandIn(ctx context.Context) result.Content
}

// Run follows an Acquire that succeeded. Unless the key has an outcome, it runs
// the task under the lease and stores how it ended.
func (c *Call) Run(ctx context.Context, task Task) error {
	if c.request.Unprotected {
		return c.runUnprotected(ctx, task)
	}
	starting, cancel := deadline.With(ctx, c.timing.workEnd)
	defer cancel()
	for round := 0; c.held != nil; round++ {
		h := c.held
		if round == maxRounds {
			return c.contended()
		}
		err := h.journal.load(starting)
		if err == nil {
			err = h.confirm(starting)
		}
		c.held = nil
		if err == nil {
			return h.execute(ctx, task)
		} else if !isRefusal(err) {
			h.giveBack(ctx)
			return err
		}
		if err := c.Acquire(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *Call) runUnprotected(ctx context.Context, task Task) error {
	if ctx.Err() != nil {
		return notStarted(ctx)
	}
	c.request.Key, c.event.Outcome, c.event.Attempt, c.event.Fault = "", oncetype.OutcomeUnprotected, 1, c.request.Refusal
	_, err := cutEffect(task.Run(Unprotected(ctx)))
	return err
}

// confirm sees that the lease has its margin left. A refusal means that another
// attempt has the key.
func (h *held) confirm(ctx context.Context) error {
	for range maxRounds {
		if ctx.Err() != nil {
			return notStarted(ctx)
		}
		if h.safeFor() > 0 {
			return nil
		}
		if err := h.renew(ctx); isRefusal(err) {
			return err
		} else if err != nil {
			return h.call.storeFailure(ctx, "renewing the claim on", err)
		}
	}
	return fault.Store.Errorf("each claim on %s took most of its lease of %v; raise Config.Lease", h.call.Key(), h.call.config.Lease)
}

func (h *held) execute(ctx context.Context, task Task) error {
	c, claimed, journal := h.call, h.record, &h.journal
	c.event.Attempt, c.event.Takeover = claimed.Attempt, h.prior != nil && !h.prior.Released
	pending := &Pending{journal: journal}

	var timeout time.Time
	if c.request.Timeout > 0 {
		timeout = time.Now().Add(c.request.Timeout)
	}
	// The deadlines go innermost, where they cost no timer unless the function waits.
	running, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	running, _ = deadline.With(running, c.timing.workEnd)
	running, _ = deadline.With(running, timeout)
	journal.running, h.interrupt = running, interrupt
	stopRenewing := h.keepLease(ctx, timeout)
	defer func() {
		stopRenewing()
		if c.event.Outcome == "" { // a panic or runtime.Goexit is on its way up
			journal.close()
			pending.Discard()
			h.fail(ctx, oncetype.OutcomeInterrupted)
		}
	}()

	err := task.Run(WithAttempt(running, &Attempt{
		Key: c.Key(), Number: claimed.Attempt, Nonce: claimed.Nonce, Journal: journal, Pending: pending,
	}))
	pending.Close(false)
	journal.close()
	if err == nil {
		err = journal.unfinished()
	}
	if err != nil {
		stopRenewing()
		pending.Discard()
		effect, err := journal.effectOf(err)
		switch {
		case effect == Withdrawn && !journal.wrote:
			c.event.Outcome, c.event.Takeover = oncetype.OutcomeFailed, false
			h.giveBack(ctx)
		case effect == Unknown && (c.config.HoldAbandoned || running.Err() != nil || isTimeout(err)):
			h.fail(ctx, oncetype.OutcomeInterrupted)
		default:
			h.fail(ctx, oncetype.OutcomeFailed)
		}
		return err
	}

	ctx, cancel := c.timing.outcomeContext(ctx)
	defer cancel()
	done := h.stage(ctx, *claimed, task, pending)
	stopRenewing()
	pages := journal.head.Pages(h.record)
	failed := done.content.Kind == result.Failed
	if c.event.Outcome = oncetype.OutcomeCompleted; failed {
		c.event.Outcome = oncetype.OutcomeFinal
	}
	if writes := pending.Close(failed); len(writes) > 0 {
		err = h.commit(ctx, done, writes)
	} else {
		err = h.complete(ctx, done, task)
	}
	if stored, refused := refusal(err); refused {
		return h.overtaken(ctx, stored)
	}
	if h.record.Status == persistence.Completed {
		c.eraseAll(ctx, pages)
		c.noteUnvisited(ctx, journal.unvisited())
	}
	return err
}

// fail ends the lease after the function failed. A fault here is only reported:
// the caller needs the function's error.
func (h *held) fail(ctx context.Context, outcome oncetype.Outcome) {
	c := h.call
	c.event.Outcome = outcome
	end := c.release
	if outcome == oncetype.OutcomeInterrupted {
		end = c.abandon
	}
	ctx, cancel := c.timing.outcomeContext(ctx)
	defer cancel()
	if err := h.insist(ctx, newID(), nil, h.journal.withDeferred(ctx, end)); isRefusal(err) {
		c.event.Outcome = oncetype.OutcomeLeaseLost
	} else if err != nil {
		c.noteFault("ending the lease", err)
	}
}

// overtaken answers an attempt whose outcome was refused by the given record.
func (h *held) overtaken(ctx context.Context, stored *persistence.Record) error {
	h.call.event.Outcome = oncetype.OutcomeLeaseLost
	if stored == nil || stored.Status != persistence.Completed || stored.Expired(time.Now()) ||
		h.call.checkFingerprint(stored.Fingerprint) != nil {
		return h.leaseLost()
	}
	return h.call.read(ctx, stored)
}
