package idempotency

import (
	"context"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// maxRenewalPause is the longest wait after a failed renewal.
const maxRenewalPause = 500 * time.Millisecond

// keepLease renews the lease until stop is called, and calls interrupt when it
// is about to end or is lost. A call that is over before the first renewal costs
// only a timer. stop returns once no renewal is running, and may be repeated.
func (h *hold) keepLease(ctx context.Context, interrupt context.CancelCauseFunc) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	start := time.AfterFunc(min(time.Until(h.term.renewAt), h.safeFor()), func() {
		defer close(done)
		h.renewUntilDone(ctx, interrupt)
	})
	return func() {
		cancel()
		if start.Stop() {
			close(done)
		}
		<-done
	}
}

// safeFor is how long the function may go on without a renewal.
func (h *hold) safeFor() time.Duration { return time.Until(h.term.end) - h.schedule.margin() }

func (h *hold) renewUntilDone(ctx context.Context, interrupt context.CancelCauseFunc) {
	alarm := time.AfterFunc(h.safeFor(), func() {
		interrupt(fault.LeaseLost("the lease on %s could not be renewed in time", h.Key))
	})
	defer alarm.Stop()

	// Renewing goes on after the alarm: a function that ignores its context is
	// still better off with its lease.
	for pause := time.Until(h.term.renewAt); sleep(ctx, pause); {
		limited, cancel := context.WithTimeout(ctx, h.Lease/3)
		err := h.inTurn(limited, func() error { return h.renew(limited) })
		cancel()
		switch {
		case err == nil:
			alarm.Reset(h.safeFor())
			pause = time.Until(h.term.renewAt)
		case isRefusal(err):
			interrupt(h.leaseLost())
			return
		case ctx.Err() == nil:
			h.logger().WarnContext(ctx, "idempotency: a lease renewal failed", "name", h.Name, "key", h.Key, "error", err)
			pause = min(h.Lease/12, maxRenewalPause)
		}
	}
}

func (h *hold) renew(ctx context.Context) error {
	term := h.schedule.termFrom(time.Now())
	err := h.swap(ctx, newID(), nil, func(r *persistence.Record) { h.setLease(r, term.end) })
	if err == nil {
		h.term = term
	}
	return err
}

// inTurn runs do while nothing else uses the record.
func (h *hold) inTurn(ctx context.Context, do func() error) error {
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
		return do()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (h *hold) leaseLost() error {
	return fault.LeaseLost("%s passed to another attempt while the function ran", h.Key)
}
