package idempotencytest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// Fault is what goes wrong at a step.
type Fault string

// The faults.
const (
	// Fail returns ErrInjected instead of taking the step.
	Fail Fault = "a failure at"
	// LoseReply takes the step, and then returns ErrInjected.
	LoseReply Fault = "a lost reply at"
	// CrashBefore ends the delivery instead of taking the step.
	CrashBefore Fault = "a crash before"
	// CrashAfter takes the step, and ends the delivery before it hears the reply.
	CrashAfter Fault = "a crash after"
)

// ErrInjected is matched by the error of [Fail] and [LoseReply].
var ErrInjected = errors.New("idempotencytest: injected fault")

// Inject sets the fault for a step. Steps count from 1, over all deliveries. A
// crash needs [Store.Deliver], and panics outside it.
func (s *Store) Inject(step int, fault Fault) {
	if step < 1 || !slices.Contains([]Fault{Fail, LoseReply, CrashBefore, CrashAfter}, fault) {
		panic(fmt.Sprintf("idempotencytest: Inject(%d, %q) needs a step from 1 and one of the four faults", step, fault))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[step] = fault
}

// Steps names the steps reached so far, in order.
func (s *Store) Steps() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.steps)
}

// Effect makes do a step, so that faults reach it and a crashed delivery cannot
// run it. Call it in the fake of each service that the handler changes.
func (s *Store) Effect(ctx context.Context, name string, do func() error) error {
	return s.step(ctx, name, func(*process) error { return do() })
}

func (s *Store) step(ctx context.Context, name string, do func(*process) error) error {
	p, fault, alive := s.beginStep(ctx, name)
	if !alive {
		runtime.Goexit()
	}
	if p != nil {
		defer p.stepping.Done()
	} else if fault == CrashBefore || fault == CrashAfter {
		panic("idempotencytest: only a handler that runs in Store.Deliver can crash")
	}

	var err error
	switch fault {
	case Fail: // A rejection, which the protocol does not wait to repeat.
		err = fmt.Errorf("%w: %w", ErrInjected, persistence.ErrRejected)
	case LoseReply:
		_ = do(p)
		err = fmt.Errorf("%w: the reply was lost", ErrInjected)
	case CrashBefore:
		s.crash(p)
	case CrashAfter:
		_ = do(p)
		s.crash(p)
	default:
		err = do(p)
	}
	if p.crashed() { // by this step, or by another goroutine's meanwhile
		runtime.Goexit()
	}
	return err
}

// beginStep counts a step, unless its process has crashed. The process is nil
// outside a delivery.
func (s *Store) beginStep(ctx context.Context, name string) (p *process, fault Fault, alive bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, ok := ctx.Value(processKey{}).(*process)
	if !ok {
		p = s.latest // The context was replaced, as by an HTTP server.
	}
	if p.crashed() {
		return p, "", false
	}
	if p != nil {
		p.stepping.Add(1)
	}
	s.steps = append(s.steps, name)
	return p, s.faults[len(s.steps)], true
}
