package powertools_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

// pythonResult is what the recorded function returned for the order.
const pythonResult = `{"statusCode":200,"body":"café","n":1.5,"list":[1,null,true]}`

type attributes map[string]struct{ S, N string }

// item moves the recorded times to the present.
func (a attributes) item(lease time.Duration) map[string]types.AttributeValue {
	now := time.Now()
	times := map[string]int64{
		"expiration": now.Add(time.Hour).Unix(), "in_progress_expiration": now.Add(lease).UnixMilli(),
		":now": now.Unix(), ":now_in_millis": now.UnixMilli(),
	}
	item := map[string]types.AttributeValue{}
	for name, value := range a {
		item[name] = &types.AttributeValueMemberS{Value: value.S}
		if value.N != "" {
			item[name] = &types.AttributeValueMemberN{Value: strconv.FormatInt(times[name], 10)}
		}
	}
	return item
}

// recording is what Powertools for Python sent and stored for one call.
type recording struct {
	InProgress, Completed attributes
	Requests              []struct {
		PutItem struct {
			Item, ExpressionAttributeValues attributes
			ConditionExpression             string
			ExpressionAttributeNames        map[string]string
		}
	}
}

type pythonTable struct {
	recording
	t      *testing.T
	client *dynamodb.Client
	name   string
	config idempotency.Config
}

func eachRecording(t *testing.T, test func(*testing.T, pythonTable)) {
	var vectors struct {
		Items struct{ Python map[string]recording }
	}
	require.NoError(t, json.Unmarshal(rig.Must(rig.ReadFile("testdata/powertools-vectors.json"))(t), &vectors))
	require.Len(t, vectors.Items.Python, 4)
	for name, recorded := range vectors.Items.Python {
		t.Run(name, func(t *testing.T) {
			server := rig.Use(rig.StartMinidyn(t.Context()))(t)
			p := pythonTable{recording: recorded, t: t, client: rig.DynamoDB(server.URL), config: idempotency.Config{
				Name: "fn.app.handler", KeyPath: "id", Format: idempotency.PowertoolsPython,
				StoreTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler),
			}}
			var options dynamostore.Options
			var sortKey []string
			if _, sorted := recorded.Completed["sk"]; sorted {
				options, sortKey = dynamostore.Options{SortKeyAttr: "sk", StaticPartitionValue: "idempotency#fn"}, []string{"sk"}
			}
			if _, validated := recorded.Completed["validation"]; validated {
				p.config.FingerprintPath = "amount"
			}
			p.name = rig.Must(rig.CreateTable(t.Context(), server.URL, "id", sortKey...))(t)
			p.config.Store = dynamostore.New(p.client, p.name, &options)
			test(t, p)
		})
	}
}

func (p pythonTable) invoke(event string, body work) answer {
	return invoke(p.t.Context(), p.config, event, body)
}

func (p pythonTable) put(recorded attributes, lease time.Duration) {
	rig.Must(p.client.PutItem(p.t.Context(), &dynamodb.PutItemInput{TableName: &p.name, Item: recorded.item(lease)}))(p.t)
}

// claim sends Python's recorded claim, and reports whether its function would run.
func (p pythonTable) claim() bool {
	put := p.Requests[0].PutItem
	_, err := p.client.PutItem(p.t.Context(), &dynamodb.PutItemInput{
		TableName: &p.name, Item: put.Item.item(time.Minute), ConditionExpression: &put.ConditionExpression,
		ExpressionAttributeNames: put.ExpressionAttributeNames, ExpressionAttributeValues: put.ExpressionAttributeValues.item(0),
	})
	if err != nil {
		require.ErrorAs(p.t, err, new(*types.ConditionalCheckFailedException))
	}
	return err == nil
}

func TestPythonsItemsReplayAndKeepUsOut(t *testing.T) {
	eachRecording(t, func(t *testing.T, p pythonTable) {
		p.put(p.Completed, time.Minute)
		assert.JSONEq(t, pythonResult, p.invoke(order, returning(`"again"`)).Result)
		if p.config.FingerprintPath != "" {
			assert.Equal(t, answer{ErrorType: "MismatchError"}, p.invoke(`{"id": "order-1", "amount": 999}`, returning(paid)))
		}

		p.put(p.InProgress, time.Minute)
		assert.Equal(t, answer{ErrorType: "InProgressError"}, p.invoke(order, returning(paid)))

		p.put(p.InProgress, -time.Second)
		assert.Equal(t, answer{Result: "2"}, p.invoke(order, func(ctx context.Context) (string, error) {
			return strconv.Itoa(idempotency.AttemptFrom(ctx).Number), nil
		}))
	})
}

func TestOurItemHasWhatPythonsHas(t *testing.T) {
	eachRecording(t, func(t *testing.T, p pythonTable) {
		p.invoke(order, func(context.Context) (string, error) {
			assert.False(t, p.claim(), "while we run")
			return pythonResult, nil
		})
		assert.False(t, p.claim(), "once we have completed")

		items := rig.Must(p.client.Scan(t.Context(), &dynamodb.ScanInput{TableName: &p.name}))(t).Items
		require.Len(t, items, 1)
		for name, want := range p.Completed {
			switch got, _ := items[0][name].(*types.AttributeValueMemberS); {
			case name == "data" && got != nil:
				assert.JSONEq(t, want.S, got.Value)
			case want.S != "":
				assert.Equal(t, &types.AttributeValueMemberS{Value: want.S}, got, name)
			}
		}
	})
}

func TestPythonsClaimFollowsOurErrorButNotAFinalOne(t *testing.T) {
	eachRecording(t, func(t *testing.T, p pythonTable) {
		p.invoke(order, failing(errors.New("down")))
		letLeaseEnd()
		assert.True(t, p.claim())
	})
	eachRecording(t, func(t *testing.T, p pythonTable) {
		p.invoke(order, failing(idempotency.Final(DeclinedError{})))
		letLeaseEnd()
		assert.False(t, p.claim())
	})
}
