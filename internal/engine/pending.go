package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/lambdaonce/lambdaonce/persistence"
)

var (
	errReturned = errors.New("idempotency: the wrapped function, or its step, has already returned")

	errFinishHasIt = errors.New("idempotency: the open transaction is that of Finish, and commits even with a Final error; write there")
)

// Pending is the user's writes that wait for an outcome: a list, or an open
// transaction. It is safe for concurrent use.
type Pending struct {
	journal *Journal
	ofStep  bool
	lender  *Pending
	// beginning is held through a Begin, so that goroutines share one transaction.
	beginning sync.Mutex

	mu      sync.Mutex // guards the rest
	closed  error      // why it takes no more
	writes  []persistence.Write
	lasting []persistence.Write // those of writes that a Final error keeps
	asFinal bool
	// stopBegin ends the Begin that is under way.
	stopBegin context.CancelFunc
}

// NoWrites returns a Pending that refuses every write with the given error. If
// there is a lender, Begin gives its transaction.
func NoWrites(refusal error, lender *Pending) *Pending {
	return &Pending{closed: refusal, lender: lender}
}

// Attach adds writes, or none if the store cannot commit them with the others.
// A Final error drops them unless evenIfFinal is set; any other error always does.
// With evenIfFinal, an open transaction is kept too.
func (p *Pending) Attach(writes []persistence.Write, evenIfFinal bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed != nil {
		return p.closed
	}
	all := slices.Concat(p.writes, writes)
	if err := p.journal.held.call.checkWrites(all); err != nil {
		return err
	}
	p.writes = all
	if evenIfFinal && transactionIn(all) != nil {
		p.lasting = all
	} else if evenIfFinal {
		p.lasting = append(p.lasting, writes...)
	}
	return nil
}

// Begin returns the handle of the open transaction, which its first call begins.
func (p *Pending) Begin(ctx context.Context) (handle any, err error) {
	if p.lender != nil {
		return p.lender.Begin(ctx)
	}
	p.beginning.Lock()
	defer p.beginning.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	p.mu.Lock()
	open, err := transactionIn(p.writes), p.closed
	if p.stopBegin = cancel; err == nil && transactionIn(p.lasting) != nil {
		err = errFinishHasIt
	}
	p.mu.Unlock()
	if err != nil {
		return nil, err
	} else if open != nil {
		return open.open.Handle(), nil
	}

	if err = p.journal.reserve(p); err != nil {
		return nil, err
	}
	if open, err = p.journal.begin(ctx); err != nil {
		p.journal.unreserve(p)
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writes = slices.Insert(p.writes, 0, persistence.Write(open))
	return open.open.Handle(), nil
}

func (p *Pending) transaction() *transaction {
	p.mu.Lock()
	defer p.mu.Unlock()
	return transactionIn(p.writes)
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
	if p.closed == nil {
		p.asFinal = true
	}
}

// Close takes no more writes, and returns those that go with a result or with a
// Final error. It rolls back a transaction that does not. It may be repeated.
func (p *Pending) Close(final bool) []persistence.Write {
	p.mu.Lock()
	if p.closed = errReturned; p.stopBegin != nil {
		p.stopBegin()
	}
	p.mu.Unlock()
	p.beginning.Lock()
	defer p.beginning.Unlock() // From here on, nothing changes.

	if final || p.asFinal {
		if transactionIn(p.lasting) == nil {
			transactionIn(p.writes).rollback()
		}
		return p.lasting
	}
	return p.writes
}

// Enter notes that the step with these writes is running, until Discard.
func (p *Pending) Enter() error {
	j := p.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ownIsOpen {
		return errors.New("the function's own transaction is open, and nothing else can be saved before it commits; " +
			"move that SQL into a step, or after the last one")
	}
	j.entered = append(j.entered, p)
	return nil
}

// Discard closes it, and rolls back a transaction that was not committed. It may
// be repeated.
func (p *Pending) Discard() {
	transactionIn(p.Close(false)).rollback()
	j := p.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entered = slices.DeleteFunc(j.entered, func(entered *Pending) bool { return entered == p })
}

// reserve keeps the function's own transaction apart from its steps. A step
// beside it could not be saved before the function ends, which waits for the step.
func (j *Journal) reserve(p *Pending) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.closed:
		return errReturned
	case p.ofStep:
	case len(j.entered) > 0:
		return errors.New("idempotency: the function cannot begin its own transaction while a step runs; " +
			"inside a step, use the context that the step was given")
	default:
		j.ownIsOpen = true
	}
	return nil
}

func (j *Journal) unreserve(p *Pending) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ownIsOpen = j.ownIsOpen && p.ofStep
}

func (c *Call) checkWrites(writes []persistence.Write) error {
	if len(writes) == 0 || len(writes) == 1 && transactionIn(writes) != nil {
		return nil
	} else if transactionIn(writes) != nil {
		return errors.New("idempotency: cannot attach writes beside an open transaction; make them in it")
	}
	store, err := persistence.As[persistence.Transactor](c.config.Store)
	if err != nil {
		return fmt.Errorf("idempotency: cannot attach writes: the store has no transactions: %w", err)
	}
	if err := store.CheckWrites(c.Key(), writes); err != nil {
		return fmt.Errorf("idempotency: cannot attach writes: %w", err)
	}
	return nil
}
