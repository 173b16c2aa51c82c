package idempotency_test

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
)

// Adding to a counter is not safe to repeat. Attached, it commits with the
// result, so the attempt that crashes adds nothing and its retry adds once.
func ExampleAttach() {
	store := idempotencytest.NewStore() // In production, a dynamostore.
	like := idempotency.MustWrap(func(ctx context.Context, likeID string) (string, error) {
		fmt.Println("attempt", idempotency.AttemptFrom(ctx).Number, "of", likeID)
		return "liked", idempotency.Attach(ctx, types.TransactWriteItem{Update: &types.Update{
			TableName:                 new("posts"),
			Key:                       map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "post_1"}},
			UpdateExpression:          new("ADD likes :one"),
			ExpressionAttributeValues: map[string]types.AttributeValue{":one": &types.AttributeValueMemberN{Value: "1"}},
		}})
	}, idempotency.Config{Name: "like", Store: store})

	store.Inject(2, idempotencytest.CrashBefore) // as it is about to store its result
	for range 3 {
		_ = store.Deliver(context.Background(), func(ctx context.Context) error {
			_, err := like.Call(ctx, "like_1")
			return err
		})
	}
	fmt.Println("updates:", len(idempotencytest.Committed[types.TransactWriteItem](store)))
	// Output:
	// attempt 1 of like_1
	// attempt 2 of like_1
	// updates: 1
}
