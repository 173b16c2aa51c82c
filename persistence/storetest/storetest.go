// Package storetest checks that a [persistence.Store] keeps its contract.
//
//	func TestContract(t *testing.T) { storetest.Run(t, mystore.New(db)) }
package storetest

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// Run checks the store, one subtest a rule, and its listing if it is a
// [persistence.Lister]. Its keys are random and start with "storetest#", so the
// store may be shared. Its records expire within a day.
func Run(t *testing.T, store persistence.Store) {
	t.Helper()
	run(t, store, rules())
	if _, err := persistence.As[persistence.Lister](store); err == nil {
		run(t, store, listingRules())
	}
}

func run(t *testing.T, store persistence.Store, rules []rule) {
	t.Helper()
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) { rule.check(newTrial(t.Context(), t, store)) })
	}
}

// trial is one run of one rule.
type trial struct {
	*require.Assertions
	ctx   context.Context
	store persistence.Store
	now   time.Time // in whole seconds
}

func newTrial(ctx context.Context, t require.TestingT, store persistence.Store) *trial {
	return &trial{require.New(t), ctx, store, time.Now().Truncate(time.Second)}
}

// as expects the store to have an ability.
func as[Ability persistence.Store](t *trial) Ability {
	ability, err := persistence.As[Ability](t.store)
	t.NoError(err)
	return ability
}

// running returns a first attempt's record under a new key. A store may drop a
// record as soon as it expires, so rules move Condition.Now forward instead.
func (t *trial) running() persistence.Record {
	return persistence.Record{
		Key:      "storetest#" + rand.Text(),
		Status:   persistence.InProgress,
		Expires:  t.now.Add(time.Hour),
		LeaseEnd: t.now.Add(45*time.Second + 123*time.Millisecond),
		Attempt:  1,
		Owner:    rand.Text(),
		Revision: rand.Text(),
	}
}

func revised(record persistence.Record) persistence.Record {
	record.Revision = rand.Text()
	return record
}

func completed(record persistence.Record, result string) persistence.Record {
	record.Status, record.LeaseEnd, record.Data = persistence.Completed, time.Time{}, []byte(result)
	record.Started = time.Time{}
	return revised(record)
}

func (t *trial) absent() persistence.Condition { return persistence.Condition{Now: t.now} }

func (t *trial) still(seen persistence.Record) persistence.Condition {
	return persistence.Condition{Seen: &seen, Now: t.now}
}

// put expects the write to go ahead, and to be read back.
func (t *trial) put(record persistence.Record, when persistence.Condition) {
	t.NoError(t.store.Put(t.ctx, record, when), "the condition holds")
	t.holds(record.Key, &record)
}

// refuse expects the write to be refused with the stored record, which stays.
func (t *trial) refuse(record persistence.Record, when persistence.Condition, stored *persistence.Record) *persistence.Record {
	got := t.refusal(t.store.Put(t.ctx, record, when))
	t.same(stored, got, "RefusedError.Stored")
	t.holds(record.Key, stored)
	return got
}

func (t *trial) refusal(err error) *persistence.Record {
	refused, ok := errors.AsType[*persistence.RefusedError](err)
	t.True(ok, "the condition does not hold, so the error must be a *RefusedError, not %v", err)
	return refused.Stored
}

func (t *trial) holds(key string, want *persistence.Record) *persistence.Record {
	got, err := t.store.Get(t.ctx, key)
	t.NoError(err)
	t.same(want, got, "the record from Get")
	return got
}

func (t *trial) same(want, got *persistence.Record, what string) {
	t.Equal(normalized(want), normalized(got), what)
}

// normalized removes the differences that do not count.
func normalized(record *persistence.Record) *persistence.Record {
	if record == nil {
		return nil
	}
	r := *record
	r.Expires, r.LeaseEnd, r.Started = r.Expires.UTC(), r.LeaseEnd.UTC(), r.Started.UTC()
	if len(r.Data) == 0 {
		r.Data = nil
	}
	return &r
}
