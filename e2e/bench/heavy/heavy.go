// Package heavy has the handlers of the memory benchmark, which the programs
// heavy and heavyplain serve with and without this library.
package heavy

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
)

// Event carries its bulk in Data.
type Event[T any] struct {
	ID   string `json:"id"`
	Data T      `json:"data"`
}

// Label is an Event without its bulk, so that decoding it takes no memory.
type Label struct {
	ID string `json:"id"`
}

// Accept does nothing with its input.
func Accept[T any](context.Context, T) (bool, error) { return true, nil }

// Lines returns order lines of the size that the event asks for.
func Lines(_ context.Context, size Event[int]) ([]workload.Item, error) {
	return workload.NewOrder(size.Data, 1).Items, nil
}

// Noise returns bytes whose JSON has that size, and which hardly compress.
func Noise(_ context.Context, size Event[int]) ([]byte, error) {
	noise := make([]byte, size.Data/4*3)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	return noise, err
}

// Read decodes JSON from a reader, through gzip if it is packed.
func Read[T any](r io.Reader, packed bool) (value T, err error) {
	if packed {
		if r, err = gzip.NewReader(r); err != nil {
			return value, err
		}
	}
	err = json.NewDecoder(r).Decode(&value)
	return value, err
}

// Logs decodes what CloudWatch Logs puts into a Kinesis record.
func Logs(record events.KinesisEventRecord) (events.CloudwatchLogsData, error) {
	return Read[events.CloudwatchLogsData](bytes.NewReader(record.Kinesis.Data), true)
}

// Serve answers an HTTP request, and returns the body of its response.
func Serve(ctx context.Context, path string, body io.Reader, packed bool) (response any, err error) {
	switch path {
	case "/orders":
		_, err = Read[Event[workload.Order]](body, packed)
	case "/lines":
		size, err := Read[Event[int]](body, packed)
		if err != nil {
			return nil, err
		}
		return Lines(ctx, size)
	case "/any":
		_, err = Read[json.RawMessage](body, packed)
	}
	return true, err
}
