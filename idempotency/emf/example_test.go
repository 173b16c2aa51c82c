package emf_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/emf"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func Example() {
	var logs bytes.Buffer // On Lambda, leave Writer out.
	ship := idempotency.MustWrap(func(_ context.Context, order string) (string, error) {
		return "shipped " + order, nil
	}, idempotency.Config{
		Name:     "ship",
		Store:    memstore.New(),
		Observer: emf.MustNew(emf.Config{Namespace: "Shop", Writer: &logs}),
	})
	for range 2 {
		if _, err := ship.Call(context.Background(), "order-1"); err != nil {
			log.Fatal(err)
		}
	}

	for line := range bytes.Lines(logs.Bytes()) {
		var metrics struct {
			Name                         string
			Runs, Replays, StoreRequests int
		}
		if err := json.Unmarshal(line, &metrics); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%+v\n", metrics)
	}
	// Output:
	// {Name:ship Runs:1 Replays:0 StoreRequests:2}
	// {Name:ship Runs:0 Replays:1 StoreRequests:1}
}
