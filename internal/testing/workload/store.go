package workload

import (
	"context"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// Forgetful is a store that accepts every write and keeps none, so that each
// call is a first call.
type Forgetful struct{}

// Get finds nothing.
func (Forgetful) Get(context.Context, string) (*persistence.Record, error) { return nil, nil }

// Put succeeds.
func (Forgetful) Put(context.Context, persistence.Record, persistence.Condition) error { return nil }
