package idempotency

import (
	"context"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaonce/lambdaonce/internal/port"
)

const (
	// maxMargin is the most by which a function is cancelled before its lease
	// ends, and so the most clock skew that is tolerated.
	maxMargin = 3 * time.Second

	// Lambda may let code run a little past the deadline, so a lease outlasts it
	// by deadlineGrace. A function still running after survivalProof is not
	// going to be killed, as on Managed Instances.
	deadlineGrace = 3 * time.Second
	survivalProof = time.Second

	// responseTime is kept from the store, for answering Lambda.
	responseTime = 20 * time.Millisecond
)

// schedule holds the rules about time for one call.
type schedule struct {
	lease    time.Duration
	deadline time.Time // Lambda's; zero elsewhere
}

// term is one grant of the lease.
type term struct {
	end     time.Time
	renewAt time.Time
}

func newSchedule(ctx context.Context, lease time.Duration) schedule {
	s := schedule{lease: lease}
	if _, onLambda := lambdacontext.FromContext(ctx); onLambda {
		s.deadline, _ = ctx.Deadline()
	}
	return s
}

func (s schedule) margin() time.Duration { return min(maxMargin, s.lease/5) }

// termFrom returns the term to ask for in a request sent now.
func (s schedule) termFrom(now time.Time) term {
	full := term{end: now.Add(s.lease), renewAt: now.Add(s.lease / 3)}
	if s.deadline.IsZero() {
		return full
	}
	capped := term{end: s.deadline.Add(deadlineGrace), renewAt: s.deadline.Add(survivalProof)}
	if now.Before(capped.renewAt) && capped.end.Before(full.end) {
		return capped
	}
	return full
}

// workContext ends early enough for the outcome to be stored.
func (s schedule) workContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.deadline.IsZero() {
		return ctx, func() {}
	}
	return context.WithDeadline(ctx, port.WorkDeadline(s.deadline))
}

// outcomeContext survives the caller's cancellation. It ends in time to answer
// Lambda, unless it is too late for that anyway.
func (s schedule) outcomeContext(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx = context.WithoutCancel(ctx)
	if s.deadline.IsZero() || time.Until(s.deadline) < 2*responseTime {
		return ctx, func() {}
	}
	return context.WithDeadline(ctx, s.deadline.Add(-responseTime))
}

// sleep reports whether the whole duration passed before the context ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
