package rig_test

import (
	"context"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

type item = map[string]types.AttributeValue

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func noRetries(o *dynamodb.Options) { o.Retryer = aws.NopRetryer{} }

func TestProxyInjectsEachFault(t *testing.T) {
	server := rig.Use(rig.StartMinidyn(t.Context()))(t)
	table := rig.Must(rig.CreateTable(t.Context(), server.URL, "id"))(t)
	proxy := rig.StartProxy(server.URL, nil)
	defer proxy.Close()

	for name, test := range map[string]struct {
		kind    rig.FaultKind
		message string
		applied bool
	}{
		"drop request":   {rig.DropRequest, "request send failed", false},
		"drop reply":     {rig.DropReply, "request send failed", true},
		"throttle":       {rig.Throttle, "ProvisionedThroughputExceededException", false},
		"500":            {rig.Answer500, "InternalServerError", false},
		"apply then 500": {rig.ApplyThen500, "InternalServerError", true},
		"conflict":       {rig.Conflict, "TransactionConflictException", false},
	} {
		t.Run(name, func(t *testing.T) {
			proxy.Reset()
			proxy.SetRule(func(r rig.Request) rig.Fault {
				if r.Number == 1 {
					return rig.Fault{Kind: test.kind}
				}
				return rig.Fault{}
			})
			client, key := rig.DynamoDB(proxy.URL), item{"id": text(name)}

			_, err := client.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &table, Item: key}, noRetries)

			assert.ErrorContains(t, err, test.message)
			got := rig.Must(client.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: &table, Key: key}))(t)
			assert.Equal(t, test.applied, len(got.Item) > 0)
			assert.Equal(t, map[string]int{"PutItem": 1, "GetItem": 1}, proxy.Counts())
		})
	}
}

func TestProxyAddsTheRefusedItem(t *testing.T) {
	for name, start := range map[string]func(context.Context) (*rig.Server, error){
		"minidyn": rig.StartMinidyn, "dynalite": rig.StartDynalite,
	} {
		t.Run(name, func(t *testing.T) {
			server := rig.Use(start(t.Context()))(t)
			table := rig.Must(rig.CreateTable(t.Context(), server.URL, "pk", "sk"))(t)
			proxy := rig.StartProxy(server.URL, &rig.ProxyOptions{RefusedItems: true})
			defer proxy.Close()
			stored := item{"pk": text("a"), "sk": text("b"), "v": text("first")}
			put := &dynamodb.PutItemInput{
				TableName: &table, Item: stored, ConditionExpression: new("attribute_not_exists(pk)"),
				ReturnValuesOnConditionCheckFailure: types.ReturnValuesOnConditionCheckFailureAllOld,
			}
			rig.Must(rig.DynamoDB(proxy.URL).PutItem(t.Context(), put))(t)

			put.Item = item{"pk": text("a"), "sk": text("b"), "v": text("second")}
			_, err := rig.DynamoDB(proxy.URL).PutItem(t.Context(), put)

			var refused *types.ConditionalCheckFailedException
			require.ErrorAs(t, err, &refused)
			assert.Equal(t, stored, refused.Item)
			assert.Equal(t, map[string]int{"PutItem": 2}, proxy.Counts())
		})
	}
}
