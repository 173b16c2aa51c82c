package engine

import (
	"context"
	"errors"
	"time"

	"github.com/lambdaonce/lambdaonce/idempotency/oncetype"
	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/format"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// completion is a completed record that is ready to be written.
type completion struct {
	record  persistence.Record
	content result.Content
	// unstorable is why the record cannot carry the outcome.
	unstorable error
}

func (c completion) apply(record *persistence.Record) { *record = c.record }

// stage encodes the outcome and stores its parts, if it needs any.
func (h *held) stage(ctx context.Context, claimed persistence.Record, task Task, pending *Pending) completion {
	done := completion{record: claimed}
	done.record.Status, done.record.Revision = persistence.Completed, newID()
	done.record.LeaseEnd, done.record.Expires = time.Time{}, result.Expiry(time.Now(), h.call.request.TTL)
	done.record.Started = time.Time{}

	var parts []persistence.Record
	if done.content, done.unstorable = task.Content(ctx); done.unstorable == nil {
		parts, done.unstorable = result.Pack(&done.record, done.content, format.Of(h.call.config.Format))
	}
	if len(parts) > 0 {
		done.unstorable = h.call.putSiblings(ctx, parts, pending.Close(done.content.Kind == result.Failed))
	}
	return done
}

// store writes the completed record, with the user's writes if there are any.
func (h *held) store(ctx context.Context, done completion, writes []persistence.Write) error {
	write := func() error {
		if done.unstorable != nil {
			return done.unstorable
		}
		err := h.insist(ctx, done.record.Revision, writes, done.apply)
		if err == nil {
			h.call.remember(&done.record, done.content)
		}
		return err
	}
	if t := transactionIn(writes); t != nil {
		return t.use(write)
	}
	return write()
}

// landed reports whether a later write was refused by the completed record
// itself, whose reply had been lost.
func (h *held) landed(done completion, err error) bool {
	stored, _ := refusal(err)
	if !isSameWrite(stored, &done.record) {
		return false
	}
	h.record = stored
	h.call.remember(&done.record, done.content)
	return true
}

// complete stores an outcome that has no attached writes. It returns nothing but
// a refusal, and never releases: an error would invite a second run.
func (h *held) complete(ctx context.Context, done completion, task Task) error {
	err := h.store(ctx, done, nil)
	if err == nil || isRefusal(err) {
		return err
	}
	// Where the result itself may be the trouble, the key is completed without it.
	if done.unstorable != nil || errors.Is(err, persistence.ErrRejected) || len(done.record.Data) > result.WriteUnit {
		bare, standIn := done, task.StandIn(ctx)
		bare.record.Encoding, bare.record.Data = string(standIn.Kind), standIn.Data
		bareErr := h.insist(ctx, newID(), nil, bare.apply)
		if h.landed(done, bareErr) {
			return nil
		} else if isRefusal(bareErr) {
			return bareErr
		}
		err = errors.Join(err, bareErr)
	}
	h.call.event.Outcome, h.call.leftOpen = oncetype.OutcomeUnstored, h.record.Status != persistence.Completed
	h.call.noteFault("storing the result", err)
	return nil
}

// commit stores an outcome in one transaction with the user's writes. The caller
// may see success only if that transaction is known to have committed.
func (h *held) commit(ctx context.Context, done completion, writes []persistence.Write) error {
	c := h.call
	err := h.store(ctx, done, writes)
	if err == nil || isRefusal(err) {
		return err
	}
	// Ending the lease competes for the revision that the transaction needs, so
	// once that is answered the transaction has landed or never will.
	fence := c.release
	if c.config.HoldAbandoned {
		fence = c.abandon
	}
	fenceErr := h.insist(ctx, newID(), nil, h.journal.withDeferred(ctx, fence))
	switch {
	case h.landed(done, fenceErr):
		return nil
	case isRefusal(fenceErr):
		return fenceErr
	case fenceErr != nil:
		c.noteFault("releasing the key", fenceErr)
		if isWriteError(err) {
			err = fenceErr // an earlier try may yet commit what this one could not
		}
	case isOwnFault(err):
		c.event.Outcome = oncetype.OutcomeFailed
		return err
	}
	c.event.Outcome = oncetype.OutcomeStoreFailed
	if fenceErr != nil && done.unstorable == nil && !isOwnFault(err) {
		return fault.Store.Errorf("the writes attached to %s may or may not be committed; a retry will tell: %w", c.Key(), err)
	}
	if transactionIn(writes) != nil {
		return fault.Store.Errorf("the transaction of %s could not be committed with its result: %w", c.Key(), err)
	}
	return fault.Store.Errorf("the result of %s could not be stored, so no attached write was committed: %w", c.Key(), err)
}
