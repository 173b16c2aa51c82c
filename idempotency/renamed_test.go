package idempotency_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

// callRelease calls a release of a function whose result is of the type of out.
func callRelease[Out any](t *testing.T, store persistence.Store, out Out) (Out, error) {
	charge := func(context.Context, string) (Out, error) { return out, nil }
	return idempotency.MustWrap(charge, idempotency.Config{Name: "charge", Store: store}).Call(t.Context(), "o-1")
}

func TestAResultWhoseFieldWasRenamedIsLostNotZero(t *testing.T) {
	type (
		first   struct{ Amount, Fee int }
		renamed struct{ AmountMinor, Fee int }
		added   struct{ Amount, Fee, Tip int }
		removed struct{ Amount int }
		tagged  struct {
			AmountMinor int `json:"Amount"`
			Fee         int
		}
	)
	store := memstore.New()
	_, err := callRelease(t, store, first{500, 7})
	require.NoError(t, err)

	_, err = callRelease(t, store, renamed{1, 1})
	require.ErrorIs(t, err, idempotency.ErrResultLost)
	assert.ErrorContains(t, err, `"Amount"`)
	assert.ErrorContains(t, err, `"AmountMinor"`)

	more, err := callRelease(t, store, added{1, 1, 1})
	require.NoError(t, err)
	assert.Equal(t, added{500, 7, 0}, more)

	fewer, err := callRelease(t, store, removed{1})
	require.NoError(t, err)
	assert.Equal(t, removed{500}, fewer)

	mended, err := callRelease(t, store, tagged{1, 1})
	require.NoError(t, err)
	assert.Equal(t, tagged{500, 7}, mended)
}
