package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// A write that must land is retried at intervals that grow between these.
const (
	firstRetry = 20 * time.Millisecond
	lastRetry  = time.Second
)

func (c *Call) get(ctx context.Context, key string) (record *persistence.Record, err error) {
	c.send(ctx, func(ctx context.Context) { record, err = c.config.Store.Get(ctx, key) })
	return record, err
}

// put replaces the record seen, or an absent one if that is nil.
func (c *Call) put(ctx context.Context, record persistence.Record, seen *persistence.Record, writes []persistence.Write) (err error) {
	when := persistence.Condition{Seen: seen, Now: time.Now()}
	c.send(ctx, func(ctx context.Context) {
		if len(writes) == 0 {
			err = c.config.Store.Put(ctx, record, when)
		} else {
			err = c.config.Store.(persistence.Transactor).Commit(ctx, record, when, writes)
		}
	})
	return err
}

// send limits and measures one store request.
func (c *Call) send(ctx context.Context, request func(context.Context)) {
	sent := time.Now()
	ctx, cancel := context.WithDeadline(ctx, sent.Add(c.config.StoreTimeout))
	defer cancel()
	request(ctx)
	c.storeTime.Add(int64(time.Since(sent)))
	c.storeRequests.Add(1)
}

// retry repeats a write until the store gives a definite answer or time is up.
func (c *Call) retry(ctx context.Context, write func() error) error {
	began := time.Now()
	// Seeded by the clock, so that a run in virtual time can be repeated.
	jitter := rand.NewPCG(uint64(began.UnixNano()), 0)
	for interval := firstRetry; ; interval = min(2*interval, lastRetry) {
		err := write()
		if err == nil || isRefusal(err) || isWriteError(err) || errors.Is(err, persistence.ErrRejected) {
			return err
		}
		pause := interval/2 + time.Duration(jitter.Uint64()%uint64(interval/2))
		if time.Since(began)+pause >= 2*c.config.StoreTimeout || !sleep(ctx, pause, nil) {
			return err
		}
	}
}

// putAll stores records that belong to another, such as the parts of a result.
func (c *Call) putAll(ctx context.Context, siblings []persistence.Record) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(result.PartsAtOnce)
	for _, sibling := range siblings {
		group.Go(func() error {
			err := c.retry(ctx, func() error { return c.put(ctx, sibling, nil, nil) })
			if stored, _ := refusal(err); err == nil || isSameWrite(stored, sibling) {
				return nil
			}
			return fmt.Errorf("storing %s: %v", sibling.Key, err) //nolint:errorlint // a sibling's refusal is not the record's
		})
	}
	return group.Wait()
}

// refusal returns the record that refused a write, which may be nil.
func refusal(err error) (stored *persistence.Record, refused bool) {
	if refusal, ok := errors.AsType[*persistence.RefusedError](err); ok {
		return refusal.Stored, true
	}
	return nil, false
}

func isRefusal(err error) bool {
	_, refused := refusal(err)
	return refused
}

func isWriteError(err error) bool {
	_, ok := errors.AsType[*persistence.WriteError](err)
	return ok
}

func isSameWrite(stored *persistence.Record, sent persistence.Record) bool {
	return stored != nil && stored.Revision == sent.Revision && stored.Status == sent.Status
}
