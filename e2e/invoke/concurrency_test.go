package invoke_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

func TestConcurrentInvocationsInOneProcessKeepTheirOwnBytes(t *testing.T) {
	t.Parallel()
	const callers, payments = 8, 60
	w := newWorld(t, "examples/payment")
	w.function.Concurrency = callers + 1
	worker := rig.Use(w.function.Start(t.Context()))(t)
	// The currency comes back in the receipt. Its letter and length tell payments apart.
	currency := func(id int) string { return strings.Repeat(string(rune('A'+id%26)), 1+id*97) }
	event := func(id int) []byte {
		return fmt.Appendf(nil, `{"userId": "u", "paymentId": "pay_%d", "card": "tok_visa", "amount": %d, "currency": %q}`, id, id+1, currency(id))
	}

	// One invocation stays at the provider throughout, so they must overlap.
	stalled, resume := w.provider.StallNext()
	defer resume()
	var receipts [callers][payments][]byte
	held := make(chan []byte, 1)
	go func() {
		receipt, err := worker.Invoke(t.Context(), event(payments))
		assert.NoError(t, err)
		held <- receipt
	}()
	select {
	case <-stalled:
	case <-held:
		require.FailNow(t, "the first payment did not reach the provider", worker.Logs())
	}
	var calls sync.WaitGroup
	for caller := range callers {
		calls.Go(func() {
			for i := range payments {
				id := (i + caller/2*15) % payments // Callers go in pairs, to collide too.
				var err error
				receipts[caller][id], err = retry(t.Context(), worker, event(id))
				assert.NoError(t, err)
			}
		})
	}
	calls.Wait()
	resume()
	heldReceipt := <-held

	require.Equal(t, payments+1, w.provider.Requests())
	require.Len(t, w.provider.Charges(), payments+1)
	for _, charge := range w.provider.Charges() {
		id := int(charge.Amount) - 1
		want := fmt.Sprintf(`{"chargeId": %q, "amount": %d, "currency": %q}`, charge.ID, charge.Amount, currency(id))
		if id == payments {
			require.JSONEq(t, want, string(heldReceipt))
			continue
		}
		for caller := range callers {
			require.JSONEq(t, want, string(receipts[caller][id]))
		}
	}
}
