package pgstore

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxSilence is how long a transaction's session may send nothing before its
	// process counts as gone. A live one pings several times in that span.
	maxSilence      = 15 * time.Second
	pingsPerSilence = 5

	// pingSQL is no statement, so it also works after one that failed.
	pingSQL = "-- ping"

	// wholeWire is a ping's share of the connection. A statement's is 1.
	wholeWire = math.MaxInt64
)

// pulse pings an open transaction's connection between the function's statements.
// The server records when it last heard from a session, and by that a retry tells a
// long transaction from one whose machine has vanished.
type pulse struct {
	wire  *semaphore.Weighted
	timer *time.Timer
	abort context.CancelFunc
}

// startPulse costs a short transaction only a timer.
func startPulse(silence time.Duration, ping func(context.Context) error) *pulse {
	alive, abort := context.WithCancel(context.Background())
	p := &pulse{wire: semaphore.NewWeighted(wholeWire), abort: abort}
	p.timer = time.AfterFunc(silence/pingsPerSilence, func() {
		for alive.Err() == nil {
			if p.wire.TryAcquire(wholeWire) {
				ctx, cancel := context.WithTimeout(alive, silence)
				_ = ping(ctx) // The next statement, or the commit, reports a broken connection.
				cancel()
				p.wire.Release(wholeWire)
			}
			select {
			case <-time.After(silence / pingsPerSilence):
			case <-alive.Done():
			}
		}
	})
	return p
}

// pause waits for a ping that is under way, and allows no other until resume.
func (p *pulse) pause(ctx context.Context) error { return p.wire.Acquire(ctx, 1) }

func (p *pulse) resume() { p.wire.Release(1) }

// stop pauses for good. If the context ends during a ping, the connection is lost.
func (p *pulse) stop(ctx context.Context) {
	p.timer.Stop()
	defer p.abort()
	defer context.AfterFunc(ctx, p.abort)()
	_ = p.pause(context.WithoutCancel(ctx))
}
