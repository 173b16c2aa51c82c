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

func withRecord[R Record](ctx context.Context, record R) context.Context {
	return context.WithValue(ctx, recordKey{}, record)
}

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

// decodeChange reads the items itself: aws-lambda-go builds each twice, with a
// map for every value, which would be most of the time that a batch takes.
func decodeChange(node canon.Node) (events.DynamoDBEventRecord, error) {
	type change struct {
		events.DynamoDBStreamRecord
		Keys, NewImage, OldImage item
	}
	type record struct {
		events.DynamoDBEventRecord
		Change change `json:"dynamodb"`
	}
	read, err := govalue.Decode[record](node, govalue.Floats)
	whole := read.DynamoDBEventRecord
	whole.Change = read.Change.DynamoDBStreamRecord
	whole.Change.Keys, whole.Change.NewImage, whole.Change.OldImage = read.Change.Keys, read.Change.NewImage, read.Change.OldImage
	return whole, err
}

type item map[string]events.DynamoDBAttributeValue

func (i *item) UnmarshalJSON(data []byte) error {
	doc, err := canon.Parse(data)
	if err != nil {
		return err
	}
	defer doc.Release()
	switch doc.Root().Kind() {
	case canon.Object:
		*i, err = readItem(doc.Root())
	case canon.Null:
	default:
		err = errors.New("an item is not an object")
	}
	return err
}

func readItem(object canon.Node) (item, error) {
	read := item{}
	for name, value := range object.Members() {
		attribute, err := readAttribute(value)
		if err != nil {
			return nil, err
		}
		read[source.Text(name)] = attribute
	}
	return read, nil
}

// readAttribute leaves binary values, sets and all mistakes to aws-lambda-go.
func readAttribute(node canon.Node) (attribute events.DynamoDBAttributeValue, _ error) {
	switch label, value := onlyMember(node); {
	case label == "S" && value.Kind() == canon.String:
		return events.NewStringAttribute(source.Text(value)), nil
	case label == "N" && value.Kind() == canon.String:
		return events.NewNumberAttribute(source.Text(value)), nil
	case label == "BOOL" && (value.Kind() == canon.True || value.Kind() == canon.False):
		return events.NewBooleanAttribute(value.Kind() == canon.True), nil
	case label == "NULL":
		return events.NewNullAttribute(), nil
	case label == "M" && value.Kind() == canon.Object:
		members, err := readItem(value)
		return events.NewMapAttribute(members), err
	case label == "L" && value.Kind() == canon.Array:
		list := []events.DynamoDBAttributeValue{}
		for element := range value.Elements() {
			read, err := readAttribute(element)
			if err != nil {
				return read, err
			}
			list = append(list, read)
		}
		return events.NewListAttribute(list), nil
	}
	err := attribute.UnmarshalJSON(node.Raw())
	return attribute, err
}

// onlyMember returns "" unless the node is an object with one member.
func onlyMember(node canon.Node) (label string, value canon.Node) {
	if node.Kind() == canon.Object {
		for name, member := range node.Members() {
			if value != (canon.Node{}) {
				return "", value
			}
			label, value = string(name.Text()), member
		}
	}
	return label, value
}
