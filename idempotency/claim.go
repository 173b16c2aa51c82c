package idempotency

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// A waiting duplicate reads at intervals that grow between these.
const (
	firstPoll = 10 * time.Millisecond
	lastPoll  = 500 * time.Millisecond
)

// acquire ends with the key held, with its completed record, or with an error.
func (c *call) acquire(ctx context.Context) (*hold, *persistence.Record, error) {
	var seen *persistence.Record
	for range maxRounds {
		if ctx.Err() != nil {
			return nil, nil, notStarted(ctx)
		}
		asked := time.Now()
		held, err := c.claim(ctx, seen)
		stored, refused := refusal(err)
		if !refused {
			return held, nil, err
		}
		if seen, err = c.outwait(ctx, stored, asked); err != nil {
			return nil, nil, err
		}
		if seen != nil && seen.Status == persistence.Completed {
			return nil, seen, nil
		}
	}
	return nil, nil, c.contended()
}

// claim sends one claim: on an absent key if prior is nil, else a takeover.
func (c *call) claim(ctx context.Context, prior *persistence.Record) (*hold, error) {
	record := persistence.Record{
		Key: c.Key, Status: persistence.InProgress, Fingerprint: c.Fingerprint,
		Attempt: 1, Owner: newID(), Revision: newID(),
	}
	if prior != nil {
		record.Attempt = prior.Attempt + 1
		if !prior.Released {
			record.Attempt = max(record.Attempt, 2)
		}
		record.Fingerprint = cmp.Or(prior.Fingerprint, c.Fingerprint)
		record.Nonce, record.Encoding, record.Data = prior.Nonce, prior.Encoding, prior.Data
	}
	if c.recurring && record.Attempt == 1 {
		record.Nonce = newID()
	}
	// The lease counts from before the request, however late that is applied.
	term := c.schedule.termFrom(time.Now())
	c.setLease(&record, term.end)

	err := c.put(ctx, record, prior, nil)
	if stored, refused := refusal(err); refused && !isSameWrite(stored, record) {
		return nil, err
	} else if refused {
		err = nil // the SDK repeated a request whose reply was lost
	}
	held := newHold(c, record, prior, term)
	if err == nil {
		return held, nil
	}
	if !errors.Is(err, persistence.ErrRejected) {
		held.giveBack(ctx)
	}
	return nil, c.storeFailure(ctx, "claiming", err)
}

// outwait returns the record once it is completed or free to take over, or nil
// if it is gone. It waits for a running attempt as long as Config.Wait allows.
// The store was asked for the record at the given time.
func (c *call) outwait(ctx context.Context, stored *persistence.Record, asked time.Time) (*persistence.Record, error) {
	for interval := firstPoll; ; interval = min(interval*3/2, lastPoll) {
		now := time.Now()
		if stored == nil || stored.Expired(now) {
			return nil, nil
		}
		// A lease that ended while the reply was on its way may have been renewed. A
		// takeover would find that out; ErrAbandoned would just be wrong.
		judged := now
		if c.HoldAbandoned {
			judged = asked
		}
		if err := c.checkRecord(stored, judged); err != nil {
			return nil, err
		}
		if !stored.Running(judged) {
			return stored, nil
		}
		running := stored
		if patience := c.Wait - now.Sub(c.began); patience > 0 && sleep(ctx, min(interval, patience)) {
			var err error
			asked = time.Now()
			if stored, err = c.get(ctx, c.Key); err == nil {
				continue
			} else if ctx.Err() == nil {
				return nil, c.storeFailure(ctx, "waiting for", err)
			}
		}
		return nil, fault.InProgress("attempt %d holds %s for another %v unless it ends or renews; try again",
			running.Attempt, c.Key, max(0, time.Until(running.LeaseEnd)).Round(time.Millisecond))
	}
}

// checkRecord refuses a live record that this call may neither replay, wait for
// nor take over.
func (c *call) checkRecord(stored *persistence.Record, now time.Time) error {
	if err := c.checkFingerprint(stored.Fingerprint); err != nil {
		return err
	}
	if stored.Status != persistence.InProgress && stored.Status != persistence.Completed {
		return fault.Store("the record of %s has the unknown status %.40q", c.Key, stored.Status)
	}
	if c.HoldAbandoned && stored.Abandoned(now) {
		return fault.Abandoned("attempt %d of %s may have had effects; check them, "+
			"then release or complete the key with the lambdaonce command", stored.Attempt, c.Key)
	}
	return nil
}

func (c *call) contended() error {
	return fault.InProgress("%s keeps changing hands; try again", c.Key)
}

// storeFailure explains a request that failed before the function could start.
func (c *call) storeFailure(ctx context.Context, doing string, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return notStarted(ctx)
	}
	return fault.Store("%s %s, so the function did not run: %w", doing, c.Key, err)
}

func isSameWrite(stored *persistence.Record, sent persistence.Record) bool {
	return stored != nil && stored.Revision == sent.Revision && stored.Status == sent.Status
}
