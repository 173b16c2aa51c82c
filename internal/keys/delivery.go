package keys

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// The paths that identify one record of a batch across its deliveries.
const (
	SQSDelivery = "messageId"
	// An eventID is a shard and a sequence number, which another stream can have too.
	KinesisDelivery  = "[eventSourceARN || 'none', eventID]"
	DynamoDBDelivery = "eventID"
)

// BatchKeyPath returns the path that serves a batch whose source has the given
// delivery path. A whole SQS record differs each time, so its ID stands for it.
func BatchKeyPath(rules Rules, delivery string) string {
	whole := strings.TrimSpace(rules.KeyPath) == "@" && delivery == SQSDelivery && rules.Format == persistence.Native
	if whole || rules.KeyPath == "" {
		return delivery
	}
	return rules.KeyPath
}

// checkStable refuses an event that differs from one delivery to the next, so
// that its hash would never be seen twice. The remedy names a Config field.
func checkStable(value any, field string) error {
	what, adapter := describeSelection(value)
	if what == "" {
		return nil
	}
	remedy := "set " + field + " to a part that does not"
	if adapter != "" {
		remedy = "use " + adapter + ", or " + remedy
	}
	return fmt.Errorf("%s differs on every delivery: %s", what, remedy)
}

// describeSelection looks through the lists and objects that an expression has built.
func describeSelection(value any) (what, adapter string) {
	var parts []any
	switch v := value.(type) {
	case canon.Node:
		return describeDelivery(v)
	case []any:
		parts = v
	case map[string]any:
		parts = slices.Collect(maps.Values(v))
	}
	for _, part := range parts {
		if what, adapter = describeSelection(part); what != "" {
			break
		}
	}
	return what, adapter
}

func describeDelivery(n canon.Node) (what, adapter string) {
	if n.Kind() == canon.Array {
		return describeBatch(n)
	}
	switch e := envelopeOf(n); {
	case e.isSQSMessage():
		return "an SQS message", "batch.SQS"
	case e.source == "aws:kafka", e.source == "SelfManagedKafka", e.source == "aws:mq", e.source == "aws:amq", e.source == "aws:rmq", e.source == "aws:docdb":
		return "a batch from " + e.source, ""
	case e.requestContext != canon.Node{} && e.httpRoute:
		return "an HTTP request", "package httpkey"
	case e.requestContext != canon.Node{} && isWebSocket(e.requestContext):
		return "a WebSocket event", ""
	case e.records != canon.Node{}:
		return describeBatch(e.records)
	}
	return "", ""
}

// describeBatch goes by the first record. A stream's records are stable, but
// a retry groups them differently.
func describeBatch(records canon.Node) (what, adapter string) {
	for record := range records.Elements() {
		switch e := envelopeOf(record); {
		case e.source == "aws:sqs", e.isSQSMessage():
			return "an SQS batch", "batch.SQS"
		case e.source == "aws:kinesis":
			return "a Kinesis batch", "batch.Kinesis"
		case e.source == "aws:dynamodb":
			return "a DynamoDB Streams batch", "batch.DynamoDB"
		}
		break
	}
	return "", ""
}

func isWebSocket(requestContext canon.Node) bool {
	for name := range requestContext.Members() {
		if string(name.Text()) == "messageDirection" {
			return true
		}
	}
	return false
}

// envelope holds the members by which AWS's events are told apart.
type envelope struct {
	source                        string
	records, requestContext       canon.Node
	receipt, messageID, httpRoute bool
}

// isSQSMessage also knows one without its source, as a test or a poller builds it.
func (e envelope) isSQSMessage() bool { return e.receipt && (e.source == "aws:sqs" || e.messageID) }

func envelopeOf(n canon.Node) (e envelope) {
	if n.Kind() != canon.Object {
		return e
	}
	for name, value := range n.Members() {
		switch string(name.Text()) {
		case "eventSource":
			if value.Kind() == canon.String {
				e.source = string(value.Text())
			}
		case "Records":
			if value.Kind() == canon.Array {
				e.records = value
			}
		case "receiptHandle":
			e.receipt = true
		case "messageId":
			e.messageID = true
		case "requestContext":
			if value.Kind() == canon.Object {
				e.requestContext = value
			}
		case "httpMethod", "rawPath", "routeKey":
			e.httpRoute = true
		}
	}
	return e
}
