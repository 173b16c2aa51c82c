package dynamostore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

// cannedClient stands in for dynamodb.NewFromConfig(cfg).
func cannedClient(replies ...dynamotest.Reply) *dynamodb.Client {
	return (&script{replies: replies}).client()
}

func ExampleNew() {
	client := cannedClient()

	fmt.Println(dynamostore.New(client, "idempotency", nil).Validate())
	fmt.Println(dynamostore.New(client, "app", &dynamostore.Options{KeyAttr: "pk", SortKeyAttr: "pk"}).Validate())
	// Output:
	// <nil>
	// dynamostore: Options.SortKeyAttr is "pk", which Options.KeyAttr uses
}

func ExampleCreateTable() {
	client := cannedClient(ok("{}"), described("ACTIVE", "S", ""), ttl("DISABLED", ""), ok("{}"))

	fmt.Println(dynamostore.CreateTable(context.Background(), client, "idempotency", nil))
	// Output: <nil>
}

func ExampleCheckTable() {
	client := cannedClient(described("ACTIVE", "S", ""), ttl("DISABLED", ""))

	findings, err := dynamostore.CheckTable(context.Background(), client, "idempotency", nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, finding := range findings {
		fmt.Println(finding.Message)
	}
	// Output: TTL is off, so expired records are never deleted: turn it on for "expiration"
}

func ExampleStore_List() {
	client := cannedClient(ok(`{"Items":[{"id":{"S":"charge#1"},"status":{"S":"INPROGRESS"},"expiration":{"N":"4102444800"}}]}`))
	store := dynamostore.New(client, "idempotency", nil)

	for page, err := range store.List(context.Background(), persistence.Query{Name: "charge"}) {
		if err != nil {
			log.Fatal(err)
		}
		for _, record := range page.Records {
			fmt.Println(record.Key, "attempt", record.Attempt)
		}
	}
	// Output: charge#1 attempt 1
}
