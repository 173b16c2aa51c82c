package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/lambdaonce/lambdaonce/persistence"
)

var errReturned = errors.New("idempotency: the wrapped function, or its step, has already returned")

// Pending is the user's writes that wait for an outcome. It is safe for
// concurrent use.
type Pending struct {
	call *Call

	mu      sync.Mutex // guards the rest
	closed  error      // why it takes no more
	writes  []persistence.Write
	lasting []persistence.Write // those of writes that a Final error keeps
	asFinal bool
}

// NoWrites returns a Pending that refuses every write with the given error.
func NoWrites(refusal error) *Pending { return &Pending{closed: refusal} }

// Attach adds writes, or none if the store cannot commit them with the others.
// A Final error drops them unless evenIfFinal is set; any other error always does.
func (p *Pending) Attach(writes []persistence.Write, evenIfFinal bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed != nil {
		return p.closed
	}
	all := slices.Concat(p.writes, writes)
	if err := p.call.checkWrites(all); err != nil {
		return err
	}
	p.writes = all
	if evenIfFinal {
		p.lasting = append(p.lasting, writes...)
	}
	return nil
}

// IsEmpty reports whether nothing is attached.
func (p *Pending) IsEmpty() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.writes) == 0
}

// CountAsFinal has a result commit only the writes that a Final error would.
func (p *Pending) CountAsFinal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asFinal = p.asFinal || p.closed == nil
}

// Close takes no more writes, and returns those that go with a result or with a
// Final error. It may be repeated.
func (p *Pending) Close(final bool) []persistence.Write {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed = errReturned; final || p.asFinal {
		return p.lasting
	}
	return p.writes
}

func (c *Call) checkWrites(writes []persistence.Write) error {
	if len(writes) == 0 {
		return nil
	}
	store, err := persistence.As[persistence.Transactor](c.config.Store)
	if err != nil {
		return fmt.Errorf("idempotency: cannot attach writes: the store has no transactions: %w", err)
	}
	if err := store.CheckWrites(c.key, writes); err != nil {
		return fmt.Errorf("idempotency: cannot attach writes: %w", err)
	}
	return nil
}
