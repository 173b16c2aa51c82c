package batch

import (
	"context"

	"github.com/lambdaonce/lambdaonce/internal/fault"
)

// turn is a started message's side of the schedule. It belongs to that message's
// goroutine.
type turn struct {
	message *message
	open    context.Context
	// seats has room for Concurrency messages, each from its turn until its
	// outcome is stored. One that holds a seat waits for no other message.
	seats   chan struct{}
	notices chan<- notice

	seated bool
	// err is why the turn will not come.
	err error
}

// wait returns nil once the message may run or be acknowledged, and gives the same
// answer from then on.
func (t *turn) wait() error {
	if !t.seated && t.err == nil {
		t.err = t.takeSeat()
	}
	return t.err
}

func (t *turn) takeSeat() error {
	if prev := t.message.prevInGroup; prev != nil {
		select {
		case <-prev.ended:
		case <-t.open.Done():
		}
	}
	if err := t.alreadyStopped(); err != nil {
		return err
	}
	if t.open.Err() == nil {
		select {
		case t.seats <- struct{}{}:
			t.seated = true
			return nil
		case <-t.open.Done():
		}
	}
	return tooLate(t.open)
}

// alreadyStopped returns an error if the message before it in its group has failed.
func (t *turn) alreadyStopped() error {
	if prev := t.message.prevInGroup; prev != nil {
		select {
		case <-prev.ended:
			if prev.err != nil {
				return fault.NotStarted("it must follow %s, which failed", prev.ID)
			}
		default:
		}
	}
	return nil
}

// yield lets another message be claimed. Only a seated message may call it.
func (t *turn) yield() { t.notices <- notice{message: t.message} }

func (t *turn) end() {
	close(t.message.ended)
	if t.seated {
		<-t.seats
	}
	t.notices <- notice{message: t.message, last: true}
}
