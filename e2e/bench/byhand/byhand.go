// Package byhand is the idempotency that a Go team writes without a library:
// encoding/json, go-jmespath, MD5, a conditional put and an update.
package byhand

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/jmespath/go-jmespath"

	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
)

// Key hashes what the path selects, or the whole event if it is nil.
func Key(path *jmespath.JMESPath, event []byte) (string, error) {
	var value any
	err := json.Unmarshal(event, &value)
	if err == nil && path != nil {
		value, err = path.Search(value)
	}
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(value)
	sum := md5.Sum(text)
	return "confirm#" + hex.EncodeToString(sum[:]), err
}

// Handler is a lambda.Handler for orders.
type Handler struct {
	Client *dynamodb.Client
	Table  string
	Path   *jmespath.JMESPath
}

type item = map[string]types.AttributeValue

// Invoke confirms an order once.
func (h Handler) Invoke(ctx context.Context, event []byte) ([]byte, error) {
	key, err := Key(h.Path, event)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	_, err = h.Client.PutItem(ctx, &dynamodb.PutItemInput{
		TableName:                           &h.Table,
		Item:                                item{"id": text(key), "status": text("INPROGRESS"), "expiration": seconds(now.Add(time.Minute))},
		ConditionExpression:                 new("attribute_not_exists(id) OR expiration < :now"),
		ExpressionAttributeValues:           item{":now": seconds(now)},
		ReturnValuesOnConditionCheckFailure: types.ReturnValuesOnConditionCheckFailureAllOld,
	})
	if refused, ok := errors.AsType[*types.ConditionalCheckFailedException](err); ok {
		if stored, ok := refused.Item["data"].(*types.AttributeValueMemberS); ok {
			return []byte(stored.Value), nil
		}
	}
	if err != nil {
		return nil, err
	}
	response, err := confirm(ctx, event)
	if err != nil {
		return nil, err
	}
	_, err = h.Client.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName:                &h.Table,
		Key:                      item{"id": text(key)},
		UpdateExpression:         new("SET #status = :status, #data = :data, expiration = :expiration"),
		ExpressionAttributeNames: map[string]string{"#status": "status", "#data": "data"},
		ExpressionAttributeValues: item{
			":status": text("COMPLETED"), ":data": text(string(response)), ":expiration": seconds(now.Add(24 * time.Hour)),
		},
	})
	return response, err
}

func confirm(ctx context.Context, event []byte) ([]byte, error) {
	var order workload.Order
	if err := json.Unmarshal(event, &order); err != nil {
		return nil, err
	}
	receipt, err := workload.Confirm(ctx, order)
	if err != nil {
		return nil, err
	}
	return json.Marshal(receipt)
}

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func seconds(t time.Time) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(t.Unix(), 10)}
}
