package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
	"github.com/lambdaonce/lambdaonce/persistence"
)

const tableName = "idempotency"

// link is one caller's way to the real dynamostore. Virtual time has a single
// clock, so the link stands in for the caller's own: it shifts every time that
// passes through.
type link struct {
	*world
	ahead time.Duration
}

func shifted(record *persistence.Record, by time.Duration) *persistence.Record {
	if record == nil || journal.Parent(record) != "" { // A page's times only identify it.
		return record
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
	// part is 0 for the key's own record. Pages of saved work count from firstPage.
	part int
}

const firstPage = 100

var wholeTable = address{key: -1}

func (a address) String() string {
	switch {
	case a == wholeTable:
		return "the table"
	case a.part >= firstPage:
		return fmt.Sprintf("page %d of key%d", a.part, a.key)
	case a.part > 0:
		return fmt.Sprintf("part %d of key%d", a.part, a.key)
	}
	return fmt.Sprint("key", a.key)
}

func keyOf(stored string) int {
	return slices.IndexFunc(storedKeys(), func(own string) bool { return strings.HasPrefix(stored, own) })
}

// addressOf reads KEY, KEY#OWNER#N or KEY.RUN.N.
func (w *world) addressOf(stored string) address {
	key := keyOf(stored)
	rest := stored[len(storedKeys()[key]):]
	if rest == "" {
		return address{key: key}
	}
	id, number, _ := strings.Cut(rest[1:], rest[:1])
	part := 1 + must(strconv.Atoi(number))
	if rest[0] == '.' {
		w.locked(func() {
			if !slices.Contains(w.pageRuns, id) {
				w.pageRuns = append(w.pageRuns, id)
			}
			part += firstPage * (1 + slices.Index(w.pageRuns, id))
		})
	}
	return address{key, part}
}

func (l link) Get(ctx context.Context, key string) (*persistence.Record, error) {
	record, err := l.store.Get(ctx, key)
	return shifted(record, -l.ahead), err
}

func (l link) Put(ctx context.Context, record persistence.Record, when persistence.Condition) error {
	return l.Commit(ctx, record, when, nil)
}

func (link) CheckWrites(string, []persistence.Write) error { return nil }

// outbound keeps an expiry in whole seconds, as the caller's own clock would have.
func (l link) outbound(record *persistence.Record) *persistence.Record {
	if record = shifted(record, l.ahead); record != nil && !record.Expires.IsZero() {
		record.Expires = record.Expires.Add(time.Second - 1).Truncate(time.Second)
	}
	return record
}

type sendKey struct{}

func sendOf(ctx context.Context) *send { return ctx.Value(sendKey{}).(*send) }

func (l link) Commit(ctx context.Context, record persistence.Record, when persistence.Condition, writes []persistence.Write) error {
	s := &send{
		by: invocationOf(ctx), to: l.addressOf(record.Key), record: *l.outbound(&record),
		when: persistence.Condition{Seen: l.outbound(when.Seen), Now: when.Now.Add(l.ahead)},
	}
	var actions []persistence.Write
	l.locked(func() {
		h := l.keys[s.to.key]
		s.name, h.sends = fmt.Sprint(s.to.key, " ", len(h.sends)), append(h.sends, s)
		for i, attached := range writes {
			// All keys write to the same accounts, so their transactions conflict.
			actions = append(actions, types.TransactWriteItem{Put: &types.Put{TableName: new("ledger"), Item: item{
				"id":    &types.AttributeValueMemberS{Value: fmt.Sprint("account ", i)},
				"entry": &types.AttributeValueMemberN{Value: strconv.Itoa(len(l.entries))},
			}}})
			l.entries = append(l.entries, attached.(entry))
		}
	})
	s.err = l.store.Commit(context.WithValue(ctx, sendKey{}, s), s.record, s.when, actions)
	if refused, ok := errors.AsType[*persistence.RefusedError](s.err); ok {
		return &persistence.RefusedError{Stored: shifted(refused.Stored, -l.ahead)}
	}
	return s.err
}

func (w *world) logWrite(key int, next *write, fresh bool) {
	h, topic := w.keys[key], "store: first claims"
	next.at, next.replaced = time.Now(), never
	if h.style.hasSteps() {
		w.readSteps(next)
	}
	if last := h.current(); last != nil {
		last.replaced, next.life = next.at, last.life
		switch {
		case fresh:
			next.life++
			topic = "store: claims after expiry"
		case len(next.entries) > 0:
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
	w.note(topic, "store: %v writes key%d: %s, attempt %d, released %t, lease %v, expiry %v, encoding %q, %d attached, steps %v",
		next.by, key, next.Status, next.Attempt, next.Released, w.offset(next.LeaseEnd), w.offset(next.Expires), next.Encoding, len(next.entries), next.steps)
}

// offset is a time as the trace shows it.
func (w *world) offset(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return t.Sub(w.start)
}
