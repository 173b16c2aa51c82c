package batch

import (
	"context"

	"github.com/lambdaonce/lambdaonce/internal/fault"
)

// schedule decides when each message of a batch starts.
//
// A message starts once the one before it in its group has yielded, and the one
// before it with its key has ended. Both come earlier in the batch, so no wait is
// circular. A message yields when its function succeeds: the next is then claimed
// while that result is written, and waits for its turn to run.
type schedule struct {
	// open ends when no more messages may start.
	open        context.Context
	concurrency int
	// handle runs on a goroutine of its own, and returns the message's error.
	handle func(*message, *turn) error
	// skipped hears of a message that will not be handled. It may panic.
	skipped func(*message, error)
	// failed hears of each message that has ended with an error.
	failed func(*message)
}

// place is a message's links to the others. All but ended belongs to the
// goroutine that runs the schedule.
type place struct {
	prevInGroup, nextInGroup, nextWithKey *message
	// blockers counts the links that keep it from starting.
	blockers         int
	started, yielded bool
	// ended is closed once the message's error is set.
	ended chan struct{}
}

// notice tells the schedule that a message has yielded, or ended.
type notice struct {
	*message
	last bool
}

// run returns once every message has ended.
func (s schedule) run(messages []message) {
	link(messages)
	waiting := queue{messages: messages}
	notices := make(chan notice, 2*len(messages))
	seats := make(chan struct{}, min(s.concurrency, len(messages)))
	closing := s.open.Done()

	for busy, left := 0, len(messages); left > 0; {
		for busy < s.concurrency && s.open.Err() == nil {
			m := waiting.pop()
			if m == nil {
				break
			}
			busy++
			m.started, m.ended = true, make(chan struct{})
			go s.play(&turn{message: m, open: s.open, seats: seats, notices: notices})
		}

		select {
		case n := <-notices:
			if !n.yielded {
				n.yielded = true
				busy--
				waiting.unblock(n.nextInGroup)
			}
			if n.last {
				left--
				waiting.unblock(n.nextWithKey)
				if n.err != nil {
					s.failed(n.message)
				}
			}
		case <-closing:
			closing = nil
			left -= s.skipRest(messages)
		}
	}
}

func link(messages []message) {
	lastInGroup, lastWithKey := map[string]*message{}, make(map[string]*message, len(messages))
	for i := range messages {
		m := &messages[i]
		if m.Ordered {
			if prev := lastInGroup[m.Group]; prev != nil {
				m.prevInGroup, prev.nextInGroup = prev, m
				m.blockers++
			}
			lastInGroup[m.Group] = m
		}
		if m.request.Key != "" {
			if prev := lastWithKey[m.request.Key]; prev != nil {
				prev.nextWithKey = m
				m.blockers++
			}
			lastWithKey[m.request.Key] = m
		}
	}
}

func (s schedule) play(t *turn) {
	defer t.end()
	contain(func() {
		if err := t.alreadyStopped(); err != nil {
			t.message.err = err
			s.skipped(t.message, err)
			return
		}
		t.message.err = s.handle(t.message, t)
	}, func(err error) { t.message.err = err })
}

// skipRest fails the messages that have not started, and counts them. It does not
// wait for the running ones, which may use up the time.
func (s schedule) skipRest(messages []message) int {
	var rest []*message
	for i := range messages {
		if !messages[i].started {
			rest = append(rest, &messages[i])
		}
	}
	err := tooLate(s.open)
	each(len(rest), 1, func(i int) {
		rest[i].err = err
		s.skipped(rest[i], err)
	}, func(i int, err error) { rest[i].err = err })
	for _, m := range rest {
		s.failed(m)
	}
	return len(rest)
}

func tooLate(open context.Context) error {
	return fault.NotStarted("no time was left for the message: %w", open.Err())
}

// queue hands out messages in the order of the batch, as far as their links allow.
type queue struct {
	messages []message
	next     int
	// overdue were blocked when next passed them, and are no longer.
	overdue []*message
}

func (q *queue) pop() *message {
	if len(q.overdue) > 0 {
		m := q.overdue[0]
		q.overdue = q.overdue[1:]
		return m
	}
	for q.next < len(q.messages) {
		m := &q.messages[q.next]
		if q.next++; m.blockers == 0 {
			return m
		}
	}
	return nil
}

func (q *queue) unblock(m *message) {
	if m == nil {
		return
	}
	if m.blockers--; m.blockers == 0 && m.index < q.next {
		q.overdue = append(q.overdue, m)
	}
}
