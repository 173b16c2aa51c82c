package pgstore

import (
	"context"
	"iter"
	"time"

	"github.com/lambdaonce/lambdaonce/persistence"
)

const (
	pageRows = 100
	// deleteRows keeps each of DeleteExpired's transactions to a few milliseconds.
	deleteRows = 1000
)

// List implements [persistence.Lister] from an index of the in-progress rows. It
// starts after a random one and goes round in the order of their keys. It holds no
// connection while the caller has a page.
func (s *Store) List(ctx context.Context, wanted persistence.Query) iter.Seq2[persistence.Page, error] {
	return func(yield func(persistence.Page, error) bool) {
		var after, before string
		if wanted.Name != "" {
			after, before = wanted.Name+"#", wanted.Name+"$" // "$" follows "#"
		}
		last, err := query(ctx, s, "anyListed", scanOne[string], after, before, wanted.Unfinished, time.Now())
		if len(last) == 0 {
			yield(persistence.Page{}, err)
		} else if s.listBetween(ctx, wanted, last[0], before, yield) {
			s.listBetween(ctx, wanted, after, last[0]+"\x01", yield) // No key has a NUL.
		}
	}
}

// listBetween reports whether the listing goes on.
func (s *Store) listBetween(ctx context.Context, wanted persistence.Query, after, before string, yield func(persistence.Page, error) bool) bool {
	for {
		found, err := query(ctx, s, "list", scanRow, after, before, wanted.Unfinished, time.Now(), pageRows)
		var page persistence.Page
		if err == nil && len(found) == 0 {
			return true
		} else if err == nil {
			page, err = s.page(ctx, wanted, found)
		}
		if !yield(page, err) || err != nil {
			return false
		} else if len(found) < pageRows {
			return true
		}
		after = found[len(found)-1].Key
	}
}

func (s *Store) page(ctx context.Context, wanted persistence.Query, found []*row) (persistence.Page, error) {
	page := persistence.Page{Examined: len(found)}
	for _, row := range found {
		record, err := row.record()
		if err != nil {
			page.Unreadable = append(page.Unreadable, err)
			continue
		}
		if record, err = s.noteLock(ctx, record); err != nil {
			return persistence.Page{}, err
		} else if wanted.Matches(record, time.Now()) {
			page.Records = append(page.Records, *record)
		}
	}
	return page, nil
}

// DeleteExpired implements [persistence.Purger]. It deletes 1,000 rows a
// transaction, oldest first, and skips those that another has locked.
func (s *Store) DeleteExpired(ctx context.Context) (deleted int, err error) {
	for now := time.Now(); ; {
		counts, err := query(ctx, s, "deleteExpired", scanOne[int], now, deleteRows)
		if err != nil {
			return deleted, err
		}
		if deleted += counts[0]; counts[0] < deleteRows {
			return deleted, nil
		}
	}
}
