package storetest

import (
	"context"
	"errors"
	"iter"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

type (
	record    = persistence.Record
	condition = persistence.Condition
)

// flawed is a sound store whose Put goes through a flaw.
type flawed struct {
	persistence.Store
	flaw flaw
}

type flaw func(ctx context.Context, sound persistence.Store, r record, when condition) error

func (f flawed) Put(ctx context.Context, r record, when condition) error {
	return f.flaw(ctx, f.Store, r, when)
}

func editing(edit func(*record, *condition)) flaw {
	return func(ctx context.Context, sound persistence.Store, r record, when condition) error {
		edit(&r, &when)
		return sound.Put(ctx, r, when)
	}
}

// lenient lets a write through when the function says so of a stored record.
func lenient(allow func(stored *record, when condition) bool) flaw {
	return func(ctx context.Context, sound persistence.Store, r record, when condition) error {
		if stored, _ := sound.Get(ctx, r.Key); stored != nil && allow(stored, when) {
			when.Seen = stored
		}
		return sound.Put(ctx, r, when)
	}
}

func overlooking(copyField func(seen, stored *record)) flaw {
	return lenient(func(stored *record, when condition) bool {
		if when.Seen == nil {
			return false
		}
		seen := *when.Seen
		copyField(&seen, stored)
		return condition{Seen: &seen}.Holds(stored)
	})
}

func checkThenWrite(ctx context.Context, sound persistence.Store, r record, when condition) error {
	if stored, _ := sound.Get(ctx, r.Key); !when.Holds(stored) {
		return &persistence.RefusedError{Stored: stored}
	}
	time.Sleep(time.Millisecond)
	return lenient(func(*record, condition) bool { return true })(ctx, sound, r, when)
}

func silentRefusal(ctx context.Context, sound persistence.Store, r record, when condition) error {
	err := sound.Put(ctx, r, when)
	if refused, ok := errors.AsType[*persistence.RefusedError](err); ok {
		refused.Stored = nil
	}
	return err
}

func deaf(ctx context.Context, sound persistence.Store, r record, when condition) error {
	return sound.Put(context.WithoutCancel(ctx), r, when)
}

// aliasing hands out the slice that it was given.
type aliasing struct {
	persistence.Store
	data sync.Map
}

func (a *aliasing) Put(ctx context.Context, r record, when condition) error {
	err := a.Store.Put(ctx, r, when)
	if err == nil {
		a.data.Store(r.Key, r.Data)
	}
	return err
}

func (a *aliasing) Get(ctx context.Context, key string) (*record, error) {
	r, err := a.Store.Get(ctx, key)
	if data, ok := a.data.Load(key); ok && r != nil {
		r.Data = data.([]byte)
	}
	return r, err
}

type quietT struct{ failed bool }

func (v *quietT) Errorf(string, ...any) { v.failed = true }
func (v *quietT) FailNow()              { runtime.Goexit() }

func fails(t *testing.T, store persistence.Store, check func(*trial)) bool {
	var v quietT
	synctest.Test(t, func(t *testing.T) {
		var done sync.WaitGroup
		done.Go(func() { check(newTrial(t.Context(), &v, store)) })
		done.Wait()
	})
	return v.failed
}

func TestRulesCatchFlawedStores(t *testing.T) {
	for name, test := range map[string]struct {
		check func(*trial)
		flaw  flaw
	}{
		"drops the nonce":      {everyField, editing(func(r *record, _ *condition) { r.Nonce = "" })},
		"drops the start":      {everyField, editing(func(r *record, _ *condition) { r.Started = time.Time{} })},
		"rounds the lease":     {everyField, editing(func(r *record, _ *condition) { r.LeaseEnd = r.LeaseEnd.Truncate(time.Second) })},
		"counts from one":      {wholeRecord, editing(func(r *record, _ *condition) { r.Attempt = max(1, r.Attempt) })},
		"cuts data":            {largestData, editing(func(r *record, _ *condition) { r.Data = r.Data[:min(len(r.Data), persistence.MaxData-1)] })},
		"trims keys":           {similarKeys, editing(func(r *record, _ *condition) { r.Key = strings.TrimSpace(r.Key) })},
		"expires late":         {claimAtExpiry, editing(func(_ *record, c *condition) { c.Now = c.Now.Add(-time.Millisecond) })},
		"expires early":        {claimAtExpiry, editing(func(_ *record, c *condition) { c.Now = c.Now.Add(time.Millisecond) })},
		"replaces nothing":     {absentKey, editing(func(_ *record, c *condition) { c.Seen = nil })},
		"reads never as past":  {neverExpires, lenient(func(r *record, _ condition) bool { return r.Expires.IsZero() })},
		"takes over blindly":   {staleTakeover, lenient(func(_ *record, c condition) bool { return c.Seen != nil })},
		"overlooks a revision": {compareAndSwap, overlooking(func(seen, r *record) { seen.Revision = r.Revision })},
		"overlooks a status":   {compareAndSwap, overlooking(func(seen, r *record) { seen.Status = r.Status })},
		"overlooks a lease":    {compareAndSwap, overlooking(func(seen, r *record) { seen.LeaseEnd = r.LeaseEnd })},
		"overlooks an expiry":  {compareAndSwap, overlooking(func(seen, r *record) { seen.Expires = r.Expires })},
		"is not atomic":        {oneWinner, checkThenWrite},
		"refuses in silence":   {everyField, silentRefusal},
		"ignores its context":  {endedContext, deaf},
	} {
		t.Run(name, func(t *testing.T) {
			assert.False(t, fails(t, memstore.New(), test.check), "without the flaw")
			assert.True(t, fails(t, flawed{memstore.New(), test.flaw}, test.check))
		})
	}
	t.Run("shares data", func(t *testing.T) {
		assert.True(t, fails(t, &aliasing{Store: memstore.New()}, noAliasing))
	})
}

// careless lists by another query than it was given, and under no context.
type careless struct {
	*memstore.Store
	edit func(*persistence.Query)
}

func (c careless) List(ctx context.Context, query persistence.Query) iter.Seq2[persistence.Page, error] {
	c.edit(&query)
	return c.Store.List(context.WithoutCancel(ctx), query)
}

func TestRulesCatchFlawedListings(t *testing.T) {
	for name, test := range map[string]struct {
		check func(*trial)
		edit  func(*persistence.Query)
	}{
		"overlooks the name":     {listsMatches, func(q *persistence.Query) { q.Name = "" }},
		"lists what never began": {listsMatches, func(q *persistence.Query) { q.Unfinished = false }},
		"lists only its index":   {listsMatches, func(q *persistence.Query) { q.Unfinished = true }},
		"finds nothing":          {listsUntilCompleted, func(q *persistence.Query) { q.Name = "other" }},
		"ignores its context":    {listingStops, func(*persistence.Query) {}},
	} {
		assert.False(t, fails(t, memstore.New(), test.check), name)
		assert.True(t, fails(t, careless{memstore.New(), test.edit}, test.check), name)
	}
}

// books is a Transactor whose writes are the IDs of rows.
type books struct {
	persistence.Store
	flaw string
	mu   sync.Mutex
	rows map[string]bool
}

func (b *books) CheckWrites(_ string, writes []persistence.Write) error {
	for _, write := range writes {
		if _, ok := write.(string); !ok && b.flaw != "takes any write" {
			return errors.New("not a string")
		}
	}
	return nil
}

func (b *books) Commit(ctx context.Context, r record, when condition, writes []persistence.Write) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.CheckWrites(r.Key, writes); err != nil {
		return err
	}
	stored, _ := b.Get(ctx, r.Key)
	for i, write := range writes {
		if b.rows[write.(string)] && (when.Holds(stored) || b.flaw == "blames a write first") {
			return &persistence.WriteError{Index: i}
		}
		if b.flaw == "writes at once" {
			b.rows[write.(string)] = true
		}
	}
	err := b.Put(ctx, r, when)
	for _, write := range writes {
		if err == nil && b.flaw != "drops writes" {
			b.rows[write.(string)] = true
		}
	}
	return err
}

func TestRulesCatchFlawedTransactions(t *testing.T) {
	for flaw, want := range map[string]int{"": 0, "takes any write": 1, "blames a write first": 2, "writes at once": 3, "drops writes": 3} {
		b, failures := &books{Store: memstore.New(), flaw: flaw, rows: map[string]bool{}}, 0
		ledger := Ledger{
			Insert: func(id string) persistence.Write { return id },
			Has:    func(_ context.Context, id string) (bool, error) { return b.rows[id], nil },
		}
		for _, rule := range ledger.rules() {
			if fails(t, b, rule.check) {
				failures++
			}
		}
		assert.Equal(t, want, failures, "rules that catch %q", flaw)
	}
}
