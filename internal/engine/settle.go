package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
)

// Journal reads the work saved in an in-progress record.
func (r *Repair) Journal(ctx context.Context) (journal.Head, []journal.Entry, error) {
	head, err := journal.Open(r.Record)
	if err != nil {
		return head, nil, err
	}
	entries, err := head.Load(ctx, r.Record, r.call.get)
	return head, entries, err
}

// SettleStep stores the outcome of a step in place of any that it has. With no
// outcome, the step runs again. It ends any lease, but does not release the key:
// an operator may have further steps to settle first.
func (r *Repair) SettleStep(ctx context.Context, name string, outcome *journal.Entry) error {
	old, entries, err := r.Journal(ctx)
	if err != nil {
		return err
	}
	// The journal is written afresh, so that no page keeps the old outcome.
	entries = slices.DeleteFunc(entries, func(e journal.Entry) bool { return e.Name == name })
	if outcome != nil {
		entries = append(entries, *outcome)
	}
	seen, next := r.Record, r.successor()
	if now := time.Now(); next.LeaseEnd.After(now) {
		next.LeaseEnd = now.Truncate(time.Millisecond)
	}
	owned := next
	_, pages := journal.Head{Resumable: old.Resumable, Tenant: old.Tenant}.With(entries...).Write(&next, newID())
	if len(pages) > 0 {
		// Collect spares a page that is not yet listed only if its owner has the key.
		owned.Revision = newID()
		if err := r.replace(ctx, owned); err != nil {
			return err
		}
		if err := r.call.putAll(ctx, pages); err != nil {
			return fmt.Errorf("the step is unchanged, since the saved work was not stored: %w", err)
		}
	}
	if err := r.replace(ctx, next); err != nil {
		return err
	}
	return r.eraseSiblings(ctx, seen)
}
