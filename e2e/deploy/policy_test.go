package deploy_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/e2e/rig/embedded"
	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

// workloads has, for each function of the template, the files of testdata/events
// that take it down all its paths. Each is sent twice, and the first must succeed.
func workloads() map[string][]string {
	return map[string][]string{
		"PaymentFunction":  {"payment.json", "payment-changed-amount.json", "payment-declined.json"},
		"HttpFunction":     {"http.json", "http-changed-amount.json", "http-declined.json"},
		"ShipFunction":     {"sqs.json", "sqs-fifo.json"},
		"LedgerFunction":   {"ledger.json", "ledger-declined.json"},
		"CheckoutFunction": {"checkout.json", "checkout-declined.json"},
		"SweeperFunction":  {"checkout.json"}, // It ignores its event.
		"RelayFunction":    {"outbox.json"},
	}
}

// The emulator leaves the item out of a refusal, so a replay reads it: that
// brings out GetItem, which on AWS serves waiting and large results.
func TestEachPolicyGrantsExactlyWhatItsFunctionRequests(t *testing.T) {
	t.Parallel()
	parsed := readTemplate(t)
	server := rig.Use(embedded.Start(t.Context()))(t)
	providerServer := httptest.NewServer(new(provider.Fake))
	defer providerServer.Close()

	for name, function := range parsed.Resources {
		if function.Type != functionType {
			continue
		}
		t.Run(name, func(t *testing.T) {
			events := workloads()[name]
			require.NotEmpty(t, events, "add the function to workloads")
			refs := createTables(t, server.URL, parsed)
			used := &usage{t: t, tables: maps.Clone(refs), grants: map[string]bool{}}
			refs["ProviderUrl"] = providerServer.URL
			if name == "SweeperFunction" {
				leaveAnOrderUnfinished(t, server.URL, environ(parsed.Globals.Function, refs), refs["IdempotencyTable"])
			}
			proxy := rig.StartProxy(server.URL, nil)
			defer proxy.Close()
			proxy.SetRule(used.record)
			worker := rig.Use(rig.Function{
				Binary:   rig.Must(rig.Build(t.Context(), function.Properties.CodeURI))(t),
				Endpoint: proxy.URL,
				Env:      slices.Concat(environ(parsed.Globals.Function, refs), environ(function.Properties, refs)),
			}.Start(t.Context()))(t)

			for _, event := range slices.Concat(events, events) {
				_, err := worker.Invoke(t.Context(), rig.Must(rig.ReadFile("testdata/events/"+event))(t))
				if event == events[0] {
					require.NoError(t, err, worker.Logs())
				} else if err != nil {
					require.ErrorAs(t, err, new(*rig.FunctionError))
				}
			}

			assert.ElementsMatch(t, granted(t, function.Properties), used.list(), "A is granted, B is used")
		})
	}
}

// createTables returns the real name of each table in the template.
func createTables(t *testing.T, endpoint string, parsed template) map[string]string {
	t.Helper()
	names := map[string]string{}
	for id, table := range parsed.Resources {
		if table.Type != tableType {
			continue
		}
		// CloudFormation and the API spell a table alike.
		var input dynamodb.CreateTableInput
		require.NoError(t, json.Unmarshal(rig.Must(json.Marshal(table.Properties.Rest))(t), &input))
		names[id] = rig.UniqueName("table")
		input.TableName, input.StreamSpecification = new(names[id]), nil
		rig.Must(rig.DynamoDB(endpoint).CreateTable(t.Context(), &input))(t)
	}
	return names
}

// leaveAnOrderUnfinished runs a checkout whose provider is down, an hour ago.
func leaveAnOrderUnfinished(t *testing.T, endpoint string, env []string, table string) {
	down := httptest.NewServer(http.NotFoundHandler())
	defer down.Close()
	worker := rig.Use(rig.Function{
		Binary: rig.Must(rig.Build(t.Context(), "examples/checkout"))(t), Endpoint: endpoint,
		Env: append(env, "OUTBOX_TABLE=unused", "PROVIDER_URL="+down.URL),
	}.Start(t.Context()))(t)
	_, err := worker.Invoke(t.Context(), rig.Must(rig.ReadFile("testdata/events/checkout.json"))(t))
	require.ErrorContains(t, err, "404")

	store := dynamostore.New(rig.DynamoDB(endpoint), table, nil)
	for page, err := range store.List(t.Context(), persistence.Query{}) {
		require.NoError(t, err)
		for _, seen := range page.Records {
			rested := seen
			rested.LeaseEnd = seen.LeaseEnd.Add(-time.Hour)
			require.NoError(t, store.Put(t.Context(), rested, persistence.Condition{Seen: &seen}))
		}
	}
}

// environ resolves a function's variables. Empty ones are left for the rig to set.
func environ(function properties, refs map[string]string) []string {
	var env []string
	for name, value := range function.Environment.Variables {
		if resolved, ok := refs[value]; ok {
			value = resolved
		}
		if value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func granted(t *testing.T, function properties) []string {
	t.Helper()
	var grants []string
	for _, policy := range function.Policies {
		for _, statement := range policy.Statement {
			require.Equal(t, "Allow", statement.Effect)
			for _, action := range statement.Action {
				grants = append(grants, action+" on "+statement.Resource)
			}
		}
	}
	return grants
}

// usage collects the grants that DynamoDB requests need.
type usage struct {
	t      *testing.T
	tables map[string]string // real names by logical ID

	mu     sync.Mutex
	grants map[string]bool
}

func (u *usage) record(r rig.Request) rig.Fault {
	var request struct {
		TableName, IndexName string
		TransactItems        []map[string]struct{ TableName string }
	}
	assert.NoError(u.t, json.Unmarshal(r.Body, &request))
	// IAM judges a transaction by its parts: a Put needs PutItem, and so on.
	for _, part := range request.TransactItems {
		for kind, action := range part {
			u.need(kind+"Item", action.TableName, "")
		}
	}
	if len(request.TransactItems) == 0 {
		u.need(r.Operation, request.TableName, request.IndexName)
	}
	return rig.Fault{}
}

func (u *usage) need(action, table, index string) {
	resource := table
	for id, name := range u.tables {
		if name == table {
			resource = id + ".Arn"
		}
	}
	if index != "" {
		resource = "${" + resource + "}/index/" + index
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.grants["dynamodb:"+action+" on "+resource] = true
}

func (u *usage) list() []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Sorted(maps.Keys(u.grants))
}
