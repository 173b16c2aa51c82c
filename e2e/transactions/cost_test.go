package transactions_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/e2e/rig/embedded"
	"github.com/lambdaonce/lambdaonce/idempotency"
)

// cost returns the requests and write units of a call whose items are under 1 KB.
func (c *counters) cost(call func()) string {
	var units atomic.Int64
	c.proxy.Reset()
	c.proxy.SetRule(func(r rig.Request) rig.Fault {
		var request struct {
			Item          json.RawMessage
			TransactItems []map[string]struct{ Item json.RawMessage }
		}
		assert.NoError(c.t, json.Unmarshal(r.Body, &request))
		if r.Operation == put {
			units.Add(1)
			assert.Less(c.t, len(request.Item), 1024)
		}
		for _, action := range request.TransactItems {
			units.Add(2)
			assert.Less(c.t, len(action["Put"].Item), 1024)
		}
		return rig.Fault{}
	})
	call()
	return fmt.Sprintf("%d | %d", c.proxy.Reset(), units.Load())
}

func TestTheManualStatesWhatEachWayCosts(t *testing.T) {
	manual := string(rig.Must(rig.ReadFile("docs/reference/transactions.md"))(t))
	c := newCounters(t, rig.Use(embedded.Start(t.Context()))(t).URL)
	var remoteErr error
	plain := func(context.Context, string) (string, error) { return "done", nil }
	attached := func(ctx context.Context, name string) (string, error) {
		return "done", idempotency.Attach(ctx, c.addOne(name))
	}
	phased := c.inPhases(func() error { return remoteErr })

	for _, row := range []struct {
		label string
		fn    function
		key   string
		err   error
	}{
		{"A plain wrap", plain, "a", nil},
		{"One attached write", attached, "b", nil},
		{"Phases, with one write in Prepare and one in Finish", phased, "c", nil},
		{"Phases, when Call fails and may be retried", phased, "d", errors.New("no answer")},
		{"Phases, the retry after that or after a crash", phased, "d", nil},
		{"A replay of any of them", plain, "a", nil},
		{"A replay of any of them", attached, "b", nil},
		{"A replay of any of them", phased, "c", nil},
	} {
		remoteErr = row.err
		line := fmt.Sprintf("| %s | %s |", row.label, c.cost(func() {
			_, err := idempotency.MustWrap(row.fn, c.config()).Call(t.Context(), row.key)
			require.Equal(t, row.err, err)
		}))
		assert.Contains(t, manual, line)
	}
}
