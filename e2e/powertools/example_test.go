package powertools_test

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

// A Go function takes the place of handler in app.py of the Lambda function fn,
// and replays what that one stored.
func Example() {
	ctx := context.Background()
	server, _ := rig.StartMinidyn(ctx)
	defer server.Close()
	client := rig.DynamoDB(server.URL)
	table, err := rig.CreateTable(ctx, server.URL, "id")
	if err != nil {
		panic(err)
	}
	_, err = client.PutItem(ctx, &dynamodb.PutItemInput{TableName: &table, Item: map[string]types.AttributeValue{
		"id":         &types.AttributeValueMemberS{Value: "fn.app.handler#729040816f7330c4cb31f54a56f59a7b"},
		"status":     &types.AttributeValueMemberS{Value: "COMPLETED"},
		"expiration": &types.AttributeValueMemberN{Value: "32503680000"},
		"data":       &types.AttributeValueMemberS{Value: `"charged by Python"`},
	}})
	if err != nil {
		panic(err)
	}

	type Order struct {
		ID string `json:"id"`
	}
	charge := idempotency.MustWrap(func(context.Context, Order) (string, error) {
		return "charged by Go", nil
	}, idempotency.Config{
		Format:  idempotency.PowertoolsPython,
		Name:    "fn.app.handler",
		Store:   dynamostore.New(client, table, nil),
		KeyPath: "id",
	})
	fmt.Println(charge.Call(ctx, Order{ID: "order-1"}))
	fmt.Println(charge.Call(ctx, Order{ID: "order-2"}))
	// Output:
	// charged by Python <nil>
	// charged by Go <nil>
}
