package engine

import (
	"context"
	"sync"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/engine/deadline"
	"github.com/lambdaonce/lambdaonce/internal/engine/retry"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// maxRenewalPause is the longest wait after a failed renewal.
const maxRenewalPause = 500 * time.Millisecond

// keepLease renews the lease until stop is called or the request's Timeout has
// passed, and interrupts the function when the lease is about to end or is lost.
// A call that is over before the first renewal costs only a timer. stop returns
// once no renewal is running, and may be repeated.
func (h *Held) keepLease(ctx context.Context) (stop func()) {
	var renewals struct {
		sync.Mutex // guards stopped and cancel
		sync.WaitGroup
		stopped bool
		cancel  context.CancelFunc
	}
	began := time.Now()
	start := time.AfterFunc(min(time.Until(h.term.Load().renewAt), h.safeFor()), func() {
		ctx, cancel := h.call.limit(context.WithoutCancel(ctx), began)
		defer cancel()
		renewals.Lock()
		if renewals.stopped {
			renewals.Unlock()
			return
		}
		ctx, renewals.cancel = context.WithCancel(ctx)
		renewals.Add(1)
		renewals.Unlock()
		defer renewals.Done()
		h.renewUntilDone(ctx)
	})
	return func() {
		start.Stop()
		renewals.Lock()
		if renewals.stopped = true; renewals.cancel != nil {
			renewals.cancel()
		}
		renewals.Unlock()
		renewals.Wait()
	}
}

// limit applies the request's Timeout, if it has one.
func (c *Call) limit(ctx context.Context, began time.Time) (context.Context, context.CancelFunc) {
	if c.request.Timeout == 0 {
		return ctx, func() {}
	}
	return deadline.With(ctx, began.Add(c.request.Timeout))
}

// safeFor is how long the function may go on without a renewal.
func (h *Held) safeFor() time.Duration { return time.Until(h.term.Load().end) - h.call.timing.margin() }

// isSafe reports whether no other attempt can take the key yet.
func (h *Held) isSafe() bool { return h.locked.Load() || h.safeFor() > 0 }

func (h *Held) renewUntilDone(ctx context.Context) {
	config, key := h.call.config, h.call.key
	var alarm *time.Timer
	alarm = time.AfterFunc(config.Lease, func() {
		if left := h.safeFor(); left > 0 { // A checkpoint has moved the lease's end.
			alarm.Reset(left)
		} else if !h.isSafe() {
			h.interrupt(h.notRenewed())
		}
	})
	alarm.Reset(h.safeFor())
	defer alarm.Stop()

	// Renewing goes on after the alarm: a function that ignores its context is
	// still better off with its lease.
	for pause := time.Until(h.term.Load().renewAt); retry.Sleep(ctx, pause, nil); {
		limited, cancel := context.WithTimeout(ctx, config.Lease/3)
		err := h.inTurn(limited, nil, func() error {
			if time.Now().Before(h.term.Load().renewAt) { // A checkpoint has renewed it.
				return nil
			}
			return h.renew(limited)
		})
		cancel()
		switch {
		case err == nil:
			alarm.Reset(h.safeFor())
			pause = time.Until(h.term.Load().renewAt)
		case isRefusal(err):
			h.interrupt(h.leaseLost())
			return
		case h.locked.Load():
			pause = 0 // It waits for the turn again.
		case ctx.Err() == nil:
			config.logger().WarnContext(ctx, "idempotency: a lease renewal failed", "name", config.Name, "key", key, "error", err)
			pause = min(config.Lease/12, maxRenewalPause)
		}
	}
}

func (h *Held) renew(ctx context.Context) error {
	term := h.call.timing.termFrom(time.Now())
	err := h.swap(ctx, retry.Tidy, newID(), nil, func(r *persistence.Record) { h.call.setLease(r, term.end) })
	if err == nil {
		h.term.Store(&term)
	}
	return err
}

func (h *Held) leaseLost() error {
	return fault.LeaseLost("%s passed to another attempt while the function ran", h.call.key)
}

func (h *Held) notRenewed() error {
	return fault.LeaseLost("the lease on %s could not be renewed in time", h.call.key)
}
