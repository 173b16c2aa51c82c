package idempotency_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

type misconfiguredStore struct{ persistence.Store }

func (misconfiguredStore) Validate() error { return errors.New("no table name") }

func TestABadConfigNamesItsField(t *testing.T) {
	for _, test := range []struct {
		field  string
		change func(*idempotency.Config)
	}{
		{"Name", func(c *idempotency.Config) { c.Name = "" }},
		{"Store", func(c *idempotency.Config) { c.Store = nil }},
		{"Store", func(c *idempotency.Config) { c.Store = (*testStore)(nil) }},
		{"Store", func(c *idempotency.Config) { c.Store = misconfiguredStore{} }},
		{"KeyPath", func(c *idempotency.Config) { c.KeyPath = "[0" }},
		{"FingerprintPath", func(c *idempotency.Config) { c.FingerprintPath = "nope(amount)" }},
		{"TTL", func(c *idempotency.Config) { c.TTL = 3600 }},
		{"Lease", func(c *idempotency.Config) { c.Lease = -time.Second }},
		{"Wait", func(c *idempotency.Config) { c.Wait = 5 }},
		{"StoreTimeout", func(c *idempotency.Config) { c.StoreTimeout = -1 }},
		{"CacheBytes", func(c *idempotency.Config) { c.CacheBytes = -1 }},
		{"Format", func(c *idempotency.Config) { c.Format = "java" }},
		{"Format", func(c *idempotency.Config) { c.Format, c.Store = idempotency.PowertoolsPython, &testStore{} }},
	} {
		config := idempotency.Config{Name: "charge", Store: memstore.New()}
		test.change(&config)
		_, err := idempotency.Wrap(echoID, config)
		require.ErrorContains(t, err, "Config."+test.field+":")
		assert.Panics(t, func() { idempotency.MustWrap(echoID, config) })
	}
}

func wrapErr[In, Out any](keyPath string, hooks idempotency.Hooks[In, Out]) error {
	_, err := idempotency.WrapWith(func(context.Context, In) (out Out, _ error) { return out, nil },
		idempotency.Config{Name: "n", Store: memstore.New(), KeyPath: keyPath}, hooks)
	return err
}

func TestTypesThatJSONCannotCarryAreRefused(t *testing.T) {
	type sealed struct{ _, hidden int } //nolint:unused // the point is that JSON cannot see it
	require.ErrorContains(t, wrapErr("id", idempotency.Hooks[order, chan int]{}), "Hooks.Codec")
	require.ErrorContains(t, wrapErr("id", idempotency.Hooks[order, io.Reader]{}), "Hooks.Codec")
	require.ErrorContains(t, wrapErr("id", idempotency.Hooks[order, sealed]{}), "Hooks.Codec")
	require.ErrorContains(t, wrapErr("id", idempotency.Hooks[order, *events.LambdaFunctionURLStreamingResponse]{}), "stream")
	require.ErrorContains(t, wrapErr("id", idempotency.Hooks[order, events.APIGatewayProxyStreamingResponse]{}), "stream")
	require.ErrorContains(t, wrapErr("", idempotency.Hooks[sealed, string]{}), "KeyPath")

	key := func(context.Context, sealed) (string, error) { return "k", nil }
	require.NoError(t, wrapErr("", idempotency.Hooks[sealed, string]{Key: key}))
	require.ErrorContains(t, wrapErr("id", idempotency.Hooks[sealed, string]{Key: key}), "Hooks.Key")

	_, err := idempotency.WrapNoResult[order](nil, idempotency.Config{Name: "n", Store: memstore.New()})
	require.ErrorContains(t, err, "nil")
}

func TestPowertoolsSwitch(t *testing.T) {
	for name, test := range map[string]struct {
		value, function, samLocal string
		wantRuns                  int32
		wantErr                   string
	}{
		"in a test":          {value: " True ", wantRuns: 2},
		"under sam local":    {value: "1", function: "fn", samLocal: "true", wantRuns: 2},
		"off and deployed":   {value: "false", function: "fn", wantRuns: 1},
		"on and deployed":    {value: "yes", function: "fn", wantErr: "deployed"},
		"neither on nor off": {value: "maybe", wantErr: "maybe"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("POWERTOOLS_IDEMPOTENCY_DISABLED", test.value)
			t.Setenv("AWS_LAMBDA_FUNCTION_NAME", test.function)
			t.Setenv("AWS_SAM_LOCAL", test.samLocal)
			scenario(t, func(r *rig) {
				if test.wantErr != "" {
					_, err := idempotency.Wrap(echoID, r.config)
					require.ErrorContains(r, err, test.wantErr)
					return
				}
				fn := r.answering("paid")
				r.mustCall(fn)
				r.mustCall(fn)
				assert.Equal(r, test.wantRuns, r.runs.Load())
			})
		})
	}
}
