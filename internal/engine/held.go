package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/engine/retry"
	"github.com/lambdaonce/lambdaonce/persistence"
)

var errUnsettled = errors.New("the store keeps refusing a write on the revision that it reports")

// held is an attempt's claim on its key, and the only way to change the record.
type held struct {
	call *Call
	// prior is the record that the claim replaced, if any.
	prior   *persistence.Record
	journal Journal
	// term is the lease that the store has confirmed.
	term atomic.Pointer[term]

	// locked says that an open transaction stands in for the lease.
	locked atomic.Bool
	// interrupt ends the running function's context.
	interrupt context.CancelCauseFunc
	renewing  sync.WaitGroup

	// turn is a lock on record, held across a write. It is a channel so that a
	// waiter can give up.
	turn chan struct{}
	// record is the latest of our own that is known to have been stored. It is
	// replaced, never changed.
	record *persistence.Record
}

// change turns a copy of the held record into the next one. It may be applied
// again, to a later record of the same attempt.
type change func(*persistence.Record)

// giveBack tries briefly to undo a claim whose function never started, so that the
// next attempt is neither delayed nor told of effects that cannot exist.
func (h *held) giveBack(ctx context.Context) {
	c := h.call
	c.held = nil
	ctx, cancel := c.timing.outcomeContext(ctx)
	defer cancel()
	unclaimed := persistence.Record{Key: c.Key(), Status: persistence.InProgress, Nonce: h.record.Nonce}
	if h.prior == nil {
		c.release(&unclaimed)
	} else {
		unclaimed = *h.prior
	}
	unclaimed.Owner = h.record.Owner
	undo := func() error {
		return h.swap(ctx, retry.Tidy, newID(), nil, func(r *persistence.Record) { *r = unclaimed })
	}

	err := undo()
	if stored, refused := refusal(err); refused && (persistence.Condition{Seen: h.prior, Now: time.Now()}).Holds(stored) {
		// The claim may still be on its way. Take the place that it needs.
		unclaimed.Revision = newID()
		err = c.put(ctx, retry.Tidy, &unclaimed, h.prior, nil)
		if stored, _ := refusal(err); isSameWrite(stored, h.record) {
			err = undo()
		}
	}
	if err != nil && !isRefusal(err) {
		c.noteFault("giving back an unused claim", err)
	}
}

// swap makes one write under the given revision. A refusal that it returns means
// that the record is completed, or no longer ours.
//
// Every try is conditional on a revision, and a revision never comes back, so of
// all the requests that carry one revision at most one is applied.
func (h *held) swap(ctx context.Context, purpose retry.Purpose, revision string, writes []persistence.Write, apply change) error {
	for range maxRounds {
		next := h.next(revision, apply)
		err := h.call.put(ctx, purpose, next, new(*h.record), writes) // A wrapper may change what it is given.
		if err == nil {
			h.record = next
		}
		if !h.catchUp(err) {
			return err
		}
	}
	return errUnsettled
}

func (h *held) next(revision string, apply change) *persistence.Record {
	next := *h.record
	apply(&next)
	next.Revision = revision
	return &next
}

// catchUp reports whether a request was refused by an earlier write of ours, which
// landed without an answer. It then takes that record, for the request's repeat.
func (h *held) catchUp(err error) bool {
	stored, _ := refusal(err)
	if stored == nil || stored.Owner != h.record.Owner || stored.Status != persistence.InProgress || stored.Released {
		return false
	}
	h.record = stored
	return true
}

// insist is swap for work that is done, or the commit of an open transaction.
func (h *held) insist(ctx context.Context, revision string, writes []persistence.Write, apply change) error {
	if t := transactionIn(writes); t != nil {
		return t.commit(ctx, revision, apply)
	}
	return h.swap(ctx, retry.Finish, revision, writes, apply)
}

// inTurn runs do while nothing else uses the record. A transaction among the
// writes has the turn already, and ends with it.
func (h *held) inTurn(ctx context.Context, writes []persistence.Write, do func() error) error {
	if t := transactionIn(writes); t != nil {
		return t.use(do)
	}
	if err := h.takeTurn(ctx); err != nil {
		return err
	}
	defer h.giveTurn()
	return do()
}

func (h *held) takeTurn(ctx context.Context) error {
	select {
	case h.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (h *held) giveTurn() { <-h.turn }

// setLease gives an in-progress record its lease end, and the expiry that follows.
func (c *Call) setLease(record *persistence.Record, end time.Time) {
	record.LeaseEnd = end.Truncate(time.Millisecond)
	record.Expires = result.Expiry(end, c.request.TTL)
	// Neither saved work nor a held key may vanish before someone has seen to it.
	if record.Encoding != "" || c.config.HoldAbandoned && !record.Released {
		record.Expires = time.Time{}
	}
}

// release ends the lease of an attempt that failed in an orderly way. The record
// stays, so that the next attempt knows it is not the first.
func (c *Call) release(record *persistence.Record) {
	record.Released = true
	c.abandon(record)
}

// abandon ends the lease of an attempt whose work may still be under way.
func (c *Call) abandon(record *persistence.Record) { c.setLease(record, time.Now()) }

// newID returns 80 random bits: an ID need only differ from the others of its key.
func newID() string { return rand.Text()[:16] }
