package batch

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
)

// Whole is the decoder for a function that takes the record itself.
func Whole[R Record](record R) (R, error) { return record, nil }

// SQSBody is the decoder for a queue whose messages are JSON. It refuses an SNS
// notification unless T has a place for its Message.
func SQSBody[T any](record events.SQSMessage) (T, error) {
	if strings.Contains(record.Body, `"TopicArn"`) && drops[T](`{"Message":"{}"}`) {
		if envelope, ok := notificationIn(record); ok && envelope.TopicArn != "" {
			var none T
			return none, errors.New("the body is an SNS notification; use batch.SNSBody, or turn on raw message delivery")
		}
	}
	return decodeJSON[T]("the body", []byte(record.Body))
}

// SNSBody is the decoder for a queue that subscribes to a topic of JSON messages,
// without raw message delivery.
func SNSBody[T any](record events.SQSMessage) (T, error) {
	envelope, ok := notificationIn(record)
	if !ok {
		var none T
		return none, errors.New("the body is not an SNS notification; with raw message delivery, use batch.SQSBody")
	}
	return decodeJSON[T]("the SNS message", []byte(envelope.Message))
}

type notification struct{ Type, TopicArn, Message string }

func notificationIn(record events.SQSMessage) (notification, bool) {
	envelope, err := jsonio.Decode[notification]([]byte(record.Body))
	return envelope, err == nil && envelope.Type == "Notification"
}

// losesDetail reports whether data is an EventBridge event whose content a T has no place for.
func losesDetail[T any](data []byte) bool {
	if !bytes.Contains(data, []byte(`"detail-type"`)) || !drops[T](`{"detail":1,"detail-type":1,"resources":1}`) {
		return false
	}
	event, err := jsonio.Decode[struct {
		Type   string `json:"detail-type"`
		Source string
		Detail map[string]json.RawMessage
	}](data)
	return err == nil && event.Type != "" && event.Source != "" && len(event.Detail) > 0
}

// drops reports whether a T ignores every member of an object.
func drops[T any](object string) bool {
	empty, _ := jsonio.Decode[T]([]byte(`{}`)) // Only the difference matters.
	full, err := jsonio.Decode[T]([]byte(object))
	return err == nil && reflect.DeepEqual(empty, full)
}

// KinesisData is the decoder for a stream whose records are JSON.
func KinesisData[T any](record events.KinesisEventRecord) (T, error) {
	return decodeJSON[T]("the data", record.Kinesis.Data)
}

// SNSMessage is the decoder for a topic of JSON messages that invokes the function.
func SNSMessage[T any](record events.SNSEventRecord) (T, error) {
	return decodeJSON[T]("the message", []byte(record.SNS.Message))
}

// KafkaValue is the decoder for a topic whose values are JSON. If T is a pointer,
// a tombstone is nil. Otherwise it is refused.
func KafkaValue[T any](record events.KafkaRecord) (none T, _ error) {
	if record.Value == "" {
		if reflect.TypeFor[T]().Kind() == reflect.Pointer {
			return none, nil
		}
		return none, fmt.Errorf("it is a tombstone, which has no value; to take that as nil, use batch.KafkaValue[*%v]", reflect.TypeFor[T]())
	}
	value, err := base64.StdEncoding.DecodeString(record.Value)
	if err != nil {
		return none, fmt.Errorf("decoding the value: %w", err)
	}
	return decodeJSON[T]("the value", value)
}

func decodeJSON[T any](what string, data []byte) (T, error) {
	data = canon.TrimBOM(data)
	value, err := jsonio.Decode[T](data)
	if err != nil {
		return value, fmt.Errorf("decoding %s: %w", what, err)
	}
	// Null fits every type, and would have the function run on a zero value.
	if string(bytes.TrimSpace(data)) == "null" {
		return value, fmt.Errorf("%s is null", what)
	} else if losesDetail[T](data) {
		return value, fmt.Errorf("%s is an EventBridge event; decode it into a struct{ Detail %v }", what, reflect.TypeFor[T]())
	}
	return value, nil
}
