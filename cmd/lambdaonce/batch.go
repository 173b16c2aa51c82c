package main

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// deliveryPaths are package batch's default key paths, by source.
var deliveryPaths = map[string]string{"sqs": keys.SQSDelivery, "kinesis": keys.KinesisDelivery, "dynamodb": keys.DynamoDBDelivery}

// label is what names a message and its source.
type label struct{ MessageID, EventID, EventSource string }

func (l label) source() string { return strings.TrimPrefix(l.EventSource, "aws:") }

// batchSourceOf returns the value of --batch that suits an event, or "".
func batchSourceOf(event []byte) string {
	batch, err := jsonio.Decode[struct{ Records []label }](event)
	if err != nil || len(batch.Records) == 0 || deliveryPaths[batch.Records[0].source()] == "" {
		return ""
	}
	return batch.Records[0].source()
}

func (f *finder) messageKeys() ([]target, error) {
	deliveryPath, known := deliveryPaths[f.batch]
	if !known {
		return nil, exitUsage.errorf("--batch is %q: use sqs, kinesis or dynamodb", f.batch)
	}
	if f.rules.KeyPath == "" && formats[f.format] != persistence.Native {
		return nil, exitUsage.errorf("--batch needs --key-path in a Powertools format")
	}
	f.rules.KeyPath = keys.BatchKeyPath(keys.Rules{KeyPath: f.rules.KeyPath, Format: formats[f.format]}, deliveryPath)
	deriver, err := f.deriver()
	if err != nil {
		return nil, err
	}
	event, err := f.readJSON("event", f.event)
	if err != nil {
		return nil, err
	}
	records, err := splitBatch(event)
	if err != nil {
		return nil, exitUsage.errorf("the event is neither a batch nor one of its records: %w", err)
	}

	var targets []target
	derive := f.selector(deriver)
	for i, record := range records {
		l, err := jsonio.Decode[label](record)
		if err != nil {
			return nil, exitUsage.errorf("record %d: %w", i, err)
		} else if l.EventSource != "" && l.source() != f.batch {
			return nil, exitUsage.errorf("record %d is from %.40q, and --batch is %s", i, l.EventSource, f.batch)
		}
		if id := cmp.Or(l.MessageID, l.EventID); f.given("message") == "" || id == f.message {
			found := derive(record)
			found.Message = id
			targets = append(targets, found)
		}
	}
	switch {
	case len(records) == 0:
		return nil, exitUsage.errorf("the batch is empty")
	case len(targets) == 0:
		return nil, exitUsage.errorf("none of the batch's %d messages has the ID %q", len(records), f.message)
	}
	return targets, nil
}

// splitBatch takes Lambda's event, one of its records, or what
// `aws sqs receive-message` prints, whose names differ only in letter case.
func splitBatch(event []byte) ([]json.RawMessage, error) {
	batch, err := jsonio.Decode[struct {
		Records  []json.RawMessage
		Messages []events.SQSMessage
	}](event)
	switch {
	case err != nil, batch.Records != nil:
		return batch.Records, err
	case batch.Messages == nil:
		return []json.RawMessage{event}, nil
	}
	records := make([]json.RawMessage, len(batch.Messages))
	for i, message := range batch.Messages {
		if records[i], err = jsonio.Encode(message); err != nil {
			return nil, err
		}
	}
	return records, nil
}
