// Package operator_test runs the real command against what real functions left.
package operator_test

import (
	"encoding/json"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/examples/provider"
)

const (
	eventFile = "testdata/events/payment.json"

	exitNotFound = 3
	exitRefused  = 4
	exitUnsafe   = 5
)

// terminal runs the command with one table in its environment.
type terminal struct {
	t   *testing.T
	env []string
}

func (term terminal) run(wantCode int, stdin string, args ...string) string {
	term.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(term.t.Context(), rig.Must(rig.Build(term.t.Context(), "cmd/lambdaonce"))(term.t), args...)
	cmd.Env, cmd.Stdin, cmd.Stderr = term.env, strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	require.Equal(term.t, wantCode, cmd.ProcessState.ExitCode(), "%v: %s", err, &stderr)
	return string(stdout)
}

type record struct {
	Key, State, DownstreamKey string
	Attempt                   int
	Result                    struct{ JSON json.RawMessage }
}

// onEvent runs a command that finds its key from the event file.
func (term terminal) onEvent(wantCode int, args ...string) (r record) {
	term.t.Helper()
	byEvent := []string{"--json", "--name", "charge", "--key-path", "[userId, paymentId]", "--event", rig.Must(rig.Path(eventFile))(term.t)}
	if stdout := term.run(wantCode, "", slices.Concat(args, byEvent)...); stdout != "" {
		require.NoError(term.t, json.Unmarshal([]byte(stdout), &r))
	}
	return r
}

// incident is the payment example, waiting for a provider that has moved the money.
type incident struct {
	terminal
	event    []byte
	provider *provider.Fake
	client   provider.Client
	function rig.Function
	stuck    *rig.Worker
	resume   func()
	answer   chan []byte
}

func newIncident(t *testing.T) *incident {
	t.Parallel()
	server := rig.Use(rig.StartMinidyn(t.Context()))(t)
	table := "IDEMPOTENCY_TABLE=" + rig.Must(rig.CreateTable(t.Context(), server.URL, "id"))(t)
	in := &incident{
		terminal: terminal{t, append(rig.Env(server.URL), table)},
		event:    rig.Must(rig.ReadFile(eventFile))(t), provider: new(provider.Fake), answer: make(chan []byte, 1),
	}
	providerServer := httptest.NewServer(in.provider)
	t.Cleanup(providerServer.Close)
	in.client.URL = providerServer.URL
	in.function = rig.Function{
		Binary: rig.Must(rig.Build(t.Context(), "examples/payment"))(t), Endpoint: server.URL,
		Env: []string{table, "PROVIDER_URL=" + providerServer.URL},
	}
	in.onEvent(exitNotFound, "show")

	stalled, resume := in.provider.StallNext()
	t.Cleanup(resume)
	in.stuck, in.resume = rig.Use(in.function.Start(t.Context()))(t), resume
	go func() {
		result, _ := in.stuck.Invoke(t.Context(), in.event) // It may be killed.
		in.answer <- result
	}()
	select {
	case <-stalled:
	case <-in.answer:
		t.Fatal("the function did not reach the provider:", in.stuck.Logs())
	}
	return in
}

func TestAStuckKeyIsFoundFromItsEventAndFreed(t *testing.T) {
	in := newIncident(t)
	in.stuck.Kill()
	retry := rig.Use(in.function.Start(t.Context()))(t)
	_, err := retry.Invoke(t.Context(), in.event)
	require.ErrorContains(t, err, "already in progress")

	found := in.onEvent(0, "show")
	assert.Equal(t, "running", found.State)
	assert.Contains(t, in.run(0, "", "list"), found.Key)
	in.onEvent(exitRefused, "release")
	in.onEvent(0, "release", "--force")

	receipt, err := retry.Invoke(t.Context(), in.event)
	require.NoError(t, err)
	done := in.onEvent(0, "show")
	assert.Equal(t, 2, done.Attempt)
	assert.JSONEq(t, string(receipt), string(done.Result.JSON))
	assert.NotContains(t, in.run(0, "", "list"), found.Key)
	assert.Len(t, in.provider.Charges(), 1)
	assert.Equal(t, 2, in.provider.Requests())
}

func TestAKeyIsCompletedFromTheProvidersBooksAndItsPausedHolderIsFenced(t *testing.T) {
	in := newIncident(t)
	found := in.onEvent(0, "show", "--downstream", "charge")
	charge, err := in.client.Lookup(t.Context(), found.DownstreamKey)
	require.NoError(t, err)

	receipt := `{"chargeId": "` + charge.ID + `", "note": "by hand"}`
	in.run(0, receipt, "complete", found.Key, "--force", "--result", "-")

	in.resume()
	assert.JSONEq(t, receipt, string(<-in.answer))
	replay, err := in.stuck.Invoke(t.Context(), in.event)
	require.NoError(t, err)
	assert.JSONEq(t, receipt, string(replay))
	assert.Equal(t, 1, in.provider.Requests())
}

func TestATableIsCreatedAndChecked(t *testing.T) {
	t.Parallel()
	term := terminal{t, rig.Env(rig.Use(rig.StartMoto(t.Context()))(t).URL)}
	layout := []string{"--table", "payments", "--key-attr", "pk", "--sort-key-attr", "sk", "--expiry-attr", "ttl"}

	for _, command := range []string{"create-table", "create-table", "check-table"} {
		assert.Contains(t, term.run(0, "", append([]string{command}, layout...)...), "is ready")
	}
	findings := term.run(exitUnsafe, "", "check-table", "--table", "payments")
	assert.Contains(t, findings, "its key is pk (S) and sk (S)")
	assert.Contains(t, findings, `TTL is on "ttl"`)
}

func TestAnOlderTableGetsTheIndexOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	server := rig.Use(rig.StartMoto(t.Context()))(t)
	term := terminal{t, append(rig.Env(server.URL), "IDEMPOTENCY_TABLE="+rig.Must(rig.CreateTable(t.Context(), server.URL, "id"))(t))}

	assert.Contains(t, term.run(0, "", "create-table"), "a sweep scans the table")
	for range 2 {
		assert.Regexp(t, "Index +active", term.run(0, "", "create-table", "--add-index"))
	}
}
