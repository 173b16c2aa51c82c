package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/format"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// Journal is what a running function leaves for the next attempt. It is safe for
// concurrent use, and refuses changes once the function has returned.
type Journal struct {
	held *Held
	// doubt, guarded by the hold's turn, is set once a Save has no known fate.
	doubt error

	mu        sync.Mutex // guards the rest
	closed    bool
	saving    sync.WaitGroup
	lastState change
	reserved  bool
	withheld  error
}

// Reserve reports true to its first caller alone: a record holds one state.
func (j *Journal) Reserve() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	first := !j.reserved
	j.reserved = true
	return first
}

// Withhold makes the attempt fail even if the function goes on to return an outcome.
func (j *Journal) Withhold(reason error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.closed {
		j.withheld = reason
	}
}

// unfinished returns why an attempt that has ended may not store an outcome.
func (j *Journal) unfinished(claimed persistence.Record) error {
	if claimed.Encoding != "" && !j.reserved {
		return fmt.Errorf("idempotency: %s has unfinished phases, and the function returned without resuming them", claimed.Key)
	}
	return j.withheld
}

// used reports, once it is closed, whether the function may have saved anything.
func (j *Journal) used() bool { return j.reserved }

// Saved returns the state that this or an earlier attempt stored, or nil.
func (j *Journal) Saved(ctx context.Context) (state []byte, err error) {
	err = j.useRecord(ctx, func() error {
		record := j.held.record
		if record.Encoding == "" {
			return nil
		}
		saved, err := result.Unpack(ctx, &record, j.held.call.get)
		state = slices.Clone(saved.Data)
		return err
	})
	return state, err
}

// Save stores the state now, in one transaction with the writes.
func (j *Journal) Save(ctx context.Context, state []byte, writes []persistence.Write) error {
	h := j.held
	setState, err := j.pack(state)
	if err != nil {
		return err
	}
	if err := h.call.checkWrites(writes); err != nil {
		return err
	}
	return j.useRecord(ctx, func() error {
		if err := j.setLastState(nil); err != nil {
			return err
		}
		revision := newID()
		err := h.insist(ctx, revision, writes, setState)
		if err != nil && !isRefusal(err) {
			err = j.fence(ctx, revision, err)
		}
		switch {
		case err == nil, j.doubt != nil, isWriteError(err):
			return err
		case isRefusal(err):
			return h.leaseLost()
		default:
			return fault.Store("saving the progress of %s: %w", h.call.key, err)
		}
	})
}

// fence rewrites the record unchanged, so that the failed write with the given
// revision cannot land later. It returns nil if that write has landed after all.
func (j *Journal) fence(ctx context.Context, revision string, failure error) error {
	landed := false
	err := j.held.insist(ctx, newID(), nil, func(r *persistence.Record) { landed = landed || r.Revision == revision })
	switch {
	case isRefusal(err):
		return err
	case landed:
		return nil
	case err != nil:
		if isWriteError(failure) {
			failure = err // an earlier try may yet commit what this one could not
		}
		j.doubt = fault.Store("the progress of %s may or may not be saved; a retry will tell: %w", j.held.call.key, failure)
		return j.doubt
	}
	return failure
}

// SaveOnFailure has the state stored with the release, at no extra request.
func (j *Journal) SaveOnFailure(state []byte) error {
	setState, err := j.pack(state)
	if err != nil {
		return err
	}
	return j.setLastState(setState)
}

func (j *Journal) setLastState(setState change) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return errReturned
	}
	j.lastState = setState
	return nil
}

// useRecord runs do in turn with the renewals, and keeps close waiting meanwhile.
func (j *Journal) useRecord(ctx context.Context, do func() error) error {
	j.mu.Lock()
	if j.closed {
		j.mu.Unlock()
		return errReturned
	}
	j.saving.Add(1)
	j.mu.Unlock()
	defer j.saving.Done()

	return j.held.inTurn(ctx, func() error {
		if j.doubt != nil {
			return j.doubt
		}
		return do()
	})
}

func (j *Journal) pack(state []byte) (change, error) {
	packed := persistence.Record{Key: j.held.call.key, Fingerprint: j.held.call.request.Fingerprint}
	parts, err := result.Pack(&packed, result.Content{Kind: result.State, Data: slices.Clone(state)}, format.Rules{})
	if err != nil || len(parts) > 0 {
		return nil, fmt.Errorf("idempotency: %d bytes of state do not fit in a record, which holds %d after compression",
			len(state), persistence.MaxData)
	}
	return func(r *persistence.Record) { r.Encoding, r.Data, r.Expires = packed.Encoding, packed.Data, time.Time{} }, nil
}

// close marks the function as returned. From then on the fields do not change.
func (j *Journal) close() {
	j.mu.Lock()
	j.closed = true
	j.mu.Unlock()
	j.saving.Wait()
}

// withLastState adds the state of SaveOnFailure to a change.
func (j *Journal) withLastState(end change) change {
	return func(r *persistence.Record) {
		end(r)
		if j.lastState != nil {
			j.lastState(r)
		}
	}
}
