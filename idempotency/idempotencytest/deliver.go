package idempotencytest

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

const (
	invocationTimeout = 15 * time.Minute
	// unwindLimit is reached only by a handler that waits for a goroutine that the
	// crash has ended, and does not watch its context.
	unwindLimit = time.Second
)

// ErrCrashed is what [Store.Deliver] returns after a crash.
var ErrCrashed = errors.New("idempotencytest: the process crashed")

// process is one delivery.
type process struct {
	dead     chan struct{} // closed at the crash
	cancel   context.CancelFunc
	stepping sync.WaitGroup
}

type processKey struct{}

func (p *process) crashed() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.dead:
		return true
	default:
		return false
	}
}

func (s *Store) crash(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !p.crashed() {
		close(p.dead)
		p.cancel()
	}
}

// Deliver runs the handler as one invocation, under a [LambdaContext], and
// returns its error or [ErrCrashed]. The leases that it leaves then lapse, so
// the next delivery can follow at once.
//
// A crash cancels the context and ends, by runtime.Goexit, each goroutine of the
// delivery that is in a step or comes to one, even after later deliveries have
// begun. Deferred functions run, but can take no step.
func (s *Store) Deliver(ctx context.Context, handler func(context.Context) error) error {
	ctx, cancel := LambdaContext(ctx, invocationTimeout)
	defer cancel()
	p := &process{dead: make(chan struct{}), cancel: cancel}
	s.mu.Lock()
	s.latest = p
	s.mu.Unlock()

	returned := make(chan error, 1)
	go func() {
		err := errors.New("idempotencytest: the handler called runtime.Goexit, as t.FailNow does")
		defer func() { returned <- err }()
		err = handler(context.WithValue(ctx, processKey{}, p))
	}()
	var err error
	select {
	case err = <-returned:
	case <-p.dead:
		select {
		case <-returned:
		case <-time.After(unwindLimit):
		}
	}
	if p.crashed() {
		p.stepping.Wait() // A request that was sent still arrives.
		err = ErrCrashed
	}

	s.mu.Lock()
	if s.latest == p {
		s.latest = nil
	}
	s.mu.Unlock()
	return cmp.Or(s.lapseLeases(context.WithoutCancel(ctx), p), err)
}
