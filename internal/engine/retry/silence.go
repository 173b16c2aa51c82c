package retry

import (
	"context"
	"sync"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/engine/deadline"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// silence tells a dead connection, which a second send gets round, from a slow
// store, which a second send slows further. Over dead connections a reply is
// prompt or never comes. So a slow reply rules second sends out for a while, and
// otherwise one request tries for all: the rest follow only if it overtakes its
// own first send.
type silence struct {
	// patience is how long a request is silent before it may be sent again.
	patience time.Duration
	pool     persistence.Pooled // nil if the store has none

	mu                              sync.Mutex // guards the rest
	slowUntil, nextTrial, overtaken time.Time
	// lastTrouble is the latest slow answer, or trial that has not overtaken.
	lastTrouble time.Time
}

// try is the context of one send, and of any second sends beside it. It starts to
// listen for silence only once the store waits on it, which one in memory never does.
type try struct {
	context.Context
	cancel  context.CancelFunc
	policy  *Policy
	request request
	send    Send

	listening sync.Once
	timer     *time.Timer
	second    *secondSend // nil unless it has listened
}

// secondSend is what has come of sending a silent request again.
type secondSend struct {
	sync.WaitGroup
	record            *persistence.Record
	err               error
	answered, inDoubt bool
}

// try sends the request, and again beside that if it stays silent. The first send
// ends early only for an answer, since it may just be slow.
func (p *Policy) try(ctx context.Context, r *request, send Send) (*persistence.Record, error) {
	t := &try{policy: p, request: *r, send: send}
	t.Context, t.cancel = deadline.With(ctx, r.sent.Add(p.timeout))
	defer t.cancel()
	record, err := p.silence.timed(t, r.sent, send)
	r.inDoubt = r.inDoubt || !NotApplied(err)
	if t.listening.Do(func() {}); t.second == nil || t.timer.Stop() {
		return record, err
	}
	t.cancel()
	t.second.Wait()
	if r.inDoubt = r.inDoubt || t.second.inDoubt; t.second.answered && !IsAnswer(err) {
		return t.second.record, t.second.err
	}
	return record, err
}

func (t *try) Done() <-chan struct{} {
	t.listening.Do(func() {
		end, _ := t.Deadline()
		t.second = new(secondSend)
		t.second.Add(1)
		t.timer = time.AfterFunc(end.Sub(t.request.sent)/3-time.Since(t.request.sent), t.sendAgain)
	})
	return t.Context.Done()
}

// sendAgain sends as often as that is allowed, until an answer or the context's end.
func (t *try) sendAgain() {
	r, second, silence := &t.request, t.second, &t.policy.silence
	defer second.Done()
	for pause := firstPause; !second.answered && Sleep(t, r.jitter(pause), nil); pause = r.askingPause() {
		if !silence.allowsSecondSend(r.sent) {
			continue
		}
		r.sent = time.Now()
		second.record, second.err = silence.timed(t, r.sent, t.send)
		if second.answered = IsAnswer(second.err); second.answered {
			silence.noteOvertaking(r.sent)
			t.cancel()
		}
		second.inDoubt = second.inDoubt || !NotApplied(second.err)
	}
}

func (s *silence) isSlow(took time.Duration) bool { return took > s.patience/2 }

// timed sends once, and notes a slow answer.
func (s *silence) timed(ctx context.Context, sent time.Time, send Send) (*persistence.Record, error) {
	record, err := send(ctx)
	if took := time.Since(sent); s.isSlow(took) && IsAnswer(err) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.slowUntil, s.lastTrouble = time.Now().Add(took), time.Now()
	}
	return record, err
}

// allowsSecondSend is asked about a silent request that was last sent at the given time.
func (s *silence) allowsSecondSend(sent time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch now := time.Now(); {
	case now.Before(s.slowUntil):
		return false
	case sent.Before(s.overtaken):
	case now.Before(s.nextTrial):
		return false
	default:
		// The second send might take another dead connection. But closing them once is
		// enough, and a process short of CPU cannot afford to open new ones all the time.
		if s.pool != nil && now.Sub(s.lastTrouble) > 3*s.patience {
			s.pool.CloseIdleConnections()
		}
		s.nextTrial, s.lastTrouble = now.Add(s.patience), now
	}
	return true
}

// noteOvertaking is told of a second send, made at the given time, that was answered.
func (s *silence) noteOvertaking(sent time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isSlow(time.Since(sent)) {
		s.overtaken, s.nextTrial, s.lastTrouble = time.Now(), time.Time{}, time.Time{}
	}
}
