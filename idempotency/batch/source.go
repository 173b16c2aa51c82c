package batch

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/keys"
)

const (
	// sqsRetention is the longest that SQS keeps a message.
	sqsRetention = 14 * 24 * time.Hour
	// maxRecords is ten times Lambda's largest batch.
	maxRecords = 100_000
)

// source is all that differs between the services.
type source struct {
	name    string // as in a record's eventSource
	keyPath string // the identity of a delivery
	ttl     time.Duration
	stream  bool // it is told of a failure by sequence number
	label   func(record canon.Node) (label, error)
}

// label is what the runner needs of a record, even one that cannot be decoded.
type label struct {
	id string
	// sequence is the record's place in a stream. It is empty in a queue.
	sequence string
	// ordered says that the record must follow the earlier ones of its group.
	ordered bool
	group   string
}

func sourceOf[R Record]() source {
	switch any((*R)(nil)).(type) {
	case *events.SQSMessage:
		return source{name: "aws:sqs", keyPath: keys.SQSDelivery, ttl: sqsRetention, label: labelSQS}
	case *events.KinesisEventRecord:
		return source{name: "aws:kinesis", keyPath: keys.KinesisDelivery, stream: true, label: labelKinesis}
	default:
		return source{name: "aws:dynamodb", keyPath: keys.DynamoDBDelivery, stream: true, label: labelDynamoDB}
	}
}

func labelSQS(record canon.Node) (label, error) {
	l := label{id: text(record, "messageId")}
	if l.id == "" {
		return l, errors.New("has no messageId")
	}
	// Standard queues have MessageGroupId too, for fairness, and promise no order.
	if l.ordered = strings.HasSuffix(text(record, "eventSourceARN"), ".fifo"); l.ordered {
		l.group = text(member(record, "attributes"), "MessageGroupId")
	}
	return l, nil
}

func labelKinesis(record canon.Node) (label, error) {
	kinesis := member(record, "kinesis")
	return labelStream(record, text(kinesis, "sequenceNumber"), text(kinesis, "partitionKey"))
}

func labelDynamoDB(record canon.Node) (label, error) {
	change, item := member(record, "dynamodb"), ""
	if keys := member(change, "Keys"); keys != (canon.Node{}) {
		canonical, err := canon.Append(nil, keys)
		if err != nil {
			return label{}, fmt.Errorf("has unreadable Keys: %w", err)
		}
		item = string(canonical)
	}
	return labelStream(record, text(change, "SequenceNumber"), item)
}

func labelStream(record canon.Node, sequence, partition string) (label, error) {
	l := label{id: cmp.Or(text(record, "eventID"), sequence), sequence: sequence, ordered: true, group: partition}
	if l.id == "" {
		return l, errors.New("has no eventID and no sequence number")
	}
	return l, nil
}

// split finds the messages of an event. Their raw bytes are the event's own.
// A record that has no ID makes the whole event an error.
func (s source) split(event []byte) ([]message, error) {
	doc, err := canon.Parse(event)
	if err != nil {
		return nil, err
	}
	defer doc.Release()
	records := member(doc.Root(), "Records")
	if is(records, canon.Null) { // as encoding/json writes an empty batch
		return nil, nil
	} else if !is(records, canon.Array) {
		return nil, errors.New("it has no list of Records")
	}

	count := records.Len()
	if count > maxRecords {
		return nil, fmt.Errorf("it has %d records, and the limit is %d", count, maxRecords)
	}
	messages := make([]message, 0, count)
	for record := range records.Elements() {
		if name := text(record, "eventSource"); name != "" && name != s.name {
			return nil, fmt.Errorf("record %d is from %.40q", len(messages), name)
		}
		l, err := s.label(record)
		if err != nil {
			return nil, fmt.Errorf("record %d %w", len(messages), err)
		}
		messages = append(messages, message{label: l, index: len(messages), raw: record.Raw()})
	}
	return messages, nil
}

// member finds a member as encoding/json does: the last one, in any letter case.
// It returns the zero Node if there is none.
func member(object canon.Node, name string) (found canon.Node) {
	if is(object, canon.Object) {
		for spelling, value := range object.Members() {
			if spelling.EqualFold([]byte(name)) {
				found = value
			}
		}
	}
	return found
}

func text(object canon.Node, name string) string {
	if value := member(object, name); is(value, canon.String) {
		return string(value.Text())
	}
	return ""
}

func is(n canon.Node, kind canon.Kind) bool { return n != canon.Node{} && n.Kind() == kind }
