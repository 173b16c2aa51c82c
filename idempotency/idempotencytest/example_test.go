package idempotencytest_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
)

// A handler that makes up a key for the bank passes every ordinary test, and
// charges twice after a crash.
func ExampleCrashAtEveryStep() {
	try := func(bankKey func(context.Context) string) error {
		return idempotencytest.CrashAtEveryStep(context.Background(), func(store *idempotencytest.Store) idempotencytest.Trial {
			charges := map[string]int{} // The bank makes one for each key.
			handler := idempotency.MustWrap(func(ctx context.Context, cents int) (string, error) {
				return "paid", store.Effect(ctx, "charge", func() error {
					charges[bankKey(ctx)] = cents
					return nil
				})
			}, idempotency.Config{Name: "pay", Store: store})

			return idempotencytest.Trial{
				Deliver: func(ctx context.Context) error {
					_, err := handler.Invoke(ctx, []byte("4200"))
					return err
				},
				Check: func() error {
					if len(charges) != 1 {
						return fmt.Errorf("%d charges", len(charges))
					}
					return nil
				},
			}
		})
	}

	fmt.Println(try(func(context.Context) string { return rand.Text() }))
	fmt.Println(try(func(ctx context.Context) string { return idempotency.AttemptFrom(ctx).DownstreamKey("charge") }))
	// Output:
	// a crash after step 2 (charge): 2 charges
	// a crash before step 3 (store the outcome): 2 charges
	// <nil>
}

func ExampleStore_Inject() {
	store := idempotencytest.NewStore()
	handler := idempotency.MustWrap(func(ctx context.Context, order string) (int, error) {
		return idempotency.AttemptFrom(ctx).Number, idempotency.Attach(ctx, "ship "+order)
	}, idempotency.Config{Name: "ship", Store: store})

	store.Inject(2, idempotencytest.CrashBefore)
	for range 2 {
		err := store.Deliver(context.Background(), func(ctx context.Context) error {
			attempt, err := handler.Call(ctx, "o_1")
			fmt.Println("answered by attempt", attempt)
			return err
		})
		fmt.Println(err, idempotencytest.Committed[string](store))
	}
	// Output:
	// idempotencytest: the process crashed []
	// answered by attempt 2
	// <nil> [ship o_1]
}

func ExampleLambdaContext() {
	tenant := lambdacontext.NewContext(context.Background(), &lambdacontext.LambdaContext{TenantID: "acme"})
	ctx, cancel := idempotencytest.LambdaContext(tenant, 3*time.Second)
	defer cancel()

	invocation, _ := lambdacontext.FromContext(ctx)
	_, hasDeadline := ctx.Deadline()
	fmt.Println(invocation.TenantID, invocation.AwsRequestID != "", hasDeadline)
	// Output: acme true true
}
