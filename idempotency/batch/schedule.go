package batch

import "github.com/lambdaonce/lambdaonce/internal/fault"

// schedule decides when each message of a batch starts, and when its turn comes.
//
// A message starts once there is room, the one before it in its group has yielded,
// and the one before it with its key has ended. Both come earlier in the batch, so
// no wait is circular. A started message may claim its key. It runs in its turn:
// when the one before it in its group has ended, and it has a seat.
type schedule struct {
	window      window
	concurrency int
	// starting hears of each message just before it starts.
	starting func(*message)
	// handle runs beside the schedule, and returns the message's error.
	handle func(*turn) error
	// skipped hears of a message that will not be handled. It may panic.
	skipped func(*message, error)
	// failed hears of each message that has ended with an error.
	failed func(*message)

	// seats has a token for each message whose function may run. unfinished has one
	// until its outcome is stored too, so that new work cannot outrun a slow store.
	// A message that holds a seat waits for no other message.
	seats, unfinished chan struct{}
	notices           chan notice
	// idle takes a turn if a goroutine has finished its last.
	idle chan *turn
}

// stage is how far a message has come. It may skip stages.
type stage int

const (
	waiting  stage = iota
	started        // it takes up room
	madeRoom       // it does so no longer
	yielded        // the next of its group may start
	ended
)

// notice tells the schedule that a message has reached a stage.
type notice struct {
	message *message
	stage   stage
}

// run returns once every message has ended.
func (s *schedule) run(messages []message) {
	link(messages)
	limit := min(s.concurrency, len(messages))
	s.seats, s.unfinished = make(chan struct{}, limit), make(chan struct{}, 2*limit)
	s.notices = make(chan notice, 3*len(messages)) // None may block.
	s.idle = make(chan *turn)
	defer close(s.idle)
	ready := queue{messages: messages}
	closing := s.window.open.Done()

	for busy, left := 0, len(messages); left > 0; {
		for ; busy < limit && s.window.open.Err() == nil; busy++ {
			m := ready.pop()
			if m == nil {
				break
			}
			m.stage, m.ended = started, make(chan struct{})
			s.starting(m)
			s.start(&turn{message: m, schedule: s})
		}

		select {
		case n := <-s.notices:
			m := n.message
			if m.stage < madeRoom {
				busy--
			}
			if m.stage < yielded && n.stage >= yielded {
				ready.unblock(m.nextInGroup)
			}
			if m.stage = max(m.stage, n.stage); m.stage == ended {
				left--
				ready.unblock(m.nextWithKey)
				if m.err != nil {
					s.failed(m)
				}
			}
		case <-closing:
			closing = nil
			left -= s.skipRest(messages)
		}
	}
}

// start reuses a goroutine if it can: growing a new one's stack would take a
// quarter of a small message's time.
func (s *schedule) start(t *turn) {
	select {
	case s.idle <- t:
	default:
		go func() {
			s.play(t)
			for next := range s.idle {
				s.play(next)
			}
		}()
	}
}

func (s *schedule) play(t *turn) {
	defer t.end()
	m := t.message
	contain(func() {
		if m.err = t.alreadyStopped(); m.err != nil {
			s.skipped(m, m.err)
		} else {
			m.err = s.handle(t)
		}
	}, func(err error) { m.err = err })
}

// skipRest fails the messages that have not started, and counts them. It does not
// wait for the running ones, which may use up the time, and it reports only as many
// as leave time for the answer.
func (s *schedule) skipRest(messages []message) int {
	var rest []*message
	err := s.tooLate()
	for i := range messages {
		if m := &messages[i]; m.stage == waiting {
			m.stage, m.err, rest = ended, err, append(rest, m)
		}
	}
	each(len(rest), 1, func(i int) {
		if s.window.hasTimeToReport() {
			s.skipped(rest[i], err)
			s.failed(rest[i])
		}
	}, func(i int, err error) {
		rest[i].err = err
		s.failed(rest[i])
	})
	return len(rest)
}

func (s *schedule) tooLate() error {
	return fault.NotStarted.Errorf("no time was left for the message: %w", s.window.open.Err())
}
