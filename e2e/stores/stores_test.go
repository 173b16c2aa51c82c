// Package stores_test runs dynamostore on four independent DynamoDB emulators,
// since each is lax or wrong about something else.
package stores_test

import (
	"context"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/e2e/rig/embedded"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
	"github.com/lambdaonce/lambdaonce/persistence/storetest"
)

func TestDynamoStore(t *testing.T) {
	for _, emulator := range []struct {
		name     string
		start    func(context.Context) (*rig.Server, error)
		separate bool // a program of its own, like DynamoDB Local
	}{
		{"minidyn", rig.StartMinidyn, false},
		{"kumo", embedded.Start, false},
		{"dynalite", rig.StartDynalite, true},
		{"moto", rig.StartMoto, true},
	} {
		t.Run(emulator.name, func(t *testing.T) {
			t.Parallel()
			server := rig.Use(emulator.start(t.Context()))(t)

			t.Run("keeps the contract", func(t *testing.T) {
				table := rig.Must(rig.CreateTable(t.Context(), server.URL, "id"))(t)
				storetest.Run(t, dynamostore.New(rig.DynamoDB(server.URL), table, nil))
			})
			if emulator.separate {
				t.Run("passes make test-local", func(t *testing.T) { testLocal(t, server) })
			}
		})
	}
}

func testLocal(t *testing.T, server *rig.Server) {
	proxy := rig.StartProxy(server.URL, nil)
	defer proxy.Close()
	cmd := exec.CommandContext(t.Context(), rig.Must(rig.Tool("make"))(t), "test-local", "AWS_ENDPOINT_URL_DYNAMODB="+proxy.URL)
	cmd.Dir = rig.Must(rig.Path("."))(t)

	output, err := cmd.CombinedOutput()

	require.NoError(t, err, string(output))
	assert.Regexp(t, `ok\s+\S+/persistence/dynamostore\s`, string(output))
	assert.Regexp(t, `ok\s+\S+/examples/payment\s`, string(output))
	assert.Positive(t, proxy.Counts()["PutItem"], "the tests used the named server")
}
