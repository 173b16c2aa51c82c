// Package emf reports idempotent calls to CloudWatch as log lines in embedded
// metric format. On Lambda that takes no client, request or permission.
//
//	config.Observer = emf.MustNew(emf.Config{Namespace: "Payments"})
package emf

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/sweep"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
)

// Observer is a value for idempotency.Config.Observer.
type Observer = func(context.Context, idempotency.Event)

// New returns an observer that writes one line for each call. It is safe for
// concurrent use, and may serve any number of wrapped functions.
func New(config Config) (Observer, error) {
	w, err := newWriter(config)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, event idempotency.Event) {
		var room [maxMeasures]measure
		w.write(ctx, event.Name, appendMeasures(room[:0], event), string(event.Outcome), event.Key)
	}, nil
}

// Sweeps returns a value for sweep.Config.Observer, which writes one line for
// each function of a sweep.
func Sweeps(config Config) (func(context.Context, string, sweep.Report), error) {
	w, err := newWriter(config)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, name string, report sweep.Report) {
		w.write(ctx, name, sweepMeasures(report), "swept", "")
	}, nil
}

func newWriter(config Config) (*writer, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, fmt.Errorf("emf: %w", err)
	}
	w := &writer{out: config.Writer, level: levelToPass()}
	w.directive = appendString([]byte(`,"CloudWatchMetrics":[{"Namespace":`), config.Namespace)
	w.directive = appendString(append(w.directive, `,"Dimensions":[[`...), nameMember)
	for _, name := range config.dimensionNames() {
		w.directive = appendString(append(w.directive, ','), name)
		w.dimensions = appendMember(w.dimensions, name, config.Dimensions[name])
	}
	w.directive = append(w.directive, `]],"Metrics":[`...)
	return w, nil
}

// MustNew is New for start-up code: it panics on a bad Config.
func MustNew(config Config) Observer {
	return idempotency.Must(New(config))
}

type writer struct {
	// directive and dimensions are the parts that all lines share.
	directive, dimensions []byte
	level                 string

	mu   sync.Mutex // guards the rest
	out  io.Writer
	line []byte
}

func (w *writer) write(ctx context.Context, name string, measures []measure, outcome, key string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.line = w.appendLine(ctx, w.line[:0], name, measures, outcome, key)
	_, _ = w.out.Write(w.line) // A lost metric must not fail the call.
}

func (w *writer) appendLine(ctx context.Context, line []byte, name string, measures []measure, outcome, key string) []byte {
	now := time.Now()
	line = strconv.AppendInt(append(line, `{"_aws":{"Timestamp":`...), now.UnixMilli(), 10)
	line = append(line, w.directive...)
	for i, m := range measures {
		if i > 0 {
			line = append(line, ',')
		}
		line = appendAll(line, `{"Name":"`, m.name, `","Unit":"`, m.unit, `"}`)
	}
	line = appendMember(append(line, `]}]}`...), nameMember, dimensionValue(name))
	line = append(line, w.dimensions...)
	for _, m := range measures {
		line = strconv.AppendFloat(appendAll(line, `,"`, m.name, `":`), m.value, 'f', -1, 64)
	}
	if w.level != "" {
		// Lambda believes a line's level only beside a valid timestamp.
		line = appendMember(line, levelMember, w.level)
		line = append(now.UTC().AppendFormat(appendAll(line, `,"`, timeMember, `":"`), time.RFC3339Nano), '"')
	}
	line = appendMember(line, outcomeMember, outcome)
	if key != "" {
		line = appendMember(line, keyMember, key)
	}
	if invocation, ok := lambdacontext.FromContext(ctx); ok && invocation.AwsRequestID != "" {
		line = appendMember(line, requestMember, invocation.AwsRequestID)
	}
	return append(line, "}\n"...)
}

func appendAll(line []byte, texts ...string) []byte {
	for _, text := range texts {
		line = append(line, text...)
	}
	return line
}

func appendMember(line []byte, name, value string) []byte {
	line = canon.AppendQuoted(append(line, ','), name)
	return appendString(append(line, ':'), value)
}

func appendString(line []byte, text string) []byte {
	return canon.AppendQuoted(line, strings.ToValidUTF8(text, "\ufffd"))
}
