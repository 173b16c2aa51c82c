package batch_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lambdaonce/lambdaonce/idempotency/batch"
)

// items draws DynamoDB items as untyped JSON, some with a mistake.
func items(depth int) *rapid.Generator[map[string]any] {
	type object = map[string]any
	attribute := rapid.Custom(func(t *rapid.T) any {
		text := rapid.String().Draw(t, "text")
		choices := []any{
			object{"S": text}, object{"N": "-1.50"}, object{"BOOL": true}, object{"BOOL": false}, object{"NULL": true},
			object{"B": []byte(text)}, object{"SS": []string{text}}, object{"NS": []string{"1"}}, object{"BS": [][]byte{{1}}},
		}
		if rapid.IntRange(0, 30).Draw(t, "mistake") == 17 {
			choices = []any{
				nil, text, object{}, object{"s": text}, object{"S": 1}, object{"N": 1}, object{"BOOL": text},
				object{"M": []any{}}, object{"L": object{}}, object{"S": text, "N": "1"},
			}
		} else if depth > 0 {
			inner := items(depth-1).Draw(t, "inner")
			choices = append(choices, object{"M": inner}, object{"L": []any{}}, object{"L": []any{choices[0], object{"M": inner}}})
		}
		return rapid.SampledFrom(choices).Draw(t, "attribute")
	})
	return rapid.MapOfN(rapid.String(), attribute, 0, 3)
}

func TestADynamoDBRecordArrivesAsAWSWouldDecodeIt(t *testing.T) {
	image := rapid.OneOf(items(2).AsAny(), items(2).AsAny(), rapid.SampledFrom([]any{nil, nil, nil, 1}))
	rapid.Check(t, func(t *rapid.T) {
		data, err := json.Marshal(map[string]any{"Records": []any{map[string]any{"eventID": "e", "dynamodb": map[string]any{
			"SequenceNumber": "1", "Keys": items(0).Draw(t, "keys"), "NewImage": image.Draw(t, "new"), "oldImage": image.Draw(t, "old"),
		}}}})
		require.NoError(t, err)
		var got []events.DynamoDBEventRecord
		handler, err := batch.DynamoDB(func(_ context.Context, record events.DynamoDBEventRecord) error {
			got = append(got, record)
			return nil
		}, defaults())
		require.NoError(t, err)

		failed := failuresOf(t.Context(), t, handler, data)

		if want := new(events.DynamoDBEvent); json.Unmarshal(data, want) == nil {
			assert.Equal(t, want.Records, got)
		} else {
			assert.Equal(t, []string{"1"}, failed)
		}
	})
}
