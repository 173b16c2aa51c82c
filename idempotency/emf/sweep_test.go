package emf_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/emf"
	"github.com/lambdaonce/lambdaonce/idempotency/sweep"
)

func TestStepsAndSweepsAreCounted(t *testing.T) {
	var out strings.Builder
	emf.MustNew(emf.Config{Writer: &out})(t.Context(), idempotency.Event{Name: "checkout", StepsRun: 2, StepsReplayed: 1})
	assert.Contains(t, out.String(), `"StepsRun":2,"StepsReplayed":1`)
	assert.NotContains(t, out.String(), "StepsUnvisited")

	out.Reset()
	idempotency.Must(emf.Sweeps(emf.Config{Writer: &out}))(t.Context(), "checkout", sweep.Report{Finished: 3, Failed: 1, Oldest: time.Hour})
	assert.True(t, json.Valid([]byte(out.String())))
	assert.Contains(t, out.String(), `{"Name":"OldestUnfinished","Unit":"Seconds"}`)
	assert.Contains(t, out.String(), `"Name":"checkout","SweptKeys":3,"SweepFailures":1,"StuckKeys":0,"OldestUnfinished":3600`)

	_, err := emf.Sweeps(emf.Config{Dimensions: map[string]string{"StuckKeys": "x"}})
	assert.ErrorContains(t, err, "itself writes")
}
