package simulation

import (
	"errors"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/lambdaonce/lambdaonce/idempotency"
)

// transition is an operation on a register that holds the run whose outcome is
// stored, or nil. It says whether it can happen, and what is held afterwards.
type transition func(stored *run) (possible bool, next *run)

var register = porcupine.Model{
	Init: func() any { return (*run)(nil) },
	Step: func(state, input, _ any) (bool, any) { return input.(transition)(state.(*run)) },
}

func finds(r *run) transition {
	return func(stored *run) (bool, *run) { return stored == r, stored }
}

func stores(r *run) transition {
	return func(stored *run) (bool, *run) { return stored == nil, r }
}

// mayChange is open-ended, so it has no effect wherever it is best left for last.
func mayChange(from, to *run) transition {
	return func(stored *run) (bool, *run) {
		if stored == from {
			return true, to
		}
		return true, stored
	}
}

// answersAreLinearizable sees only what callers and functions saw, and nothing of
// the store. To them a key must be a register that is written once, until it expires.
func (h *history) answersAreLinearizable() error {
	var operations []porcupine.Operation
	add := func(from, to time.Time, t transition) {
		operations = append(operations, porcupine.Operation{Input: t, Call: from.UnixNano(), Return: to.UnixNano()})
	}
	for _, r := range h.runs {
		add(r.started, r.started, finds(nil))
		if !r.hasOutcome() {
			continue
		}
		add(h.keptUntil(r), never, mayChange(r, nil))
		c := first(h.calls, func(c *call) bool { return c.run == r })
		if c != nil && (c.outcome == idempotency.OutcomeCompleted || c.outcome == idempotency.OutcomeFinal) {
			add(r.ended, c.ended, stores(r))
		} else {
			add(r.ended, never, mayChange(nil, r))
		}
	}
	for _, c := range h.calls {
		if r := h.runNamed(c.answer); r != nil && r != c.run && c.ended.Before(h.keptUntil(r)) {
			add(c.began, c.ended, finds(r))
		} else if errors.Is(c.err, idempotency.ErrInProgress) || errors.Is(c.err, idempotency.ErrAbandoned) {
			add(c.began, c.ended, finds(nil))
		}
	}
	if !porcupine.CheckOperations(register, operations) {
		return errors.New("no order of the calls fits a result that is stored once")
	}
	return nil
}
