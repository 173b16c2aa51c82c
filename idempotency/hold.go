package idempotency

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// A write that must land is retried at intervals that grow between these.
const (
	firstRetry = 20 * time.Millisecond
	lastRetry  = time.Second
)

var errUnsettled = errors.New("the store keeps refusing a write on the revision that it reports")

// hold is an attempt's claim on its key, and the only way to change the record.
type hold struct {
	*call
	// prior is the record that the claim replaced, if any.
	prior *persistence.Record
	// term is the lease that the store has confirmed. While the function runs it
	// belongs to the renewals.
	term term

	// turn is a lock on record, held across a write. It is a channel so that a
	// waiter can give up.
	turn chan struct{}
	// record is the latest of our own that is known to have been stored.
	record persistence.Record
}

// change turns a copy of the held record into the next one. It may be applied
// again, to a later record of the same attempt.
type change func(*persistence.Record)

func newHold(c *call, record persistence.Record, prior *persistence.Record, term term) *hold {
	return &hold{call: c, record: record, prior: prior, term: term, turn: make(chan struct{}, 1)}
}

// prepare does all that stands between the claim and the function. If it fails
// the key is no longer held, and a refusal means that another attempt has it.
func (h *hold) prepare(ctx context.Context, work task) (err error) {
	starting := false
	defer func() {
		if !starting && !isRefusal(err) {
			h.giveBack(ctx)
		}
	}()
	if err := work.ready(); err != nil {
		return err
	}
	for range maxRounds {
		if ctx.Err() != nil {
			return notStarted(ctx)
		}
		if starting = time.Until(h.term.end) > h.schedule.margin(); starting {
			return nil
		}
		if err := h.renew(ctx); isRefusal(err) {
			return err
		} else if err != nil {
			return h.storeFailure(ctx, "renewing the claim on", err)
		}
	}
	return fault.Store("each claim on %s took most of its lease of %v; raise Config.Lease", h.Key, h.Lease)
}

// giveBack tries once to undo a claim whose function never started, so that the
// next attempt is neither delayed nor told of effects that cannot exist.
func (h *hold) giveBack(ctx context.Context) {
	ctx, cancel := h.schedule.outcomeContext(ctx)
	defer cancel()
	unclaimed := h.record
	if h.prior == nil {
		h.release(&unclaimed)
		unclaimed.Attempt, unclaimed.Fingerprint = 0, ""
	} else {
		unclaimed = *h.prior
		unclaimed.Owner = h.record.Owner
	}
	undo := func() error { return h.swap(ctx, newID(), nil, func(r *persistence.Record) { *r = unclaimed }) }

	err := undo()
	if stored, refused := refusal(err); refused && (persistence.Condition{Seen: h.prior, Now: time.Now()}).Holds(stored) {
		// The claim may still be on its way. Take the place that it needs.
		unclaimed.Revision = newID()
		if stored, _ = refusal(h.put(ctx, unclaimed, h.prior, nil)); isSameWrite(stored, h.record) {
			err = undo()
		}
	}
	if err != nil && !isRefusal(err) {
		h.noteFault("giving back an unused claim", err)
	}
}

// swap makes one write under the given revision. A refusal that it returns means
// that the record is completed, or no longer ours.
//
// Every try is conditional on a revision, and a revision never comes back, so of
// all the requests that carry one revision at most one is applied.
func (h *hold) swap(ctx context.Context, revision string, writes []persistence.Write, apply change) error {
	for range maxRounds {
		seen, next := h.record, h.record
		apply(&next)
		next.Revision = revision
		err := h.put(ctx, next, &seen, writes)
		stored, refused := refusal(err)
		switch {
		case err == nil, refused && isSameWrite(stored, next):
			h.record = next
			return nil
		case !refused, stored == nil, stored.Owner != next.Owner, stored.Status != persistence.InProgress, stored.Released:
			return err
		}
		// An earlier write of ours landed without an answer.
		h.record = *stored
	}
	return errUnsettled
}

// insist is swap, retried.
func (h *hold) insist(ctx context.Context, revision string, writes []persistence.Write, apply change) error {
	return h.retry(ctx, func() error { return h.swap(ctx, revision, writes, apply) })
}

// retry repeats a write until the store gives a definite answer or time is up.
func (c *call) retry(ctx context.Context, write func() error) error {
	began := time.Now()
	// Seeded by the clock, so that a run in virtual time can be repeated.
	jitter := rand.NewPCG(uint64(began.UnixNano()), 0)
	for interval := firstRetry; ; interval = min(2*interval, lastRetry) {
		err := write()
		if err == nil || isRefusal(err) || isWriteError(err) || errors.Is(err, persistence.ErrRejected) {
			return err
		}
		pause := interval/2 + time.Duration(jitter.Uint64()%uint64(interval/2))
		if time.Since(began)+pause >= 2*c.StoreTimeout || !sleep(ctx, pause) {
			return err
		}
	}
}

// setLease gives an in-progress record its lease end, and the expiry that follows.
func (c *call) setLease(record *persistence.Record, end time.Time) {
	record.LeaseEnd = end.Truncate(time.Millisecond)
	record.Expires = result.Expiry(end, c.ttl)
	// Neither saved work nor a held key may vanish before someone has seen to it.
	if record.Encoding != "" || c.HoldAbandoned && !record.Released {
		record.Expires = time.Time{}
	}
}

// release ends the lease of an attempt that failed in an orderly way. The record
// stays, so that the next attempt knows it is not the first.
func (c *call) release(record *persistence.Record) {
	record.Released = true
	c.abandon(record)
}

// abandon ends the lease of an attempt whose work may still be under way.
func (c *call) abandon(record *persistence.Record) { c.setLease(record, time.Now()) }

func isWriteError(err error) bool {
	_, ok := errors.AsType[*persistence.WriteError](err)
	return ok
}
