package pgstore_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/testing/pgtest"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/pgstore"
)

func TestErrorsNameTheCauseAndTheFunctionDoesNotRun(t *testing.T) {
	withEachDriver(t, func(t *testing.T, w world) {
		closed, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		require.NoError(t, closed.Close())
		reader := w.as("SELECT")

		for want, c := range map[string]struct {
			store *pgstore.Store
			class error
		}{
			"does not exist: create it":     {w.storeWith(pgstore.Options{Schema: w.Schema, Table: "missing"}), persistence.ErrRejected},
			"choose another Options.Table":  {w.storeWith(pgstore.Options{Schema: w.Schema, Table: "ledger"}), persistence.ErrRejected},
			"the role is denied: it needs":  {reader.store(), persistence.ErrRejected},
			"check its name and password":   {reader.with("password", "wrong").store(), persistence.ErrRejected},
			"the database does not exist":   {w.with("dbname", "missing").store(), persistence.ErrRejected},
			"connect to the primary":        {w.with("default_transaction_read_only", "on").store(), persistence.ErrUnavailable},
			"check that the server is up, ": {w.with("port", strings.TrimPrefix(closed.Addr().String(), "127.0.0.1:")).store(), persistence.ErrUnavailable},
		} {
			t.Run(want, func(t *testing.T) {
				t.Parallel()
				assert.ErrorIs(t, put(t.Context(), c.store, running("f#1")), c.class)
				_, err := idempotency.MustWrap(func(context.Context, string) (int, error) {
					t.Error("the function ran")
					return 0, nil
				}, config(c.store)).Call(t.Context(), "key")
				assert.ErrorIs(t, err, idempotency.ErrStore)
				assert.ErrorContains(t, err, want)
			})
		}
	})
}

func TestAFullPoolIsNamed(t *testing.T) {
	withEachDriver(t, func(t *testing.T, w world) {
		store := w.alone().store()
		require.NoError(t, put(t.Context(), store, running("f#1")))
		tx, err := store.Begin(t.Context(), running("f#1"))
		require.NoError(t, err)
		defer tx.Rollback(t.Context())

		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		err = put(ctx, store, running("f#2"))
		assert.ErrorIs(t, err, persistence.ErrUnavailable)
		assert.ErrorContains(t, err, "hold the whole pool")
	})
}

// endSessions ends the connections of the stores that were opened with this application_name.
func (w world) endSessions() {
	ended := pgtest.Column[bool](w.t, w.DB, "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE application_name = $1", w.Schema)
	require.NotEmpty(w.t, ended)
}

func TestCallsGetOverAFailover(t *testing.T) {
	withEachDriver(t, func(t *testing.T, w world) {
		app := w.as("INSERT, SELECT, UPDATE").with("application_name", w.Schema).alone()
		echo := idempotency.MustWrap(func(_ context.Context, key string) (string, error) { return key, nil }, config(app.store()))
		call := func(key string) {
			_, err := echo.Call(t.Context(), key)
			require.NoError(t, err)
		}
		call("before")
		w.endSessions()
		call("on a dead connection")

		// This connection stays read-only, as one to the old primary does.
		role := w.Schema + "_insert"
		w.Exec(t, "ALTER ROLE "+role+" SET default_transaction_read_only = on")
		store := app.store()
		_, err := store.Get(t.Context(), "f#1")
		require.NoError(t, err)
		w.Exec(t, "ALTER ROLE "+role+" RESET default_transaction_read_only")
		assert.ErrorIs(t, put(t.Context(), store, running("f#1")), persistence.ErrUnavailable)
		assert.NoError(t, put(t.Context(), store, running("f#1")))
	})
}
