package simulation

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// link is one caller's way to the store. Virtual time has a single clock, so the
// link stands in for the caller's own: it shifts every time that passes through.
type link struct {
	*world
	ahead time.Duration
}

func shifted(record *persistence.Record, by time.Duration) *persistence.Record {
	if record == nil {
		return nil
	}
	moved := *record
	for _, t := range []*time.Time{&moved.LeaseEnd, &moved.Expires} {
		if !t.IsZero() {
			*t = t.Add(by)
		}
	}
	return &moved
}

// address is a stored key in the simulation's terms.
type address struct {
	key int
	// part is 0 for the key's own record.
	part int
}

func (a address) String() string {
	if a.part > 0 {
		return fmt.Sprintf("part %d of key%d", a.part, a.key)
	}
	return fmt.Sprint("key", a.key)
}

func addressOf(stored string) address {
	for key, own := range storedKeys() {
		if stored == own {
			return address{key: key}
		} else if strings.HasPrefix(stored, own) {
			index, _ := strconv.Atoi(stored[strings.LastIndex(stored, "#")+1:])
			return address{key, index + 1}
		}
	}
	panic("a request for the unknown key " + stored)
}

func (l link) Get(ctx context.Context, key string) (*persistence.Record, error) {
	got := invocationOf(ctx).send(ctx, addressOf(key), func(dice) reply {
		return reply{record: shifted(l.stored(key), -l.ahead)}
	})
	return got.record, got.err
}

func (l link) Put(ctx context.Context, record persistence.Record, when persistence.Condition) error {
	return l.Commit(ctx, record, when, nil)
}

func (link) CheckWrites(string, []persistence.Write) error { return nil }

func (l link) Commit(ctx context.Context, record persistence.Record, when persistence.Condition, writes []persistence.Write) error {
	by, to := invocationOf(ctx), addressOf(record.Key)
	record = *shifted(&record, l.ahead)
	when = persistence.Condition{Seen: shifted(when.Seen, l.ahead), Now: when.Now.Add(l.ahead)}

	return by.send(ctx, to, func(d dice) reply {
		if stored := l.stored(record.Key); !when.Holds(stored) {
			l.note("store: writes refused", "store: refuses a write of %v to %v", by, to)
			return reply{err: &persistence.RefusedError{Stored: shifted(stored, -l.ahead)}}
		}
		if len(writes) > 0 && !by.calm && d.chance(0.1) {
			l.note("store: transactions cancelled", "store: an attached write of %v to %v fails its condition", by, to)
			return reply{err: &persistence.WriteError{Target: "Put on ledger", Reason: "ConditionalCheckFailed", Err: errors.New("cancelled")}}
		}
		l.table[record.Key] = record
		if to.part > 0 {
			l.note("store: parts written", "store: %v writes %v", by, to)
		} else {
			l.logWrite(to.key, &write{Record: record, by: by}, when.Seen == nil, writes)
		}
		return reply{}
	}).err
}

// stored deletes an expired record late, as DynamoDB does: later than any request
// can arrive that was sent while it stood.
func (w *world) stored(key string) *persistence.Record {
	record, ok := w.table[key]
	if !ok || record.Expired(time.Now().Add(-w.longestSpan()-time.Second)) {
		return nil
	}
	return &record
}

func (w *world) logWrite(key int, next *write, fresh bool, writes []persistence.Write) {
	h, topic := w.keys[key], "store: first claims"
	next.at, next.replaced = time.Now(), never
	for _, attached := range writes {
		next.entries = append(next.entries, attached.(entry))
	}
	if last := h.current(); last != nil {
		last.replaced, next.life = next.at, last.life
		switch {
		case fresh:
			next.life++
			topic = "store: claims after expiry"
		case len(writes) > 0:
			topic = "store: transactions"
		case next.Owner != last.Owner:
			topic = "store: takeovers"
		case next.Status == persistence.InProgress && next.LeaseEnd.After(last.LeaseEnd):
			topic = "store: renewals"
		default:
			topic = "store: other writes"
		}
	}
	h.writes = append(h.writes, next)
	w.note(topic, "store: %v writes key%d: %s, attempt %d, released %t, lease %v, expiry %v, encoding %q, %d attached",
		next.by, key, next.Status, next.Attempt, next.Released, w.offset(next.LeaseEnd), w.offset(next.Expires), next.Encoding, len(writes))
}

// offset is a time as the trace shows it.
func (w *world) offset(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return t.Sub(w.start)
}
