package main

import (
	"context"
	"log/slog"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/testing/pgtest"
	"github.com/lambdaonce/lambdaonce/persistence/pgstore"
)

func TestEveryCommandWorksOnPostgreSQL(t *testing.T) {
	db := pgtest.New(t)
	t.Setenv("IDEMPOTENCY_TABLE", "")
	w := &world{t: t, flags: []string{"--postgres", db.URL, "--schema", db.Schema}, config: idempotency.Config{
		Name: "charge", KeyPath: "id", Store: pgstore.New(db.Pool(t), &pgstore.Options{Schema: db.Schema}), Logger: slog.New(slog.DiscardHandler),
	}}
	missing := w.run("check-table")
	assert.Equal(t, exitFailed, missing.code)
	assert.Contains(t, missing.stderr, "create it with lambdaonce create-table")
	assert.Contains(t, w.run("create-table").stdout, "idempotency_records is ready")

	w.abandon(order)
	assert.Contains(t, w.run("list").stdout, w.mustOnOrder("show").Key)
	open, err := db.Admin.Begin(t.Context())
	require.NoError(t, err)
	_, err = open.Exec(t.Context(), "SELECT FROM idempotency_records FOR UPDATE")
	require.NoError(t, err)
	assert.Contains(t, w.onOrder("release", "--force").stderr, "end its session")
	require.NoError(t, open.Rollback(t.Context()))
	w.mustOnOrder("release")
	assert.Equal(t, 2, w.nextAttempt().Number)
	w.mustOnOrder("forget", "--discard-outcome")
	w.abandon(order)
	w.mustOnOrder("complete", "--result", tempFile(t, `"by hand"`))
	assert.Equal(t, `"by hand"`, w.mustInvoke(order, failing(context.Canceled)))

	db.Exec(t, "UPDATE idempotency_records SET expires = now() - interval '3 days'")
	overdue := w.run("check-table")
	assert.Equal(t, exitTableWarning, overdue.code)
	assert.Contains(t, overdue.stdout, "lambdaonce delete-expired")
	assert.Equal(t, deletion{1}, decode[deletion](t, w.run("delete-expired", "--json")))
	assert.Equal(t, exitOK, w.run("check-table").code)

	db.Exec(t, "ALTER TABLE idempotency_records SET UNLOGGED")
	assert.Equal(t, exitUnsafeTable, w.run("check-table").code)
}

func TestThePGVariablesLeadThroughPgbouncer(t *testing.T) {
	db := pgtest.New(t)
	server := db.Bounced(t).Pool(t).Config().ConnConfig
	for name, value := range map[string]string{
		"PGHOST": server.Host, "PGPORT": strconv.Itoa(int(server.Port)), "PGUSER": server.User, "PGPASSWORD": server.Password, "PGDATABASE": server.Database,
	} {
		t.Setenv(name, value)
	}
	out := cli("", "create-table", "--postgres", "postgres://", "--schema", db.Schema, "--table", "Once")
	require.Equal(t, exitOK, out.code, out.stderr)
	assert.Equal(t, []int{0}, pgtest.Column[int](t, db, `SELECT count(*) FROM "Once"`))
}

func TestWrongPostgreSQLFlagsAreNamed(t *testing.T) {
	const url = "postgres://app@127.0.0.1:1/db"
	for want, args := range map[string][]string{
		"--schema needs --postgres":            {"list", "--schema", "s"},
		"--region does not go with --postgres": {"check-table", "--postgres", url, "--region", "eu-west-1"},
		"delete-expired needs --postgres":      {"delete-expired"},
		"percent-encoded":                      {"list", "--postgres", "postgres://app:made/up%@127.0.0.1:1/db"},
		"--table: ":                            {"list", "--postgres", url, "--table", "\xff"},
		"only in DynamoDB":                     {"show", "--postgres", url, "--name", "n", "--format", "powertools-python"},
	} {
		out := cli(order, args...)
		assert.Equal(t, exitUsage, out.code, want)
		assert.Contains(t, out.stderr, want)
		assert.NotContains(t, out.stderr, "made/up")
	}
}
