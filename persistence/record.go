package persistence

import "time"

// MaxData is the largest Record.Data that a store is asked to keep. It leaves
// room for the other fields in a 400 KB DynamoDB item, even on an emulator that
// counts the data as base64.
const MaxData = 288 << 10

// Status says whether a key has its outcome yet.
type Status string

// The statuses, spelled as they are stored.
const (
	InProgress Status = "INPROGRESS"
	Completed  Status = "COMPLETED"
)

// Record is all that is stored for one key. A store gives every field back as
// it was put.
type Record struct {
	// Key identifies the record.
	Key string
	// Status is InProgress until the outcome is stored.
	Status Status
	// Expires is when the record starts to count as absent, in whole seconds.
	// The zero time means never.
	Expires time.Time
	// LeaseEnd is when the running attempt loses its hold on the key, in whole
	// milliseconds. It is the zero time in a completed record.
	LeaseEnd time.Time
	// Started is when the key's unfinished work began, in whole seconds. Only an
	// in-progress record with saved input, steps or phases has it, and keeps it
	// unchanged until it is completed.
	Started time.Time
	// Fingerprint is a digest of what must stay the same when the key is used
	// again. It may be empty.
	Fingerprint string
	// Attempt counts the attempts that may have started the function.
	Attempt int
	// Released marks an attempt that ended with an ordinary error, as opposed
	// to one that crashed, panicked or timed out.
	Released bool
	// Owner is random for each attempt, so that it can tell its own writes.
	Owner string
	// Revision is new on every write.
	Revision string
	// Nonce, when set, makes the downstream keys of this record differ from
	// those of an expired record with the same key.
	Nonce string
	// Encoding says how to read Data. Empty means that Data is the result itself.
	Encoding string
	// Data is the outcome or, while in progress, what an attempt saved for the
	// next one. Nil and empty are the same.
	Data []byte

	// Locked is not stored. A [Beginner] sets it on reading a record whose attempt
	// has outlasted its lease in an open transaction, and so still runs.
	Locked bool
}

// LatestVersion is the highest format version that this release reads.
const LatestVersion = 2

// Version is the format version that a store writes beside the record. Unfinished
// work has its own, so that a release that could not resume it refuses to read it.
func (r *Record) Version() int {
	if r.Started.IsZero() {
		return 1
	}
	return 2
}

// Expired reports whether the record counts as absent at the given time.
func (r *Record) Expired(now time.Time) bool {
	return !r.Locked && !r.Expires.IsZero() && !now.Before(r.Expires)
}

// Running reports whether an attempt holds a live lease at the given time.
func (r *Record) Running(now time.Time) bool {
	return r.Status == InProgress && !r.Released && (r.Locked || now.Before(r.LeaseEnd))
}

// Abandoned reports whether the last attempt's lease ended, by the given time,
// with neither an outcome nor a release.
func (r *Record) Abandoned(now time.Time) bool {
	return r.Status == InProgress && !r.Released && !r.Running(now)
}
