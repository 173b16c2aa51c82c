package storetest

import (
	"context"
	"errors"
	"testing"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// Ledger is a table of your own, for the rules of transactions to write to.
type Ledger struct {
	// Insert returns a write that adds a row, and fails if the row exists.
	Insert func(id string) persistence.Write
	// Has reports whether the row exists.
	Has func(ctx context.Context, id string) (bool, error)
}

// RunTransactions checks a [persistence.Transactor], one subtest a rule.
func RunTransactions(t *testing.T, store persistence.Store, ledger Ledger) {
	t.Helper()
	run(t, store, ledger.rules())
}

func (l Ledger) rules() []rule {
	return []rule{
		{"writes commit with the record", l.commitsTogether},
		{"a refused record commits no write", l.refusedRecord},
		{"a failed write commits nothing", l.failedWrite},
		{"one concurrent transaction wins", l.oneWinner},
		{"a write of another type is refused", foreignWrite},
	}
}

func (l Ledger) commit(t *trial, record persistence.Record, when persistence.Condition, ids ...string) error {
	var writes []persistence.Write
	for _, id := range ids {
		writes = append(writes, l.Insert(record.Key+"/"+id))
	}
	if err := as[persistence.Transactor](t).CheckWrites(record.Key, writes); err != nil {
		return err
	}
	return as[persistence.Transactor](t).Commit(t.ctx, record, when, writes)
}

func (l Ledger) has(t *trial, record persistence.Record, id string) bool {
	found, err := l.Has(t.ctx, record.Key+"/"+id)
	t.NoError(err)
	return found
}

func (l Ledger) commitsTogether(t *trial) {
	record := fullRecord(t)
	t.NoError(l.commit(t, record, t.absent()), "no writes")
	done := completed(record, "1")
	t.NoError(l.commit(t, done, t.still(record), "a", "b"))
	t.holds(done.Key, &done)
	t.True(l.has(t, done, "a") && l.has(t, done, "b"), "both rows exist")

	// After a lost reply, the caller must be able to tell that it has committed.
	if err := l.commit(t, done, t.still(record), "a", "b"); err != nil {
		t.same(&done, t.refusal(err), "the refusal of a repeat")
	}
}

func (l Ledger) refusedRecord(t *trial) {
	record := t.running()
	t.NoError(l.commit(t, record, t.absent(), "taken"))
	for _, ids := range [][]string{{"new"}, {"taken", "new"}} {
		err := l.commit(t, completed(record, "1"), t.still(revised(record)), ids...)
		t.same(&record, t.refusal(err), "RefusedError.Stored")
		t.False(l.has(t, record, "new"), "the row exists")
	}
}

func (l Ledger) failedWrite(t *trial) {
	record := t.running()
	t.NoError(l.commit(t, record, t.absent(), "taken"))
	err := l.commit(t, completed(record, "1"), t.still(record), "before", "taken", "after")
	failed, ok := errors.AsType[*persistence.WriteError](err)
	t.True(ok, "Commit must return a *WriteError, not %v", err)
	t.Equal(1, failed.Index, "WriteError.Index")
	t.holds(record.Key, &record)
	t.False(l.has(t, record, "before") || l.has(t, record, "after"), "a row exists")
}

func (l Ledger) oneWinner(t *trial) {
	record := t.running()
	t.put(record, t.absent())
	winner, all := race(t, record, func(next persistence.Record) error { return l.commit(t, next, t.still(record), next.Revision) })
	for _, tried := range all {
		t.Equal(tried.Revision == winner.Revision, l.has(t, record, tried.Revision), "only the winner's row exists")
	}
}

func foreignWrite(t *trial) {
	type foreign struct{}
	record, writes := t.running(), []persistence.Write{foreign{}}
	t.Error(as[persistence.Transactor](t).CheckWrites(record.Key, writes), "CheckWrites")
	t.Error(as[persistence.Transactor](t).Commit(t.ctx, record, t.absent(), writes), "Commit")
	t.holds(record.Key, nil)
}
