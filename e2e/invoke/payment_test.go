package invoke_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

const firstReceipt = `{"chargeId": "ch_1", "amount": 100, "currency": "EUR"}`

func TestSampleEventsCostTheirBudgetAndNameTheirErrors(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "examples/payment")
	worker := rig.Use(w.function.Start(t.Context()))(t)
	assert.Equal(t, map[string]int{"GetItem": 1}, w.store.Counts(), "requests at start-up")
	w.store.Reset()

	for _, step := range []struct {
		event     string
		errorType string
		requests  int
	}{
		{"payment", "", 2},
		{"payment-retry", "", 1},
		{"payment-changed-amount", "MismatchError", 1},
		{"payment-declined", "DeclinedError", 2},
		{"payment-declined", "DeclinedError", 1},
		{"payment-without-id", "NoKeyError", 0},
	} {
		result, err := worker.Invoke(t.Context(), rig.Must(rig.ReadFile("testdata/events/"+step.event+".json"))(t))
		if step.errorType == "" {
			require.NoError(t, err)
			assert.JSONEq(t, `{"chargeId": "ch_1", "amount": 4200, "currency": "EUR"}`, string(result))
		} else {
			assert.Equal(t, step.errorType, errorType(err), step.event)
		}
		assert.Equal(t, step.requests, w.store.Reset(), step.event)
	}
	assert.Equal(t, 2, w.provider.Requests())
	assert.NotRegexp(t, "u_1042|pay_700|tok_", worker.Logs())
}

func TestAFaultOnEitherWriteStillChargesOnce(t *testing.T) {
	t.Parallel()
	for name, kind := range map[string]rig.FaultKind{
		"lost request": rig.DropRequest, "lost reply": rig.DropReply, "throttled": rig.Throttle,
		"500": rig.Answer500, "500 after the write": rig.ApplyThen500, "transaction conflict": rig.Conflict,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, "examples/payment")
			worker := rig.Use(w.function.Start(t.Context()))(t)
			w.store.Reset()
			// The first try of the claim, and the first try after the charge.
			var afterCharge atomic.Int32
			w.store.SetRule(func(r rig.Request) rig.Fault {
				if r.Number == 1 || w.provider.Requests() > 0 && afterCharge.Add(1) == 1 {
					return rig.Fault{Kind: kind}
				}
				return rig.Fault{}
			})

			for range 2 {
				assert.JSONEq(t, firstReceipt, string(rig.Must(worker.Invoke(t.Context(), payment(1, 100)))(t)))
			}
			assert.Equal(t, 1, w.provider.Requests())
			assert.GreaterOrEqual(t, w.store.Reset(), 5)
		})
	}
}

func TestAMissingTableIsNamedAndNothingIsCharged(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "examples/payment")
	w.function.Env = append(w.function.Env, "IDEMPOTENCY_TABLE=never-created")
	worker := rig.Use(w.function.Start(t.Context()))(t)

	_, err := worker.Invoke(t.Context(), payment(1, 100))

	assert.Equal(t, "StoreError", errorType(err))
	assert.ErrorContains(t, err, "never-created")
	assert.Zero(t, w.provider.Requests())
}
