// Package invoke_test runs real binaries as Lambda would.
package invoke_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/examples/provider"
)

// world is a function with its own table and payment provider.
type world struct {
	function rig.Function
	store    *rig.Proxy
	provider *provider.Fake
}

func newWorld(t *testing.T, dir string) world {
	t.Helper()
	server := rig.Use(rig.StartMinidyn(t.Context()))(t)
	w := world{store: rig.StartProxy(server.URL, &rig.ProxyOptions{RefusedItems: true}), provider: new(provider.Fake)}
	t.Cleanup(w.store.Close)
	providerServer := httptest.NewServer(w.provider)
	t.Cleanup(providerServer.Close)
	w.function = rig.Function{
		Binary:   rig.Must(rig.Build(t.Context(), dir))(t),
		Endpoint: w.store.URL,
		Env: []string{
			"IDEMPOTENCY_TABLE=" + rig.Must(rig.CreateTable(t.Context(), server.URL, "id"))(t),
			"PROVIDER_URL=" + providerServer.URL,
			"GORACE=halt_on_error=1",
		},
	}
	return w
}

func payment(id, amount int) []byte {
	return fmt.Appendf(nil, `{"userId": "u", "paymentId": "pay_%d", "card": "tok_visa", "amount": %d, "currency": "EUR"}`, id, amount)
}

// errorType returns what Step Functions would match on.
func errorType(err error) string {
	if failure, ok := errors.AsType[*rig.FunctionError](err); ok {
		return failure.Type
	}
	return fmt.Sprint(err)
}

type invoker interface {
	Invoke(ctx context.Context, event []byte) ([]byte, error)
}

// retry invokes again, for up to a minute, while the key is in progress.
func retry(ctx context.Context, function invoker, event []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		result, err := function.Invoke(ctx, event)
		if errorType(err) != "InProgressError" {
			return result, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}
