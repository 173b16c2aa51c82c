package batch

import "github.com/lambdaonce/lambdaonce/internal/fault"

// turn is a started message's side of the schedule. It belongs to that message's
// goroutine.
type turn struct {
	message  *message
	schedule *schedule

	// came says that the turn has come, and err why it will not.
	came bool
	err  error
	// seated and counted say which of the schedule's tokens it holds.
	seated, counted bool
}

// wait returns nil once the message may run or be acknowledged, and gives the same
// answer until stepAside.
func (t *turn) wait() error {
	if t.came || t.follow() != nil {
		return t.err
	}
	if t.counted = t.take(t.schedule.unfinished); t.counted {
		t.seated = t.take(t.schedule.seats)
	}
	if t.came = t.seated; !t.came {
		t.err = t.schedule.tooLate()
	}
	return t.err
}

// follow returns nil once the message before it in its group is acknowledged.
func (t *turn) follow() error {
	if prev := t.message.prevInGroup; prev != nil && t.err == nil {
		select {
		case <-prev.ended:
		case <-t.schedule.window.open.Done():
		}
		if t.err = t.alreadyStopped(); t.err == nil && t.schedule.window.open.Err() != nil {
			t.err = t.schedule.tooLate()
		}
	}
	return t.err
}

// alreadyStopped returns an error if the message before it in its group has failed.
func (t *turn) alreadyStopped() error {
	if prev := t.message.prevInGroup; prev != nil {
		select {
		case <-prev.ended:
			if prev.err != nil {
				return fault.NotStarted.Errorf("it must follow %s, which failed", prev.record.ID)
			}
		default:
		}
	}
	return nil
}

func (t *turn) take(tokens chan<- struct{}) bool {
	if open := t.schedule.window.open; open.Err() == nil {
		select {
		case tokens <- struct{}{}:
			return true
		case <-open.Done():
		}
	}
	return false
}

// makeRoom lets another message start.
func (t *turn) makeRoom() { t.schedule.notices <- notice{t.message, madeRoom} }

// yield lets the next of its group start too.
func (t *turn) yield() { t.schedule.notices <- notice{t.message, yielded} }

// leaveSeat lets another function run.
func (t *turn) leaveSeat() {
	if t.seated {
		t.seated = false
		<-t.schedule.seats
	}
}

// stepAside gives the turn up until the next wait.
func (t *turn) stepAside() {
	t.leaveSeat()
	if t.counted {
		<-t.schedule.unfinished
	}
	t.came, t.counted = false, false
}

func (t *turn) end() {
	close(t.message.ended)
	t.stepAside()
	t.schedule.notices <- notice{t.message, ended}
}
