package emf_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/emf"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

// extract does what the specification has CloudWatch do with a line, and fails
// the test where the line breaks one of its rules.
func extract(t *testing.T, line string) (dimensions map[string]string, metrics map[string]float64) {
	t.Helper()
	require.Equal(t, len(line)-1, strings.IndexAny(line, "\r\n"), "one line")
	var root struct {
		AWS struct {
			Timestamp         int64
			CloudWatchMetrics []struct {
				Namespace  string
				Dimensions [][]string
				Metrics    []struct{ Name, Unit string }
			}
		} `json:"_aws"`
	}
	var members map[string]any
	_, err := canon.Sum([]byte(line))
	require.NoError(t, err, "UTF-8, with no name twice")
	require.NoError(t, json.Unmarshal([]byte(line), &root))
	require.NoError(t, json.Unmarshal([]byte(line), &members))
	assert.WithinDuration(t, time.Now(), time.UnixMilli(root.AWS.Timestamp), time.Hour)
	require.Len(t, root.AWS.CloudWatchMetrics, 1)
	directive := root.AWS.CloudWatchMetrics[0]
	assert.NotEmpty(t, directive.Namespace)
	require.Len(t, directive.Dimensions, 1)
	assert.LessOrEqual(t, len(directive.Dimensions[0]), 30)

	dimensions, metrics = map[string]string{}, map[string]float64{}
	for _, name := range directive.Dimensions[0] {
		require.IsType(t, "", members[name], name)
		dimensions[name] = members[name].(string)
		assert.Regexp(t, `^[ -~]+$`, dimensions[name])
		assert.LessOrEqual(t, len(dimensions[name]), 1024)
	}
	for _, metric := range directive.Metrics {
		require.IsType(t, 0.0, members[metric.Name], metric.Name)
		assert.Contains(t, []string{"Count", "Milliseconds"}, metric.Unit)
		metrics[metric.Name] = members[metric.Name].(float64)
	}
	return dimensions, metrics
}

func lineFor(ctx context.Context, config emf.Config, event idempotency.Event) string {
	var out strings.Builder
	config.Writer = &out
	emf.MustNew(config)(ctx, event)
	return out.String()
}

func TestLineIsPinned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := lambdacontext.NewContext(t.Context(), &lambdacontext.LambdaContext{AwsRequestID: "r-1"})
		line := lineFor(ctx, emf.Config{Namespace: "Shop", Dimensions: map[string]string{"Stage": "prod"}}, idempotency.Event{
			Name: "charge", Key: "charge#ab", Outcome: idempotency.OutcomeCompleted, Attempt: 2, Takeover: true,
			StoreRequests: 2, StoreTime: 9 * time.Millisecond,
		})
		assert.JSONEq(t, `{
			"_aws": {"Timestamp": 946684800000, "CloudWatchMetrics": [{
				"Namespace": "Shop", "Dimensions": [["Name", "Stage"]],
				"Metrics": [
					{"Name": "Calls", "Unit": "Count"}, {"Name": "Runs", "Unit": "Count"}, {"Name": "Takeovers", "Unit": "Count"},
					{"Name": "StoreRequests", "Unit": "Count"}, {"Name": "StoreLatency", "Unit": "Milliseconds"}]}]},
			"Name": "charge", "Stage": "prod", "Calls": 1, "Runs": 1, "Takeovers": 1, "StoreRequests": 2, "StoreLatency": 4.5,
			"Outcome": "completed", "Key": "charge#ab", "RequestId": "r-1"}`, line)
	})
}

func TestLinesPassLambdasLogFilter(t *testing.T) {
	for filter, want := range map[string]string{"": "", "DEBUG": "", "INFO": "", "WARN": "WARN", "ERROR": "ERROR", "FATAL": "FATAL"} {
		t.Setenv("AWS_LAMBDA_LOG_LEVEL", filter)
		line := lineFor(t.Context(), emf.Config{}, idempotency.Event{Name: "f"})
		extract(t, line)
		var seen struct {
			Level     string    `json:"level"`
			Timestamp time.Time `json:"timestamp"`
		}
		require.NoError(t, json.Unmarshal([]byte(line), &seen))
		assert.Equal(t, want, seen.Level)
		assert.Equal(t, want == "", seen.Timestamp.IsZero())

		_, err := emf.New(emf.Config{Dimensions: map[string]string{"level": "gold"}})
		assert.Equal(t, want == "", err == nil)
	}
}

func TestEachOutcomeHasItsMetric(t *testing.T) {
	for outcome, name := range map[idempotency.Outcome]string{
		idempotency.OutcomeReplayed: "Replays", idempotency.OutcomeInProgress: "Conflicts",
		idempotency.OutcomeMismatch: "Mismatches", idempotency.OutcomeFinal: "FinalErrors",
		idempotency.OutcomeFailed: "Failures", idempotency.OutcomeInterrupted: "Interruptions",
		idempotency.OutcomeLeaseLost: "LostLeases", idempotency.OutcomeUnstored: "UnstoredResults",
		idempotency.OutcomeUnprotected: "UnprotectedRuns", idempotency.OutcomeAbandoned: "Abandoned",
		idempotency.OutcomeResultLost: "LostResults", idempotency.OutcomeStoreFailed: "StoreFailures",
		idempotency.OutcomeRefused: "Refusals", idempotency.OutcomeNotStarted: "NotStarted",
	} {
		dimensions, metrics := extract(t, lineFor(t.Context(), emf.Config{}, idempotency.Event{Name: "f", Key: "f#1", Outcome: outcome}))
		assert.Equal(t, map[string]string{"Name": "f"}, dimensions)
		assert.Equal(t, map[string]float64{"Calls": 1, name: 1}, metrics)
	}
}

func TestAnyNameGivesAValidLine(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range []string{`a"b\c`, "café", "cafè", "a\u2028b", "a\nb", "\xff", "", strings.Repeat("é", 256)} {
		dimensions, _ := extract(t, lineFor(t.Context(), emf.Config{}, idempotency.Event{Name: name, Key: name + "#1"}))
		assert.False(t, seen[dimensions["Name"]], "%q shares its metrics", name)
		seen[dimensions["Name"]] = true
	}
}

func TestErrorsStayOutOfTheLine(t *testing.T) {
	secret := errors.New("card 4242")
	assert.NotContains(t, lineFor(t.Context(), emf.Config{}, idempotency.Event{Name: "f", Err: secret, Fault: secret}), "4242")
}

func TestConcurrentCallsAddUp(t *testing.T) {
	var out bytes.Buffer // not safe for concurrent use by itself
	echo := idempotency.MustWrap(func(_ context.Context, n int) (int, error) { return n, nil }, idempotency.Config{
		Name: "echo", Store: memstore.New(), CacheBytes: 1 << 20, Observer: emf.MustNew(emf.Config{Writer: &out}),
	})
	var callers sync.WaitGroup
	for n := range 50 {
		callers.Go(func() {
			for range 3 {
				_, err := echo.Call(t.Context(), n+1)
				assert.NoError(t, err)
			}
		})
	}
	callers.Wait()

	sums := map[string]float64{}
	for line := range strings.Lines(out.String()) {
		_, metrics := extract(t, line)
		for name, value := range metrics {
			sums[name] += value
		}
	}
	delete(sums, "StoreLatency")
	assert.Equal(t, map[string]float64{"Calls": 150, "Runs": 50, "Replays": 100, "CacheHits": 100, "StoreRequests": 100}, sums)
}

func TestBadConfigNamesTheField(t *testing.T) {
	many := map[string]string{}
	for i := range 29 {
		many["d"+strconv.Itoa(i)] = "v"
	}
	dimensions, _ := extract(t, lineFor(t.Context(), emf.Config{Dimensions: many}, idempotency.Event{Name: "f"}))
	assert.Len(t, dimensions, 30)
	many["last"] = "v"

	for _, namespace := range []string{" ", ":x", "AWS/Lambda", "a\nb", "café", strings.Repeat("n", 256)} {
		_, err := emf.New(emf.Config{Namespace: namespace})
		assert.ErrorContains(t, err, "Config.Namespace", namespace)
	}
	for _, dimensions := range []map[string]string{
		many, {"": "v"}, {":a": "v"}, {"é": "v"}, {strings.Repeat("n", 251): "v"}, {"Name": "v"}, {"Replays": "v"}, {"_aws": "v"},
		{"Stage": ""}, {"Stage": " "}, {"Stage": "a\n"}, {"Stage": strings.Repeat("v", 1025)},
	} {
		_, err := emf.New(emf.Config{Dimensions: dimensions})
		assert.ErrorContains(t, err, "Config.Dimensions", dimensions)
	}
	assert.Panics(t, func() { emf.MustNew(emf.Config{Namespace: " "}) })
}

func BenchmarkObserver(b *testing.B) {
	observe := emf.MustNew(emf.Config{Writer: io.Discard})
	event := idempotency.Event{
		Name: "charge", Key: "charge#" + strings.Repeat("a", 64), Outcome: idempotency.OutcomeReplayed,
		StoreRequests: 1, StoreTime: 4321 * time.Microsecond,
	}
	b.ReportAllocs()
	for b.Loop() {
		observe(b.Context(), event)
	}
}
