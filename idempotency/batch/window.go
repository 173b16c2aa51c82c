package batch

import (
	"context"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaonce/lambdaonce/internal/engine"
)

// answerTime is kept for answering Lambda, whatever the store still has to say.
const answerTime = 10 * time.Millisecond

// window is the time that a batch has. It is fixed once, so that the last message
// leaves as much for the store as the first.
type window struct {
	// open ends when no more messages may start.
	open  context.Context
	close context.CancelFunc
	// deadline is Lambda's. It is zero elsewhere.
	deadline time.Time
}

func newWindow(ctx context.Context) (w window) {
	deadline, limited := ctx.Deadline()
	if !limited {
		w.open, w.close = context.WithCancel(ctx)
		return w
	}
	w.open, w.close = context.WithDeadline(ctx, engine.WorkDeadline(deadline))
	if _, onLambda := lambdacontext.FromContext(ctx); onLambda {
		w.deadline = deadline
	}
	return w
}

// limit ends a message's work with the window, if Lambda is waiting for the answer.
func (w window) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if w.deadline.IsZero() {
		return ctx, func() {}
	}
	end, _ := w.open.Deadline()
	return context.WithDeadline(ctx, end)
}

// patience is the time left or, with no deadline, enough for a dead attempt's lease to end.
func (w window) patience(lease time.Duration) time.Duration {
	if end, limited := w.open.Deadline(); limited {
		return time.Until(end)
	}
	return lease
}

// halfMarginLeft reports whether there is still time for what can be done without.
func (w window) halfMarginLeft() bool {
	end, _ := w.open.Deadline()
	return w.deadline.IsZero() || time.Until(w.deadline) > w.deadline.Sub(end)/2
}

// lastMoment fires when the answer must go. It never does off Lambda.
func (w window) lastMoment() <-chan time.Time {
	if w.deadline.IsZero() {
		return nil
	}
	return time.After(time.Until(w.deadline) - answerTime)
}
