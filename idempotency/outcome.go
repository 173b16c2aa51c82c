package idempotency

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// execute runs the function under the lease and stores how it ended. Like
// call.run, it returns an outcome only if that is another attempt's.
func (h *hold) execute(ctx context.Context, work task) (*settled, error) {
	claimed := h.record
	h.event.Attempt, h.event.Takeover = claimed.Attempt, h.prior != nil && !h.prior.Released
	progress := &progress{hold: h}

	running, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	stopRenewing := h.keepLease(ctx, interrupt)
	defer func() {
		stopRenewing()
		if h.event.Outcome == "" { // a panic or runtime.Goexit is on its way up
			progress.close()
			h.fail(ctx, progress, OutcomeInterrupted)
		}
	}()

	err := work.run(&attemptContext{Context: running, progress: progress, attempt: Attempt{
		Key: h.Key, Number: claimed.Attempt, Uncertain: claimed.Attempt > 1, nonce: claimed.Nonce,
	}})
	progress.close()
	if err == nil {
		err = progress.unfinished(claimed)
	}
	if err != nil {
		outcome := OutcomeFailed
		err, noEffect := cutNoEffect(err)
		if !noEffect && (h.HoldAbandoned || running.Err() != nil || isTimeout(err)) {
			outcome = OutcomeInterrupted
		}
		stopRenewing()
		h.fail(ctx, progress, outcome)
		return nil, err
	}

	ctx, cancel := h.schedule.outcomeContext(ctx)
	defer cancel()
	done := h.stage(ctx, claimed, work)
	stopRenewing()
	h.event.Outcome = OutcomeCompleted
	if done.outcome.Kind == result.Failed {
		h.event.Outcome = OutcomeFinal
	}
	if writes := progress.writesFor(done.outcome.Kind); len(writes) > 0 {
		err = h.commit(ctx, done, progress, writes)
	} else {
		err = h.complete(ctx, done, work)
	}
	if stored, refused := refusal(err); refused {
		return h.overtaken(ctx, stored)
	}
	return nil, err
}

// fail ends the lease after the function failed. A fault here is only reported:
// the caller needs the function's error.
func (h *hold) fail(ctx context.Context, progress *progress, outcome Outcome) {
	h.event.Outcome = outcome
	end := h.release
	if outcome == OutcomeInterrupted {
		end = h.abandon
	}
	ctx, cancel := h.schedule.outcomeContext(ctx)
	defer cancel()
	if err := h.insist(ctx, newID(), nil, progress.withLastState(end)); isRefusal(err) {
		h.event.Outcome = OutcomeLeaseLost
	} else if err != nil {
		h.noteFault("ending the lease", err)
	}
}

// completion is a completed record that is ready to be written.
type completion struct {
	record  persistence.Record
	outcome result.Outcome
	// unstorable is why the record cannot carry the outcome.
	unstorable error
}

func (c completion) apply(record *persistence.Record) { *record = c.record }

// stage encodes the outcome and stores its parts, if it needs any.
func (h *hold) stage(ctx context.Context, claimed persistence.Record, work task) completion {
	done := completion{record: claimed}
	done.record.Status, done.record.Revision = persistence.Completed, newID()
	done.record.LeaseEnd, done.record.Expires = time.Time{}, result.Expiry(time.Now(), h.ttl)

	var parts []persistence.Record
	if done.outcome, done.unstorable = work.outcome(ctx); done.unstorable == nil {
		parts, done.unstorable = result.Pack(&done.record, done.outcome, h.Format)
	}
	if len(parts) > 0 {
		done.unstorable = h.storeParts(ctx, parts)
	}
	return done
}

func (h *hold) storeParts(ctx context.Context, parts []persistence.Record) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(result.PartsAtOnce)
	for _, part := range parts {
		group.Go(func() error {
			err := h.retry(ctx, func() error { return h.put(ctx, part, nil, nil) })
			if stored, _ := refusal(err); err == nil || isSameWrite(stored, part) {
				return nil
			}
			return fmt.Errorf("storing %s: %v", part.Key, err) //nolint:errorlint // a part's refusal is not the record's
		})
	}
	return group.Wait()
}

// complete stores an outcome that has no attached writes. It returns nothing but
// a refusal, and never releases: an error would invite a second run.
func (h *hold) complete(ctx context.Context, done completion, work task) error {
	err := done.unstorable
	if err == nil {
		if err = h.insist(ctx, done.record.Revision, nil, done.apply); err == nil {
			h.remember(done)
			return nil
		} else if isRefusal(err) {
			return err
		}
	}
	// Where the result itself may be the trouble, the key is completed without it.
	if done.unstorable != nil || errors.Is(err, persistence.ErrRejected) || len(done.record.Data) > result.WriteUnit {
		bare, standIn := done, work.standIn()
		bare.record.Encoding, bare.record.Data = string(standIn.Kind), standIn.Data
		bareErr := h.insist(ctx, newID(), nil, bare.apply)
		if stored, refused := refusal(bareErr); isSameWrite(stored, done.record) {
			h.remember(done)
			return nil
		} else if refused {
			return bareErr
		}
		err = errors.Join(err, bareErr)
	}
	h.event.Outcome = OutcomeUnstored
	h.noteFault("storing the result", err)
	return nil
}

// commit stores an outcome in one transaction with the user's writes. The caller
// may see success only if that transaction is known to have committed.
func (h *hold) commit(ctx context.Context, done completion, progress *progress, writes []persistence.Write) error {
	err := done.unstorable
	if err == nil {
		if err = h.insist(ctx, done.record.Revision, writes, done.apply); err == nil {
			h.remember(done)
			return nil
		} else if isRefusal(err) {
			return err
		}
	}
	// The release competes for the revision that the transaction needs, so once
	// it is answered the transaction has landed or never will.
	fence := h.release
	if h.HoldAbandoned {
		fence = h.abandon
	}
	fenceErr := h.insist(ctx, newID(), nil, progress.withLastState(fence))
	if stored, refused := refusal(fenceErr); isSameWrite(stored, done.record) {
		h.remember(done)
		return nil
	} else if refused {
		return fenceErr
	} else if fenceErr != nil {
		h.noteFault("releasing the key", fenceErr)
		if isWriteError(err) {
			err = fenceErr // an earlier try may yet commit what this one could not
		}
	}
	if isWriteError(err) {
		h.event.Outcome = OutcomeFailed
		return err
	}
	h.event.Outcome = OutcomeStoreFailed
	if fenceErr != nil && done.unstorable == nil {
		return fault.Store("the writes attached to %s may or may not be committed; a retry will tell: %w", h.Key, err)
	}
	return fault.Store("the result of %s could not be stored, so no attached write was committed: %w", h.Key, err)
}

func (h *hold) remember(done completion) {
	h.cache.add(h.Key, settled{Outcome: done.outcome, fingerprint: done.record.Fingerprint, expires: done.record.Expires})
}

// overtaken answers an attempt whose outcome was refused by the given record.
func (h *hold) overtaken(ctx context.Context, stored *persistence.Record) (*settled, error) {
	h.event.Outcome = OutcomeLeaseLost
	if stored == nil || stored.Status != persistence.Completed || stored.Expired(time.Now()) ||
		h.checkFingerprint(stored.Fingerprint) != nil {
		return nil, h.leaseLost()
	}
	return h.read(ctx, stored)
}

// isTimeout reports whether an error leaves open what happened at the other end.
func isTimeout(err error) bool {
	timeout, ok := errors.AsType[interface {
		error
		Timeout() bool
	}](err)
	return ok && timeout.Timeout() || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}
