package idempotency

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/persistence"
)

var errReturned = errors.New("idempotency: the wrapped function has already returned")

// progress is what a running function adds to its record. It implements
// port.Progress.
type progress struct {
	hold *hold
	// doubt, guarded by the hold's turn, is set once a Save has no known fate.
	doubt error

	mu          sync.Mutex // guards the rest
	closed      bool
	saving      sync.WaitGroup
	writes      []persistence.Write
	finalWrites []persistence.Write // those of writes that a Final error keeps
	asFinal     bool                // the result counts as one
	lastState   change
	reserved    bool
	withheld    error
}

func (p *progress) Reserve() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := !p.reserved
	p.reserved = true
	return first
}

func (p *progress) Withhold(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.withheld = reason
	}
}

// unfinished returns why an attempt that has ended may not store an outcome.
func (p *progress) unfinished(claimed persistence.Record) error {
	if claimed.Encoding != "" && !p.reserved {
		return fmt.Errorf("idempotency: %s has unfinished phases, and the function returned without resuming them", claimed.Key)
	}
	return p.withheld
}

func (p *progress) Attach(writes []persistence.Write, evenIfFinal bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return errReturned
	}
	all := slices.Concat(p.writes, writes)
	if err := p.check(all); err != nil {
		return err
	}
	p.writes = all
	if evenIfFinal {
		p.finalWrites = append(p.finalWrites, writes...)
	}
	return nil
}

func (p *progress) CountAsFinal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.asFinal = true
	}
}

func (p *progress) Saved(ctx context.Context) (state []byte, err error) {
	err = p.useRecord(ctx, func() error {
		record := p.hold.record
		if record.Encoding == "" {
			return nil
		}
		saved, err := result.Unpack(ctx, &record, p.hold.get)
		state = slices.Clone(saved.Data)
		return err
	})
	return state, err
}

func (p *progress) Save(ctx context.Context, state []byte, writes []persistence.Write) error {
	h := p.hold
	setState, err := p.pack(state)
	if err != nil {
		return err
	}
	if err := p.check(writes); err != nil {
		return err
	}
	return p.useRecord(ctx, func() error {
		if err := p.setLastState(nil); err != nil {
			return err
		}
		revision := newID()
		err := h.insist(ctx, revision, writes, setState)
		if err != nil && !isRefusal(err) {
			err = p.fence(ctx, revision, err)
		}
		switch {
		case err == nil, p.doubt != nil, isWriteError(err):
			return err
		case isRefusal(err):
			return h.leaseLost()
		default:
			return fault.Store("saving the progress of %s: %w", h.Key, err)
		}
	})
}

// fence rewrites the record unchanged, so that the failed write with the given
// revision cannot land later. It returns nil if that write has landed after all.
func (p *progress) fence(ctx context.Context, revision string, failure error) error {
	landed := false
	err := p.hold.insist(ctx, newID(), nil, func(r *persistence.Record) { landed = landed || r.Revision == revision })
	switch {
	case isRefusal(err):
		return err
	case landed:
		return nil
	case err != nil:
		if isWriteError(failure) {
			failure = err // an earlier try may yet commit what this one could not
		}
		p.doubt = fault.Store("the progress of %s may or may not be saved; a retry will tell: %w", p.hold.Key, failure)
		return p.doubt
	}
	return failure
}

func (p *progress) SaveOnFailure(state []byte) error {
	setState, err := p.pack(state)
	if err != nil {
		return err
	}
	return p.setLastState(setState)
}

func (p *progress) setLastState(setState change) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return errReturned
	}
	p.lastState = setState
	return nil
}

// useRecord runs do in turn with the renewals, and keeps close waiting meanwhile.
func (p *progress) useRecord(ctx context.Context, do func() error) error {
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return errReturned
	}
	p.saving.Add(1)
	p.mu.Unlock()
	defer p.saving.Done()

	return p.hold.inTurn(ctx, func() error {
		if p.doubt != nil {
			return p.doubt
		}
		return do()
	})
}

func (p *progress) check(writes []persistence.Write) error {
	if len(writes) == 0 {
		return nil
	}
	store, ok := p.hold.Store.(persistence.Transactor)
	if !ok {
		return fmt.Errorf("idempotency: cannot attach writes: %T has no transactions; dynamostore has", p.hold.Store)
	}
	if err := store.CheckWrites(p.hold.Key, writes); err != nil {
		return fmt.Errorf("idempotency: cannot attach writes: %w", err)
	}
	return nil
}

func (p *progress) pack(state []byte) (change, error) {
	packed := persistence.Record{Key: p.hold.Key, Fingerprint: p.hold.Fingerprint}
	parts, err := result.Pack(&packed, result.Outcome{Kind: result.State, Data: slices.Clone(state)}, persistence.Native)
	if err != nil || len(parts) > 0 {
		return nil, fmt.Errorf("idempotency: %d bytes of state do not fit in a record, which holds %d after compression",
			len(state), persistence.MaxData)
	}
	return func(r *persistence.Record) { r.Encoding, r.Data, r.Expires = packed.Encoding, packed.Data, time.Time{} }, nil
}

// close marks the function as returned. From then on the fields do not change.
func (p *progress) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.saving.Wait()
}

func (p *progress) writesFor(kind result.Kind) []persistence.Write {
	if kind == result.Failed || p.asFinal {
		return p.finalWrites
	}
	return p.writes
}

// withLastState adds the state of SaveOnFailure to a change.
func (p *progress) withLastState(end change) change {
	return func(r *persistence.Record) {
		end(r)
		if p.lastState != nil {
			p.lastState(r)
		}
	}
}
