package invoke_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

const stubborn = "e2e/invoke/testdata/stubborn"

type stubbornResult struct {
	ChargeID  string
	Attempt   int
	Uncertain bool
	Process   int
}

func settle(t *testing.T, function invoker, event []byte) stubbornResult {
	t.Helper()
	body, err := retry(t.Context(), function, event)
	require.NoError(t, err)
	var result stubbornResult
	require.NoError(t, json.Unmarshal(body, &result))
	return result
}

func TestAFunctionKilledAtItsTimeoutIsRecovered(t *testing.T) {
	t.Parallel()
	w := newWorld(t, stubborn)
	w.function.Timeout = 3 * time.Second
	emulator := rig.Use(w.function.StartEmulator(t.Context()))(t)
	warm := settle(t, emulator, payment(1, 100))

	_, resume := w.provider.StallNext()
	defer resume()
	started := time.Now()
	_, err := emulator.Invoke(t.Context(), payment(2, 200))
	require.ErrorIs(t, err, rig.ErrTimedOut)
	require.Len(t, w.provider.Charges(), 2, "the money moved before the kill")

	recovered := settle(t, emulator, payment(2, 200))

	assert.Equal(t, stubbornResult{ChargeID: "ch_2", Attempt: 2, Uncertain: true, Process: recovered.Process}, recovered)
	assert.NotEqual(t, warm.Process, recovered.Process, "the first process was killed")
	assert.Greater(t, time.Since(started), w.function.Timeout+2*time.Second, "the lease outlasts the deadline")
	assert.Less(t, time.Since(started), 40*time.Second, "the deadline cuts the 45 s lease short")
	assert.Equal(t, recovered, settle(t, emulator, payment(2, 200)))
	assert.Len(t, w.provider.Charges(), 2)
	assert.Equal(t, 3, w.provider.Requests())
}

func TestAFunctionThatSurvivesItsTimeoutKeepsItsKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t, stubborn)
	w.function.Timeout, w.function.Concurrency = 3*time.Second, 4
	worker := rig.Use(w.function.Start(t.Context()))(t)
	warm := settle(t, worker, payment(1, 100))

	_, resume := w.provider.StallNext()
	defer resume()
	_, err := worker.Invoke(t.Context(), payment(2, 200))
	require.ErrorIs(t, err, rig.ErrTimedOut)

	time.Sleep(3500 * time.Millisecond) // The first lease ended 3 s after the deadline.
	_, err = worker.Invoke(t.Context(), payment(2, 200))
	assert.Equal(t, "InProgressError", errorType(err))

	resume()
	assert.Equal(t, stubbornResult{ChargeID: "ch_2", Attempt: 1, Process: warm.Process}, settle(t, worker, payment(2, 200)))
	assert.Equal(t, 2, w.provider.Requests())
}
