package port

import "github.com/lambdaonce/lambdaonce/internal/engine/result"

// Package idempotency sets these, since it alone knows its Final errors.
var (
	// StoredFailure returns an error as it would be stored, or nil unless it is Final.
	StoredFailure func(error) *result.Failure
	// ReplayedFailure returns the error that a replay of the failure gets.
	ReplayedFailure func(result.Failure) error
)
