package persistence

import "context"

// Purger is a Store that keeps expired records until it is told to delete them.
// A sweep does that on each run.
type Purger interface {
	Store

	// DeleteExpired deletes the records that had expired when it was called, in
	// batches that hold up no other request. It returns how many, also beside an
	// error or when the context ends first.
	DeleteExpired(ctx context.Context) (deleted int, err error)
}
