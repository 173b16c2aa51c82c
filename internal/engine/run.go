package engine

import (
	"context"
	"time"

	"github.com/lambdaonce/lambdaonce/idempotency/oncetype"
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

// Run runs the task under the lease and stores how it ended. It returns an
// outcome only if that is another attempt's, which then is the answer.
func (h *Held) Run(ctx context.Context, task Task) (stored *Stored, err error) {
	c := h.call
	ctx, cancel := c.timing.workContext(ctx)
	defer cancel()
	for range maxRounds {
		var journal *Journal
		if journal, err = h.openJournal(ctx); err == nil {
			err = h.confirm(ctx)
		}
		if err == nil {
			c.held = nil
			return h.execute(ctx, task, journal)
		} else if !isRefusal(err) {
			h.GiveBack(ctx)
			return nil, err
		}
		c.held = nil
		if h, stored, err = c.Acquire(ctx); h == nil {
			return stored, err
		}
	}
	return nil, c.contended()
}

// confirm sees that the lease has its margin left. A refusal means that another
// attempt has the key.
func (h *Held) confirm(ctx context.Context) error {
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
	return fault.Store("each claim on %s took most of its lease of %v; raise Config.Lease", h.call.key, h.call.config.Lease)
}

func (h *Held) execute(ctx context.Context, task Task, journal *Journal) (*Stored, error) {
	c, claimed := h.call, h.record
	c.event.Attempt, c.event.Takeover = claimed.Attempt, h.prior != nil && !h.prior.Released
	pending := &Pending{journal: journal}

	limited, stopLimit := c.limit(ctx, time.Now())
	defer stopLimit()
	running, interrupt := context.WithCancelCause(limited)
	defer interrupt(nil)
	journal.running = running
	h.interrupt = interrupt
	stopRenewing := h.keepLease(ctx)
	defer func() {
		stopRenewing()
		if c.event.Outcome == "" { // a panic or runtime.Goexit is on its way up
			journal.close()
			pending.Discard()
			h.fail(ctx, journal, oncetype.OutcomeInterrupted)
		}
	}()

	err := task.Run(WithAttempt(running, &Attempt{
		Key: c.key, Number: claimed.Attempt, Nonce: claimed.Nonce, Journal: journal, Pending: pending,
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
			h.GiveBack(ctx)
		case effect == Unknown && (c.config.HoldAbandoned || running.Err() != nil || isTimeout(err)):
			h.fail(ctx, journal, oncetype.OutcomeInterrupted)
		default:
			h.fail(ctx, journal, oncetype.OutcomeFailed)
		}
		return nil, err
	}

	ctx, cancel := c.timing.outcomeContext(ctx)
	defer cancel()
	done := h.stage(ctx, claimed, task, pending)
	stopRenewing()
	pages := journal.head.Pages(&h.record)
	failed := done.content.Kind == result.Failed
	if c.event.Outcome = oncetype.OutcomeCompleted; failed {
		c.event.Outcome = oncetype.OutcomeFinal
	}
	if writes := pending.Close(failed); len(writes) > 0 {
		err = h.commit(ctx, done, journal, writes)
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
	return nil, err
}

// fail ends the lease after the function failed. A fault here is only reported:
// the caller needs the function's error.
func (h *Held) fail(ctx context.Context, journal *Journal, outcome oncetype.Outcome) {
	c := h.call
	c.event.Outcome = outcome
	end := c.release
	if outcome == oncetype.OutcomeInterrupted {
		end = c.abandon
	}
	ctx, cancel := c.timing.outcomeContext(ctx)
	defer cancel()
	if err := h.insist(ctx, newID(), nil, journal.withDeferred(ctx, end)); isRefusal(err) {
		c.event.Outcome = oncetype.OutcomeLeaseLost
	} else if err != nil {
		c.noteFault("ending the lease", err)
	}
}

// overtaken answers an attempt whose outcome was refused by the given record.
func (h *Held) overtaken(ctx context.Context, stored *persistence.Record) (*Stored, error) {
	h.call.event.Outcome = oncetype.OutcomeLeaseLost
	if stored == nil || stored.Status != persistence.Completed || stored.Expired(time.Now()) ||
		h.call.checkFingerprint(stored.Fingerprint) != nil {
		return nil, h.leaseLost()
	}
	return h.call.read(ctx, stored)
}
