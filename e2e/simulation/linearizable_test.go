package simulation

import (
	"errors"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"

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

// The checks on the store's writes catch each mutation first, so this one needs a
// broken history of its own.
func TestAHistoryWithNoOrderIsRefused(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	a := &run{by: &invocation{name: "A"}, started: at(1), ended: at(2), ending: succeeded}
	b := &run{by: &invocation{name: "B"}, started: at(1), ended: at(2), ending: succeeded}
	check := func(later ...*call) error {
		stored := &call{run: a, began: at(0), ended: at(3), outcome: idempotency.OutcomeCompleted, answer: a.String()}
		return (&history{plan: plan{ttl: time.Minute}, runs: []*run{a, b}, calls: append(later, stored)}).answersAreLinearizable()
	}
	assert.NoError(t, check(&call{began: at(4), ended: at(5), answer: a.String()}))
	assert.NoError(t, check(&call{began: at(70), ended: at(71), err: idempotency.ErrInProgress}), "after expiry")
	assert.Error(t, check(&call{began: at(4), ended: at(5), answer: b.String()}))
	assert.Error(t, check(&call{began: at(4), ended: at(5), err: idempotency.ErrInProgress}))
	assert.Error(t, check(&call{run: b, began: at(0), ended: at(5), outcome: idempotency.OutcomeCompleted}))
}
