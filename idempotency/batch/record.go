package batch

import (
	"context"
	"encoding/json"
	"errors"
	"math"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/json/govalue"
	"github.com/lambdaonce/lambdaonce/internal/source"
)

// Record is one message of a batch. Its type says which source a handler serves.
type Record interface {
	events.SQSMessage | events.KinesisEventRecord | events.DynamoDBEventRecord |
		events.KafkaRecord | events.S3EventRecord | events.SNSEventRecord
}

type recordKey struct{}

// RecordFrom returns the record that a function or a hook was called for, or
// false if there is none of that type.
func RecordFrom[R Record](ctx context.Context) (R, bool) {
	record, ok := ctx.Value(recordKey{}).(R)
	return record, ok
}

func sourceOf[R Record]() *source.Batch {
	switch any((*R)(nil)).(type) {
	case *events.SQSMessage:
		return source.SQS
	case *events.KinesisEventRecord:
		return source.Kinesis
	case *events.DynamoDBEventRecord:
		return source.DynamoDB
	case *events.KafkaRecord:
		return source.Kafka
	case *events.S3EventRecord:
		return source.S3
	default:
		return source.SNS
	}
}

// decodeRecord gives what encoding/json would.
func decodeRecord[R Record](node canon.Node) (record R, err error) {
	switch target := any(&record).(type) {
	case *events.DynamoDBEventRecord:
		*target, err = decodeChange(node)
	case *events.KafkaRecord:
		*target, err = decodeKafka(node)
	default:
		record, err = govalue.Decode[R](node, govalue.Floats)
	}
	return record, err
}

// decodeKafka takes the bytes of headers signed or unsigned. Both are sent, and
// aws-lambda-go refuses those over 127. It also takes a partition in quotes, as Pipes may send.
func decodeKafka(node canon.Node) (events.KafkaRecord, error) {
	read, err := govalue.Decode[struct {
		events.KafkaRecord
		Partition json.Number          `json:"partition"`
		Headers   []map[string][]int16 `json:"headers"`
	}](node, govalue.Floats)
	record := read.KafkaRecord
	if err == nil && read.Partition != "" {
		record.Partition, err = read.Partition.Int64()
	}
	if read.Headers != nil {
		record.Headers = make([]map[string]events.JSONNumberBytes, len(read.Headers))
	}
	for i, header := range read.Headers {
		record.Headers[i] = make(map[string]events.JSONNumberBytes, len(header))
		for name, numbers := range header {
			value := make([]byte, len(numbers))
			for j, number := range numbers {
				if value[j] = byte(number); number < math.MinInt8 || number > math.MaxUint8 {
					return record, errors.New("a header holds a number that is no byte")
				}
			}
			record.Headers[i][name] = value
		}
	}
	return record, err
}
