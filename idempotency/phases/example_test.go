package phases_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
)

// The bank takes the money, but its answer is lost. The retry asks it what
// happened instead of charging again. With dynamostore the writes would be
// types.TransactWriteItem, not strings.
func ExampleNew() {
	type Order struct {
		ID    string
		Cents int
	}
	charges := map[string]string{} // the bank's, by key

	prepare := func(_ context.Context, tx *phases.Tx[string], order Order) (Order, error) {
		tx.Add(order.ID + " pending")
		return order, nil
	}
	call := func(_ context.Context, key string, order Order) (string, error) {
		fmt.Println("charging", order.Cents)
		charges[key] = "ch_1"
		return "", errors.New("connection reset")
	}
	reconcile := func(_ context.Context, key string, _ Order) (phases.Finding[string], error) {
		if id, found := charges[key]; found {
			return phases.Happened(id), nil
		}
		return phases.NothingHappened[string](), nil
	}
	finish := func(_ context.Context, tx *phases.Tx[string], order Order, id string, declined error) (string, error) {
		if declined != nil {
			tx.Add(order.ID + " declined")
			return "", declined
		}
		tx.Add(order.ID + " paid")
		return "receipt for " + id, nil
	}

	pay, err := phases.New(prepare, call, reconcile, finish, phases.Config{Name: "charge"})
	if err != nil {
		log.Fatal(err)
	}
	store := idempotencytest.NewStore()
	handler := idempotency.MustWrap(pay, idempotency.Config{Name: "pay", Store: store, KeyPath: "ID"})

	for range 2 {
		receipt, err := handler.Call(context.Background(), Order{ID: "o_1", Cents: 4200})
		fmt.Printf("%q %v\n", receipt, err)
	}
	fmt.Printf("%q\n", idempotencytest.Committed[string](store))
	// Output:
	// charging 4200
	// "" connection reset
	// "receipt for ch_1" <nil>
	// ["o_1 pending" "o_1 paid"]
}

// An HTTP handler has no error to return, so it says "retry" with its status.
func ExampleRetryable() {
	status := func(err error) int {
		switch {
		case err == nil:
			return http.StatusCreated
		case phases.Retryable(err):
			return http.StatusServiceUnavailable
		default:
			return http.StatusPaymentRequired
		}
	}
	fmt.Println(status(nil), status(phases.ErrUnresolved), status(idempotency.Final(errors.New("declined"))))
	// Output: 201 503 402
}
