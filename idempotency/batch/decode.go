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
// notification unless T is made for the notification, and not for its message.
func SQSBody[T any](record events.SQSMessage) (T, error) {
	value, err := decodeJSON[T]("the body", []byte(record.Body))
	if strings.Contains(record.Body, `"TopicArn"`) {
		envelope, ok := notificationIn(record)
		if ok && envelope.TopicArn != "" && (drops[T](`{"Message":"{}"}`) || fillsMore(envelope.Message, value)) {
			return value, errors.New("the body is an SNS notification; use batch.SNSBody, or turn on raw message delivery")
		}
	}
	return value, err
}

// fillsMore reports whether an envelope's content sets a field that the envelope left zero.
func fillsMore[T any](content string, fromEnvelope T) bool {
	fromContent, _ := jsonio.Decode[T]([]byte(content)) // What does not fit sets nothing.
	outer, inner := reflect.Indirect(reflect.ValueOf(fromEnvelope)), reflect.Indirect(reflect.ValueOf(fromContent))
	for i := 0; outer.Kind() == reflect.Struct && inner.Kind() == reflect.Struct && i < outer.NumField(); i++ {
		if outer.Field(i).IsZero() && !inner.Field(i).IsZero() {
			return true
		}
	}
	return false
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

// envelopes are AWS's wrappings around a JSON payload, by members that tell them. A type
// that takes none of the probe's members has no place for what they carry.
var envelopes = []struct{ name, telltale, member, probe string }{
	{"an EventBridge event", "detail-type", "Detail", `{"detail":1,"detail-type":1,"resources":1}`},
	{"a record from a Lambda destination", "requestPayload", "RequestPayload", `{"requestPayload":1,"responsePayload":1,"requestContext":1}`},
}

// checkEnvelope refuses an envelope whose content a T has no place for.
func checkEnvelope[T any](what string, data []byte) error {
	for _, envelope := range envelopes {
		if !bytes.Contains(data, []byte(`"`+envelope.telltale+`"`)) || !drops[T](envelope.probe) {
			continue
		}
		found, _ := jsonio.Decode[struct { // What does not fit is no envelope.
			Type           string `json:"detail-type"`
			Source         string
			Detail         map[string]json.RawMessage
			RequestContext struct{ Condition string }
		}](data)
		if found.Type != "" && found.Source != "" && len(found.Detail) > 0 || found.RequestContext.Condition != "" {
			return fmt.Errorf("%s is %s; decode it into a struct{ %s %v }", what, envelope.name, envelope.member, reflect.TypeFor[T]())
		}
	}
	return nil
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
	}
	return value, checkEnvelope[T](what, data)
}
