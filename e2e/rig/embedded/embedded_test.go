package embedded_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/e2e/rig/embedded"
)

func TestProxyCancelsTransactionsAsDynamoDBDoes(t *testing.T) {
	server := rig.Use(embedded.Start(t.Context()))(t)
	table := rig.Must(rig.CreateTable(t.Context(), server.URL, "id"))(t)
	proxy := rig.StartProxy(server.URL, &rig.ProxyOptions{RefusedItems: true})
	defer proxy.Close()
	insert := func(ids ...string) error {
		var input dynamodb.TransactWriteItemsInput
		for _, id := range ids {
			input.TransactItems = append(input.TransactItems, types.TransactWriteItem{Put: &types.Put{
				TableName:                           &table,
				Item:                                map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: id}},
				ConditionExpression:                 new("attribute_not_exists(id)"),
				ReturnValuesOnConditionCheckFailure: types.ReturnValuesOnConditionCheckFailureAllOld,
			}})
		}
		_, err := rig.DynamoDB(proxy.URL).TransactWriteItems(t.Context(), &input)
		return err
	}
	require.NoError(t, insert("taken"))

	var cancelled *types.TransactionCanceledException
	require.ErrorAs(t, insert("free", "taken"), &cancelled)
	require.Len(t, cancelled.CancellationReasons, 2)
	assert.Equal(t, "None", *cancelled.CancellationReasons[0].Code)
	assert.Equal(t, &types.AttributeValueMemberS{Value: "taken"}, cancelled.CancellationReasons[1].Item["id"])

	proxy.SetRule(func(rig.Request) rig.Fault { return rig.Fault{Kind: rig.Conflict} })
	require.ErrorAs(t, insert("free", "other"), &cancelled)
	assert.Equal(t, []types.CancellationReason{{Code: new("TransactionConflict")}, {Code: new("None")}}, cancelled.CancellationReasons)
}
