package rig_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

func startEcho(t *testing.T, function rig.Function) *rig.Worker {
	t.Helper()
	function.Binary = rig.Must(rig.Build(t.Context(), "e2e/rig/testdata/echo"))(t)
	return rig.Use(function.Start(t.Context()))(t)
}

func TestWorkerReportsResultsErrorsAndPanics(t *testing.T) {
	worker := startEcho(t, rig.Function{Timeout: time.Minute})

	var left time.Duration
	require.NoError(t, json.Unmarshal(rig.Must(worker.Invoke(t.Context(), []byte(`"time left"`)))(t), &left))
	assert.InDelta(t, 45, left.Seconds(), 15)

	_, err := worker.Invoke(t.Context(), []byte(`"fail"`))
	assert.Equal(t, &rig.FunctionError{Type: "errorString", Message: "as asked"}, err)

	_, err = worker.Invoke(t.Context(), []byte(`"panic"`))
	assert.Equal(t, &rig.FunctionError{Type: "string", Message: "as asked"}, err)

	_, err = worker.Invoke(t.Context(), []byte(`"hello"`))
	assert.ErrorIs(t, err, rig.ErrExited)
	assert.Contains(t, worker.Logs(), "as asked")
}

func TestWorkerIsKilledAtTheTimeout(t *testing.T) {
	worker := startEcho(t, rig.Function{Timeout: 50 * time.Millisecond})

	_, err := worker.Invoke(t.Context(), []byte(`"hang"`))
	assert.ErrorIs(t, err, rig.ErrTimedOut)
	_, err = worker.Invoke(t.Context(), []byte(`"hello"`))
	assert.ErrorIs(t, err, rig.ErrExited)
}

func TestConcurrentWorkerOutlivesATimeout(t *testing.T) {
	worker := startEcho(t, rig.Function{Timeout: time.Second, Concurrency: 2})

	_, err := worker.Invoke(t.Context(), []byte(`"hang"`))
	assert.ErrorIs(t, err, rig.ErrTimedOut)
	assert.Equal(t, `"hello"`, string(rig.Must(worker.Invoke(t.Context(), []byte(`"hello"`)))(t)))
	_, err = worker.Invoke(t.Context(), []byte(`"exit"`))
	assert.ErrorIs(t, err, rig.ErrExited)
}
