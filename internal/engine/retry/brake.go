package retry

import (
	"sync"
	"time"
)

// repeatsPerAnswer is high enough that a store which fails most requests at
// random still gets each one in the end.
const repeatsPerAnswer = 8

// brake makes requests back off as a whole. Repeats are earned by answers, so a
// store that answers nothing gets one repeat at a time, however many are waiting.
// First tries need not be earned: one key may be throttled while the rest are well.
type brake struct {
	// holdFor is how long one failure lets waiting results keep new work back.
	holdFor time.Duration

	mu sync.Mutex // guards the rest
	// repeating counts the requests that have failed and not given up, and
	// finishing those of them that store finished work.
	repeating, finishing int
	earned               int
	// An unearned repeat must come a gap after the last one.
	lastUnearned time.Time
	gap          time.Duration
	holdEnds     time.Time
	// moved is when a repeat last stored finished work.
	moved time.Time
}

// admits reports whether the request may be sent now, and counts on it being sent.
func (b *brake) admits(r *request) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case r.purpose == Start && b.finishing > 0 && time.Now().Before(b.holdEnds):
		return false
	case r.failures == 0:
	case b.earned > 0:
		b.earned--
	case time.Since(b.lastUnearned) < min(b.gap, r.longestPause):
		return false
	default:
		b.lastUnearned, b.gap = time.Now(), min(2*max(b.gap, firstPause), b.holdFor)
	}
	return true
}

func (b *brake) noteAnswer(r *request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.earned, b.gap = min(b.earned+repeatsPerAnswer, b.repeating), 0
	if r.purpose == Finish && r.failures > 0 {
		b.moved = time.Now()
	}
}

func (b *brake) lastMoved() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.moved
}

func (b *brake) noteFailure(r *request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.failures++; r.failures == 1 {
		b.count(r, 1)
	}
	// One result that keeps failing says nothing new about the store.
	if r.failures == 1 || r.purpose != Finish {
		b.holdEnds = time.Now().Add(b.holdFor)
	}
}

func (b *brake) leave(r *request) {
	if r.failures > 0 {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.count(r, -1)
		b.earned = min(b.earned, b.repeating)
	}
}

func (b *brake) count(r *request, change int) {
	b.repeating += change
	if r.purpose == Finish {
		b.finishing += change
	}
}
