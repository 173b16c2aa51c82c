package deploy_test

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

func TestTemplateDeploysAndItsTableServesThePaymentFunction(t *testing.T) {
	t.Parallel()
	parsed := readTemplate(t)
	rig.Must(pythonModule(t, "samtranslator"))(t)
	moto := rig.Use(rig.StartMoto(t.Context()))(t)

	var stderr strings.Builder
	cmd := inRepository(t, "python3", "e2e/deploy/testdata/deploy.py", "template.yaml")
	cmd.Env, cmd.Stderr = append(cmd.Environ(), rig.Env(moto.URL)...), &stderr
	output, err := cmd.Output()
	require.NoError(t, err, stderr.String())

	var stack struct {
		Status    string
		Outputs   map[string]string
		Functions int
	}
	require.NoError(t, json.Unmarshal(output, &stack))
	assert.Equal(t, "CREATE_COMPLETE", stack.Status)
	assert.Len(t, workloads(), stack.Functions)

	fake := new(provider.Fake)
	providerServer := httptest.NewServer(fake)
	defer providerServer.Close()
	table := stack.Outputs["IdempotencyTable"]
	worker := rig.Use(rig.Function{
		Binary:   rig.Must(rig.Build(t.Context(), "examples/payment"))(t),
		Endpoint: moto.URL,
		Env:      []string{"IDEMPOTENCY_TABLE=" + table, "PROVIDER_URL=" + providerServer.URL},
	}.Start(t.Context()))(t)
	for range 2 {
		rig.Must(worker.Invoke(t.Context(), rig.Must(rig.ReadFile("testdata/events/payment.json"))(t)))(t)
	}
	assert.Equal(t, 1, fake.Requests())

	for _, finding := range rig.Must(dynamostore.CheckTable(t.Context(), rig.DynamoDB(moto.URL), table, nil))(t) {
		assert.Equal(t, "ttl", finding.Check, finding.Message)
	}

	// moto drops the TTL setting, so the template is held against the item.
	ttl := parsed.Resources["IdempotencyTable"].Properties.TimeToLive
	assert.True(t, ttl.Enabled)
	items := rig.Must(rig.DynamoDB(moto.URL).Scan(t.Context(), &dynamodb.ScanInput{TableName: &table}))(t).Items
	require.Len(t, items, 1)
	expiry, ok := items[0][ttl.AttributeName].(*types.AttributeValueMemberN)
	require.True(t, ok, "the item has no number named %q", ttl.AttributeName)
	seconds := rig.Must(strconv.ParseInt(expiry.Value, 10, 64))(t)
	assert.WithinDuration(t, time.Now().Add(24*time.Hour), time.Unix(seconds, 0), time.Hour)
}

func pythonModule(t *testing.T, name string) (string, error) {
	t.Helper()
	if err := inRepository(t, "python3", "-c", "import "+name).Run(); err != nil {
		return "", fmt.Errorf("%w: Python's %s", rig.ErrMissingTool, name)
	}
	return name, nil
}
