package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/engine/retry"
	"github.com/lambdaonce/lambdaonce/internal/format"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// forgottenSince is how far back a forgotten record expires, so that every
// caller's clock agrees that it has.
const forgottenSince = time.Hour

// changer holds the flags of a command that replaces a record.
type changer struct {
	*finder
	where          *location
	force, discard bool
	forgets        bool
	revision       string
	ttl            time.Duration
}

// edit turns a copy of the stored record, with its new owner and revision, into
// the next one. It returns any parts that must be stored first.
type edit func(next *persistence.Record) (parts []persistence.Record, err error)

func newChanger(inv *invocation, keepsRecord, dropsOutcome bool) *changer {
	c := &changer{finder: newFinder(inv), where: newLocation(inv)}
	flags := inv.group("The change")
	flags.BoolVar(&c.force, "force", false, "act over a live lease; its function may still run, but can store nothing")
	if dropsOutcome {
		flags.BoolVar(&c.discard, "discard-outcome", false, "act on a completed record, whose outcome is then gone")
	}
	flags.StringVar(&c.revision, "if-revision", "", "act only if the record still has the `revision` that show printed")
	if keepsRecord {
		flags.DurationVar(&c.ttl, "ttl", 0, "how long the record lasts from now, unless it holds unfinished work (default the function's TTL, if the record shows it)")
	}
	return c
}

func releaseCommand(inv *invocation) func() (report, error) {
	c := newChanger(inv, true, false)
	return func() (report, error) { return c.change(c.release) }
}

// release keeps the attempt count, the fingerprint and any saved state, which
// never expires.
func (c *changer) release(next *persistence.Record) (_ []persistence.Record, err error) {
	if !next.Released {
		next.Attempt = max(next.Attempt, 1)
	}
	if isUnfinished(next) {
		next.Expires = time.Time{}
	} else {
		next.Expires, err = c.expiry(next)
	}
	next.Released, next.LeaseEnd = true, time.Now().Truncate(time.Millisecond)
	return nil, err
}

func completeCommand(inv *invocation) func() (report, error) {
	c, given := newChanger(inv, true, true), newGivenOutcome(inv)
	return func() (report, error) {
		outcome, err := given.read()
		if err != nil {
			return nil, err
		}
		return c.change(func(next *persistence.Record) (_ []persistence.Record, err error) {
			if err := given.suits(next, c.rules.Format); err != nil {
				return nil, err
			}
			if next.Expires, err = c.expiry(next); err != nil {
				return nil, err
			}
			next.Status, next.Released, next.LeaseEnd = persistence.Completed, false, time.Time{}
			next.Started = time.Time{}
			return result.Pack(next, outcome, format.Of(c.rules.Format))
		})
	}
}

func forgetCommand(inv *invocation) func() (report, error) {
	c := newChanger(inv, false, true)
	c.forgets = true
	return func() (report, error) { return c.change(forget) }
}

// forget puts an expired record, which unlike a deletion needs no other permission.
func forget(next *persistence.Record) ([]persistence.Record, error) {
	*next = erased(next.Key)
	return nil, nil
}

func erased(key string) persistence.Record {
	past := time.Now().Add(-forgottenSince).Truncate(time.Second)
	return persistence.Record{
		Key: key, Owner: rand.Text(), Revision: rand.Text(),
		Status: persistence.InProgress, Released: true, LeaseEnd: past, Expires: past,
	}
}

func eraseParts(ctx context.Context, store persistence.Store, record *persistence.Record) error {
	for _, key := range result.PartKeys(record) {
		part, err := store.Get(ctx, key)
		if part != nil {
			err = put(ctx, store, erased(key), part)
		}
		if err != nil {
			return exitFailed.fromLibrary(fmt.Errorf("part %s is not erased: %w", key, err))
		}
	}
	return nil
}

// expiry never shortens a record's life unless asked to. An unfinished record
// expires one TTL after its lease, and so shows its function's TTL.
func (c *changer) expiry(stored *persistence.Record) (time.Time, error) {
	now := time.Now()
	switch {
	case c.given("ttl") != "" && c.ttl < time.Second:
		return now, exitUsage.errorf("--ttl is %v, and must be at least 1s", c.ttl)
	case c.ttl > 0:
		return result.Expiry(now, c.ttl), nil
	case stored.Expires.IsZero():
		return now, exitUsage.errorf("the record has no expiry, so it does not show the function's TTL: give that, as in --ttl 24h")
	case stored.LeaseEnd.IsZero(), stored.LeaseEnd.After(now):
		return stored.Expires, nil
	}
	return result.Expiry(now, stored.Expires.Sub(stored.LeaseEnd)), nil
}

// change replaces the record by compare-and-swap. The new owner fences the last
// attempt, which would otherwise take the record for a write of its own.
func (c *changer) change(apply edit) (changed report, _ error) {
	t, err := c.findOne()
	if err != nil {
		return nil, err
	}
	err = c.where.use(c.rules.Format, func(ctx context.Context, store persistence.Store) error {
		seen, err := store.Get(ctx, t.Key)
		if err != nil {
			return exitFailed.fromLibrary(err)
		}
		if err := c.permit(t.Key, seen); err != nil {
			return err
		}
		next := *seen
		next.Owner, next.Revision = rand.Text(), rand.Text()
		parts, err := apply(&next)
		if err != nil {
			return err
		}
		if err := putParts(ctx, store, parts); err != nil {
			return exitFailed.fromLibrary(fmt.Errorf("the record is unchanged, since a part of the result was not stored: %w", err))
		}
		// While the record lists its parts, a forget that failed can be repeated.
		if c.forgets {
			if err := eraseParts(ctx, store, seen); err != nil {
				return err
			}
		}
		err = put(ctx, store, next, seen)
		if refused, ok := errors.AsType[*persistence.RefusedError](err); ok {
			return exitRefused.errorf("another writer changed %s meanwhile, and it is now %s: look at it again", t.Key, stateOf(refused.Stored))
		} else if err != nil && !errors.Is(err, persistence.ErrRejected) {
			return exitFailed.fromLibrary(fmt.Errorf("the change may or may not be stored, which show will tell: %w", err))
		} else if err == nil {
			if changed = describe(t, &next); !c.forgets {
				return eraseParts(ctx, store, seen)
			}
		}
		return exitFailed.fromLibrary(err)
	})
	return changed, err
}

func (c *changer) permit(key string, seen *persistence.Record) error {
	switch state := stateOf(seen); {
	case state == expired && c.forgets && len(seen.Data) > 0: // DynamoDB keeps it for days.
	case !state.exists():
		return notFound(key)
	case c.given("if-revision") != "" && seen.Revision != c.revision:
		return exitRefused.errorf("%s no longer has that revision, and is now %s: look at it again", key, state)
	case seen.Revision == "" && c.rules.Format == persistence.Native:
		return exitRefused.errorf("Powertools wrote %s with another hash function than MD5, so its format is unknown", key)
	case state == running && !c.force:
		return exitRefused.errorf("attempt %d is running, and its lease ends %s: wait, or add --force", seen.Attempt, fromNow(seen.LeaseEnd))
	case state == completed && !c.discard:
		return exitRefused.errorf("%s is completed: only complete and forget change it, with --discard-outcome", key)
	}
	return nil
}

func putParts(ctx context.Context, store persistence.Store, parts []persistence.Record) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(result.PartsAtOnce)
	for _, part := range parts {
		group.Go(func() error { return put(ctx, store, part, nil) })
	}
	return group.Wait()
}

// put allows for a request that was repeated after its reply was lost.
func put(ctx context.Context, store persistence.Store, record persistence.Record, seen *persistence.Record) error {
	_, err := retry.New(store, 3*time.Second).Do(ctx, retry.Start, record.Key, func(ctx context.Context) (*persistence.Record, error) {
		return nil, store.Put(ctx, record, persistence.Condition{Seen: seen, Now: time.Now()})
	})
	if refused, ok := errors.AsType[*persistence.RefusedError](err); ok &&
		refused.Stored != nil && refused.Stored.Owner == record.Owner && refused.Stored.Revision == record.Revision {
		return nil
	}
	return err
}
