// Package transactions_test checks attached writes and phases on the two
// emulators that have transactions.
package transactions_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/e2e/rig/embedded"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

type (
	item     = map[string]types.AttributeValue
	tx       = phases.Tx[types.TransactWriteItem]
	function = func(context.Context, string) (string, error)
)

// onEachEmulator runs a test on kumo and on moto, side by side.
func onEachEmulator(t *testing.T, test func(t *testing.T, endpoint string)) {
	t.Parallel()
	for name, start := range map[string]func(context.Context) (*rig.Server, error){"kumo": embedded.Start, "moto": rig.StartMoto} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, rig.Use(start(t.Context()))(t).URL)
		})
	}
}

// eachWriteOnce gives the fault to the first try of every write.
func eachWriteOnce(kind rig.FaultKind) rig.Rule {
	var seen sync.Map
	return func(r rig.Request) rig.Fault {
		var request map[string]any // Each try has its members in a new order, and a new token.
		_ = json.Unmarshal(r.Body, &request)
		delete(request, "ClientRequestToken")
		if _, repeat := seen.LoadOrStore(fmt.Sprint(request), nil); repeat || r.Operation == "GetItem" {
			return rig.Fault{}
		}
		return rig.Fault{Kind: kind}
	}
}

// counters is a table of counters, and an idempotency table behind a proxy.
type counters struct {
	t      *testing.T
	client *dynamodb.Client
	table  string
	proxy  *rig.Proxy
	store  *dynamostore.Store
}

func newCounters(t *testing.T, endpoint string) *counters {
	proxy := rig.StartProxy(endpoint, &rig.ProxyOptions{RefusedItems: true})
	t.Cleanup(proxy.Close)
	return &counters{
		t: t, client: rig.DynamoDB(endpoint), proxy: proxy,
		table: rig.Must(rig.CreateTable(t.Context(), endpoint, "id"))(t),
		store: dynamostore.New(rig.DynamoDB(proxy.URL), rig.Must(rig.CreateTable(t.Context(), endpoint, "id"))(t), nil),
	}
}

func (c *counters) config() idempotency.Config {
	return idempotency.Config{Name: "count", Store: c.store, Logger: slog.New(slog.DiscardHandler)}
}

// addOne is a write that is not safe to repeat.
func (c *counters) addOne(name string) types.TransactWriteItem {
	return types.TransactWriteItem{Update: &types.Update{
		TableName: &c.table, Key: item{"id": text(name)}, UpdateExpression: new("ADD tally :one"),
		ExpressionAttributeValues: item{":one": &types.AttributeValueMemberN{Value: "1"}},
	}}
}

// mustExist is a write that fails until the counter has been added to.
func (c *counters) mustExist(name string) types.TransactWriteItem {
	return types.TransactWriteItem{ConditionCheck: &types.ConditionCheck{
		TableName: &c.table, Key: item{"id": text(name)}, ConditionExpression: new("attribute_exists(tally)"),
	}}
}

// inPhases counts its input as opened, calls the remote side, and counts the input
// as settled. Reconcile finds every call made.
func (c *counters) inPhases(remote func() error) function {
	return rig.Must(phases.New(
		func(_ context.Context, tx *tx, name string) (string, error) {
			tx.Add(c.addOne(name + " opened"))
			return name, nil
		},
		func(context.Context, string, string) (string, error) { return "done", remote() },
		func(context.Context, string, string) (phases.Finding[string], error) {
			return phases.Happened("done"), nil
		},
		func(_ context.Context, tx *tx, name, answer string, failure error) (string, error) {
			tx.Add(c.addOne(name + " settled"))
			return answer, failure
		},
		phases.Config{Name: "remote"}))(c.t)
}

func (c *counters) values() map[string]string {
	values := map[string]string{}
	found := rig.Must(c.client.Scan(c.t.Context(), &dynamodb.ScanInput{TableName: &c.table, ConsistentRead: new(true)}))(c.t)
	for _, counter := range plain(found.Items) {
		values[counter["id"]] = counter["tally"]
	}
	return values
}

// plain returns the strings and numbers of items as text.
func plain(items []item) (rows []map[string]string) {
	for _, stored := range items {
		row := map[string]string{}
		for name, value := range stored {
			switch value := value.(type) {
			case *types.AttributeValueMemberS:
				row[name] = value.Value
			case *types.AttributeValueMemberN:
				row[name] = value.Value
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }
