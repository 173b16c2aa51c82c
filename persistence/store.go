// Package persistence defines what the idempotency protocol needs from a
// database: a compare-and-swap on one [Record].
//
//	err := store.Put(ctx, next, persistence.Condition{Seen: seen, Now: time.Now()})
//
// The subpackages dynamostore, pgstore, redisstore and memstore implement [Store],
// and storetest checks any implementation. A store may have further abilities, such
// as [Transactor] and [Lister], which [As] finds even behind a [Wrapper].
package persistence

import (
	"context"
	"errors"
	"time"
)

// Store keeps records and decides nothing. It is safe for concurrent use,
// returns soon after its context ends, and shares no Record.Data with callers.
//
// A store need not repeat a request. The library does that, and may send a
// write again while the first is still under way.
type Store interface {
	// Get returns the latest record for the key, or nil if there is none. It
	// may return an expired record.
	Get(ctx context.Context, key string) (*Record, error)

	// Put stores the record if the condition holds, in one atomic step, and
	// returns a *RefusedError if it does not. After any other error the write
	// may have been applied, or may still be, unless the error matches
	// ErrRejected or ErrUnavailable.
	Put(ctx context.Context, record Record, when Condition) error
}

// Condition is what must be stored under a key for a write to go ahead.
type Condition struct {
	// Seen is the record to replace. The stored one must still have its
	// revision, status, lease end and expiry. Nil asks for a key that is absent
	// or expired.
	Seen *Record
	// Now is the caller's clock, by which expiry is judged.
	Now time.Time
}

// Holds reports whether the condition is true of the stored record, which is
// nil for an absent key.
func (c Condition) Holds(stored *Record) bool {
	if c.Seen == nil {
		return stored == nil || stored.Expired(c.Now)
	}
	// Powertools completes a record without changing its revision.
	return stored != nil &&
		stored.Revision == c.Seen.Revision &&
		stored.Status == c.Seen.Status &&
		stored.LeaseEnd.Equal(c.Seen.LeaseEnd) &&
		stored.Expires.Equal(c.Seen.Expires)
}

// RefusedError says that a write's condition did not hold.
type RefusedError struct {
	// Stored is the record under the key at or after the refusal, or nil if
	// there is none.
	Stored *Record
}

func (*RefusedError) Error() string { return "the stored record is not the expected one" }

// ErrRejected is matched by a store's error when the request was not applied
// and repeating it would not help: a missing table, denied access, an invalid
// request.
var ErrRejected = errors.New("the store rejected the request")

// ErrUnavailable is matched by a store's error when the request was not applied
// and repeating it may help: throttling, a conflict with another transaction, a
// refused connection.
var ErrUnavailable = errors.New("the store cannot take the request now")

// Pooled is a Store that keeps connections open between requests. They can die
// unnoticed, as they do while Lambda freezes a process.
type Pooled interface {
	Store

	// CloseIdleConnections keeps later requests off the connections that are
	// idle now. It is called when a request has gone unanswered, just before
	// that is sent again. It must not wait for the network.
	CloseIdleConnections()
}

// Validator is a Store that can tell, without a request, that it was set up
// wrongly. Wrapping a function asks it.
type Validator interface {
	Store

	// Validate returns an error that names the bad setting, or nil.
	Validate() error
}

// Finding is something wrong with a table, as a store's CheckTable reports it.
type Finding struct {
	// Check is one word for the problem, such as "keys".
	Check string
	// Severe says that calls fail or may run twice. The other findings cost money,
	// time or space, or rule out a feature.
	Severe bool
	// Message gives the problem and its remedy.
	Message string
}
