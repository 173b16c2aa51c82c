package storetest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/lambdaonce/lambdaonce/persistence"
)

type rule struct {
	name  string
	check func(*trial)
}

func rules() []rule {
	return []rule{
		{"an absent key has no record", absentKey},
		{"every field comes back", everyField},
		{"a write replaces the whole record", wholeRecord},
		{"the largest data comes back", largestData},
		{"similar keys stay apart", similarKeys},
		{"a claim is refused until the expiry", claimAtExpiry},
		{"a record without expiry stays", neverExpires},
		{"a replacement needs the record that was seen", compareAndSwap},
		{"a stale takeover cannot overwrite a result", staleTakeover},
		{"data is not shared with callers", noAliasing},
		{"one concurrent writer wins", oneWinner},
		{"an ended context is an error", endedContext},
	}
}

func absentKey(t *trial) {
	record := t.running()
	t.holds(record.Key, nil)
	t.refuse(revised(record), t.still(record), nil)
}

func fullRecord(t *trial) persistence.Record {
	record := t.running()
	record.Fingerprint, record.Nonce, record.Encoding = "finger+print/=", "nonce", "some encoding"
	record.Started = t.now.Add(-time.Hour)
	record.Attempt, record.Released, record.Data = 70000, true, []byte("\x00\xff saved \r\n")
	return record
}

func everyField(t *trial) {
	record := fullRecord(t)
	t.put(record, t.absent())
	t.refuse(revised(record), t.absent(), &record)

	done := completed(record, "\x00\xfe outcome")
	done.Released = false
	t.put(done, t.still(record))
	t.refuse(revised(record), t.absent(), &done)

	for _, result := range []string{"", "null", "0", "false", `""`, `{"a":[1,"é"]}`} {
		t.put(completed(t.running(), result), t.absent())
	}
}

func wholeRecord(t *trial) {
	full := fullRecord(t)
	t.put(full, t.absent())
	bare := revised(persistence.Record{Key: full.Key, Status: persistence.InProgress, Expires: full.Expires})
	t.put(bare, t.still(full))
	t.put(revised(full), t.still(bare))
}

func largestData(t *trial) {
	record := fullRecord(t)
	record.Data = make([]byte, persistence.MaxData)
	for i := range record.Data {
		record.Data[i] = byte(i ^ i>>8)
	}
	t.put(record, t.absent())
	done := completed(record, string(record.Data))
	t.put(done, t.still(record))
	t.refuse(revised(record), t.absent(), &done)
}

func similarKeys(t *trial) {
	prefix, long := t.running().Key, strings.Repeat("k", 900)
	for _, suffix := range []string{"", "a", "A", "a ", "a#b", "a:b", "{a}", "*", "%s", `"'\`, "\n", "\u00e9", "e\u0301", "🔑", long + "1", long + "2"} {
		record := t.running()
		record.Key = prefix + suffix
		t.put(record, t.absent())
	}
}

func claimAtExpiry(t *trial) {
	first := t.running()
	for _, old := range []persistence.Record{first, completed(t.running(), "1")} {
		t.put(old, t.absent())
		next := t.running()
		next.Key, next.Expires = old.Key, old.Expires.Add(time.Hour)
		t.refuse(next, persistence.Condition{Now: first.LeaseEnd.Add(time.Second)}, &old)
		t.refuse(next, persistence.Condition{Now: old.Expires.Add(-time.Millisecond)}, &old)
		t.put(next, persistence.Condition{Now: old.Expires})
	}

	// An expired record may or may not be kept, and counts as absent either way.
	past := t.running()
	past.Expires = t.now.Add(-time.Second)
	t.NoError(t.store.Put(t.ctx, past, t.absent()))
	past.Expires = first.Expires
	t.put(revised(past), t.absent())
}

func neverExpires(t *trial) {
	record := t.running()
	t.put(record, t.absent())
	held := revised(record)
	held.Expires = time.Time{}
	t.put(held, t.still(record))
	t.refuse(revised(record), persistence.Condition{Now: t.now.AddDate(100, 0, 0)}, &held)
	t.put(revised(record), t.still(held))
}

func compareAndSwap(t *trial) {
	record := t.running()
	t.put(record, t.absent())
	for _, change := range []func(*persistence.Record){
		func(r *persistence.Record) { r.Revision += "x" },
		func(r *persistence.Record) { r.Revision = "" },
		func(r *persistence.Record) { r.Status = persistence.Completed },
		func(r *persistence.Record) { r.LeaseEnd = r.LeaseEnd.Add(time.Millisecond) },
		func(r *persistence.Record) { r.LeaseEnd = time.Time{} },
		func(r *persistence.Record) { r.Expires = r.Expires.Add(time.Second) },
		func(r *persistence.Record) { r.Expires = time.Time{} },
	} {
		seen := record
		change(&seen)
		t.refuse(revised(record), t.still(seen), &record)
	}

	seen := record
	seen.Owner = "no condition tests the owner"
	done := completed(record, "1")
	t.put(done, t.still(seen))
	t.refuse(done, t.still(record), &done) // a repeat, as after a lost reply

	opaque := completed(done, "\xff")
	t.put(opaque, t.still(done))
	t.put(revised(record), t.still(opaque))
}

func staleTakeover(t *trial) {
	lapsed := t.running()
	lapsed.LeaseEnd = t.now.Add(-time.Minute)
	t.put(lapsed, t.absent())
	seen := t.holds(lapsed.Key, &lapsed)

	done := completed(lapsed, `"first"`)
	t.put(done, t.still(lapsed))

	takeover := t.running()
	takeover.Key, takeover.Attempt = lapsed.Key, 2
	t.refuse(takeover, t.still(*seen), &done)
}

func noAliasing(t *trial) {
	record := completed(t.running(), `"result"`)
	t.put(record, t.absent())
	want := record
	want.Data = []byte(`"result"`)

	clear(record.Data)
	clear(t.holds(want.Key, &want).Data)
	clear(t.refuse(revised(want), t.absent(), &want).Data)
	t.holds(want.Key, &want)
}

func oneWinner(t *trial) {
	record := t.running()
	when := t.absent()
	for range 3 {
		winner, _ := race(t, record, func(next persistence.Record) error { return t.store.Put(t.ctx, next, when) })
		when = t.still(winner)
	}
}

func race(t *trial, record persistence.Record, write func(persistence.Record) error) (winner persistence.Record, tried []persistence.Record) {
	const writers = 12
	var (
		records [writers]persistence.Record
		errs    [writers]error
		all     sync.WaitGroup
	)
	start := make(chan struct{})
	for i := range writers {
		records[i] = revised(record)
		all.Go(func() {
			<-start
			errs[i] = write(records[i])
		})
	}
	close(start)
	all.Wait()

	var winners []persistence.Record
	for i, err := range errs {
		if err == nil {
			winners = append(winners, records[i])
		}
	}
	t.Len(winners, 1, "writers that succeeded")
	for _, err := range errs {
		if refused, ok := errors.AsType[*persistence.RefusedError](err); ok {
			t.same(&winners[0], refused.Stored, "a loser's RefusedError.Stored")
		} else {
			t.NoError(err)
		}
	}
	return *t.holds(record.Key, &winners[0]), records[:]
}

func endedContext(t *trial) {
	ctx, cancel := context.WithCancel(t.ctx)
	cancel()
	record := t.running()
	_, err := t.store.Get(ctx, record.Key)
	t.ErrorIs(err, context.Canceled, "Get")
	t.ErrorIs(t.store.Put(ctx, record, t.absent()), context.Canceled, "Put")
}
