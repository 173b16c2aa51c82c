package engine

import (
	"context"
	"log/slog"
	"slices"

	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/engine/retry"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// erase removes a sibling. A refusal means that it is gone already.
func (c *Call) erase(ctx context.Context, sibling persistence.Record) error {
	if err := c.put(ctx, retry.Tidy, erased(sibling.Key), &sibling, nil); !isRefusal(err) {
		return err
	}
	return nil
}

// eraseAll removes pages that no record lists. What it leaves, a sweep finds.
func (c *Call) eraseAll(ctx context.Context, pages []persistence.Record) {
	if len(pages) == 0 {
		return
	}
	if err := result.Each(ctx, len(pages), func(ctx context.Context, i int) error { return c.erase(ctx, pages[i]) }); err != nil {
		c.warn(ctx, "saved work that is no longer needed was not erased", slog.Any("error", err))
	}
}

// Collect erases a page of a journal if no attempt can ever read it, as after a
// crash between a key's completion and its cleaning up.
func (e *Engine) Collect(ctx context.Context, page persistence.Record) (inUse bool, _ error) {
	c := e.Begin(ctx, Request{Key: journal.Parent(&page)})
	parent, err := c.get(ctx, c.Key())
	if err != nil {
		return false, err
	}
	if parent != nil && parent.Status == persistence.InProgress {
		// Only the owner that wrote a page can add it to the record, and no owner
		// gets a key back.
		head, err := journal.Open(parent)
		listed := slices.ContainsFunc(head.Pages(parent), func(p persistence.Record) bool { return p.Key == page.Key })
		if err != nil || listed || parent.Owner == page.Owner {
			return true, nil //nolint:nilerr // The parent's own sweep reports it.
		}
	}
	return false, c.erase(ctx, page)
}
