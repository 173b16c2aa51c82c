package engine

import (
	"context"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// checkpoint adds entries to the stored journal. The caller has the record's turn.
func (j *Journal) checkpoint(ctx context.Context, entries []journal.Entry, writes []persistence.Write) error {
	h, c := j.held, j.held.call
	if j.doubt != nil {
		return j.doubt
	}
	head, pages, write, err := j.prepare(ctx, entries, writes)
	if err == nil {
		revision, term := newID(), c.timing.termFrom(time.Now())
		err = h.insist(ctx, revision, writes, func(r *persistence.Record) { write(r); c.setLease(r, term.end) })
		if err != nil && !isRefusal(err) {
			err = j.fence(ctx, revision, err)
		}
		if err == nil {
			j.head = head
			h.term.Store(&term)
			return nil
		}
	}
	j.runID = ""
	switch {
	case j.doubt != nil:
		return err
	case isRefusal(err): // The successor may have read this checkpoint, if only its reply was lost.
		return h.leaseLost()
	}
	c.eraseAll(ctx, pages)
	if isOwnFault(err) {
		return err
	}
	return fault.Store.Errorf("saving the progress of %s: %w", c.Key(), err)
}

// prepare stores the pages that the entries need, if any, and returns the change
// that adds them to the record.
func (j *Journal) prepare(ctx context.Context, entries []journal.Entry, writes []persistence.Write) (_ journal.Head, pages []persistence.Record, _ change, _ error) {
	if j.runID == "" {
		j.runID = newID()
	}
	next := *j.held.record
	head, pages := j.head.With(entries...).Write(&next, j.runID)
	return head, pages, func(r *persistence.Record) {
		r.Encoding, r.Data, r.Started = next.Encoding, next.Data, next.Started
	}, j.held.call.putSiblings(ctx, pages, writes)
}

// fence rewrites the record unchanged, so that the failed write with the given
// revision cannot land later. It returns nil if that write has landed after all.
func (j *Journal) fence(ctx context.Context, revision string, failure error) error {
	landed := false
	err := j.held.insist(ctx, newID(), nil, func(r *persistence.Record) { landed = landed || r.Revision == revision })
	switch {
	case isRefusal(err):
		return err
	case landed:
		return nil
	case err != nil:
		if isWriteError(failure) {
			failure = err // an earlier try may yet commit what this one could not
		}
		j.doubt = fault.Store.Errorf("the progress of %s may or may not be saved; a retry will tell: %w", j.held.call.Key(), failure)
		return j.doubt
	}
	return failure
}

// withDeferred adds the deferred entries to the change that ends a failed attempt.
// A crash would lose them too, so they are dropped where they could harm.
func (j *Journal) withDeferred(ctx context.Context, end change) change {
	if j.held.record.Encoding != "" { // Otherwise they would make unfinished work of a plain failure.
		j.mu.Lock()
		j.deferOpenSteps("")
		j.mu.Unlock()
	}
	if len(j.deferred) == 0 || j.doubt != nil {
		return end
	}
	_, _, write, err := j.prepare(ctx, j.deferred, nil)
	if err != nil {
		return end
	}
	return func(r *persistence.Record) { write(r); end(r) }
}
