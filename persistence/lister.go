package persistence

import (
	"context"
	"iter"
	"strings"
	"time"
)

// Lister is a Store that can find its in-progress records, for a sweeper or an
// operator.
type Lister interface {
	Store

	// List yields the records that match the query, in any order, and ends at its
	// first error. A record that changes meanwhile may be stale, repeated or left
	// out. A caller may stop early, so a store that is slow to list starts
	// somewhere else each time.
	List(ctx context.Context, query Query) iter.Seq2[Page, error]
}

// Query selects among the in-progress records that have not expired. The zero
// value selects them all: running, released and abandoned.
type Query struct {
	// Name, when set, keeps only the records with this [Record.Name].
	Name string
	// Unfinished keeps only the records that have a [Record.Started].
	Unfinished bool
}

// Matches reports whether the query selects the record at the given time.
func (q Query) Matches(record *Record, now time.Time) bool {
	return record != nil && record.Status == InProgress && !record.Expired(now) &&
		(q.Name == "" || record.Name() == q.Name) && (!q.Unfinished || !record.Started.IsZero())
}

// Name returns the Config.Name of the record's function, which is its key up to
// the last "#".
func (r *Record) Name() string { return r.Key[:max(0, strings.LastIndexByte(r.Key, '#'))] }

// Page is a part of a listing.
type Page struct {
	// Records may be empty although more pages follow.
	Records []Record
	// Unreadable has an error for each record that is damaged or of a later
	// format version.
	Unreadable []error
	// Examined counts the records that the store looked at to fill the page.
	Examined int
}
