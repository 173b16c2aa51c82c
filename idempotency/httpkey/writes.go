package httpkey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/port"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// deferredWrites is a handler's context. It holds attached writes back until the
// status is known: a stored 4xx is a result to the protocol, but to the handler
// it is a Final error, which drops them.
type deferredWrites struct {
	context.Context
	port.Progress // nil in an unprotected call
	store         persistence.Store

	mu        sync.Mutex // guards the rest
	returned  bool
	all       []persistence.Write
	onFailure []persistence.Write
}

func deferWrites(ctx context.Context, store persistence.Store) *deferredWrites {
	progress, _ := port.ProgressFrom(ctx)
	return &deferredWrites{Context: ctx, Progress: progress, store: store}
}

func (d *deferredWrites) Value(key any) any {
	if key == (port.ProgressKey{}) && d.Progress != nil {
		return d
	}
	return d.Context.Value(key)
}

// Attach implements port.Progress.
func (d *deferredWrites) Attach(writes []persistence.Write, evenIfFinal bool) error {
	store, ok := d.store.(persistence.Transactor)
	if !ok || len(writes) == 0 {
		return d.Progress.Attach(writes, evenIfFinal)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.returned {
		return errors.New("httpkey: cannot attach writes: the handler has already returned")
	}
	all := slices.Concat(d.all, writes)
	if err := store.CheckWrites(idempotency.AttemptFrom(d).Key, all); err != nil {
		return fmt.Errorf("httpkey: cannot attach writes: %w", err)
	}
	if d.all = all; evenIfFinal {
		d.onFailure = append(d.onFailure, writes...)
	}
	return nil
}

// close refuses later writes, which nothing would commit.
func (d *deferredWrites) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.returned = true
}

// attach hands the protocol the writes that go with the handler's outcome.
func (d *deferredWrites) attach(succeeded bool) error {
	d.close()
	writes := d.onFailure
	if succeeded {
		writes = d.all
	}
	if len(writes) == 0 {
		return nil
	}
	return d.Progress.Attach(writes, true)
}
