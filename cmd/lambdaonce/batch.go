package main

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/internal/format"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
	"github.com/lambdaonce/lambdaonce/internal/source"
)

// batchNames lists the values of --batch.
func batchNames() string {
	var names []string
	for _, from := range source.Batches {
		names = append(names, from.Name)
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}

// batchSourceOf returns the value of --batch that suits an event, or "".
func batchSourceOf(event []byte) string {
	doc, err := canon.Parse(event)
	if err != nil {
		return ""
	}
	defer doc.Release()
	kind := source.Of(doc.Root())
	for _, from := range source.Batches {
		if kind != nil && kind.Adapter == from.Kind.Adapter {
			return from.Name
		}
	}
	return ""
}

func (f *finder) messageKeys() ([]target, error) {
	i := slices.IndexFunc(source.Batches, func(from *source.Batch) bool { return strings.EqualFold(from.Name, f.batch) })
	if i < 0 {
		return nil, exitUsage.errorf("--batch is %q: use %s", f.batch, batchNames())
	}
	from := source.Batches[i]
	if f.rules.KeyPath == "" && format.Of(format.ByName[f.format]).Shared {
		return nil, exitUsage.errorf("--batch needs --key-path in a Powertools format")
	}
	defaultKey := f.rules.KeyPath == ""
	f.rules.KeyPath = from.KeyPath(f.rules.KeyPath, format.ByName[f.format])
	deriver, err := f.deriver()
	if err != nil {
		return nil, err
	}
	event, err := f.readJSON("event", f.event)
	if err != nil {
		return nil, err
	}
	delivery, err := splitBatch(from, event)
	if suits := batchSourceOf(event); suits != "" && suits != from.Name {
		return nil, exitUsage.errorf("the event is from %s, and --batch is %s", suits, f.batch)
	} else if err != nil {
		return nil, exitUsage.errorf("the event is neither %s nor one of its records: %w", from.Kind.Name, err)
	}

	var targets []target
	derive := f.selector(deriver)
	for _, record := range delivery.Records {
		if f.given("message") == "" || record.ID == f.message {
			found := derive(record.JSON())
			if record.Tombstone && found.Error.err != nil {
				id, err := deriver.FromTombstone(f.tenant, record.JSON())
				found = target{Key: id.Key, Error: failure{exitUsage.fromLibrary(err)}}
			}
			if record.Defect != nil && defaultKey { // No handler would have used that key.
				found = target{Error: failure{exitUsage.errorf("%w", record.Defect)}}
			}
			found.Message = record.ID
			targets = append(targets, found)
		}
	}
	switch {
	case len(delivery.Records) == 0:
		return nil, exitUsage.errorf("the batch is empty")
	case len(targets) == 0:
		return nil, exitUsage.errorf("none of the batch's %d messages has the ID %q", len(delivery.Records), f.message)
	}
	return targets, nil
}

// splitBatch takes Lambda's event, one of its records, or what
// `aws sqs receive-message` prints, whose names differ only in letter case.
func splitBatch(from *source.Batch, event []byte) (*source.Delivery, error) {
	saved, err := jsonio.Decode[struct {
		Records, Event json.RawMessage
		EventSource    string
		Messages       []events.SQSMessage
	}](event)
	switch {
	case err != nil, saved.Records != nil, saved.Event != nil:
	case saved.Messages != nil:
		if event, err = jsonio.Encode(saved.Messages); err != nil {
			return nil, err
		}
	case from != source.Kafka || saved.EventSource != "": // Otherwise it would lack its cluster, and get another key.
		event = slices.Concat([]byte("["), event, []byte("]"))
	}
	return from.Split(event)
}
