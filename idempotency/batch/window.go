package batch

import (
	"context"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/engine"
)

// window is the time that a batch has. It is fixed once, so that the last message
// leaves as much for the store as the first.
type window struct {
	// open ends when no more messages may start.
	open  context.Context
	close context.CancelFunc
	// workEnd is when running functions are cancelled on Lambda, and reportEnd when
	// only the answer matters. They are zero without a deadline.
	workEnd, reportEnd time.Time
}

func newWindow(ctx context.Context) (w window) {
	deadline, limited := ctx.Deadline()
	if !limited {
		w.open, w.close = context.WithCancel(ctx)
		return w
	}
	end := engine.WorkDeadline(deadline)
	w.open, w.close = context.WithDeadline(ctx, end)
	// A function that is cancelled must not make room for one that starts in vain.
	w.workEnd = end.Add(time.Millisecond)
	w.reportEnd = end.Add(deadline.Sub(end) / 2)
	return w
}

// patience is the time left or, with no deadline, enough for a dead attempt's lease to end.
func (w window) patience(lease time.Duration) time.Duration {
	if end, limited := w.open.Deadline(); limited {
		return time.Until(end)
	}
	return lease
}

func (w window) hasTimeToReport() bool { return w.reportEnd.IsZero() || time.Now().Before(w.reportEnd) }
