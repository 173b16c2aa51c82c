// Payment is a Lambda function that charges a card once, however often it is
// invoked with the same payment.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

// Payment is the event. Trying another card after a decline is a new payment.
type Payment struct {
	UserID    string `json:"userId"`
	PaymentID string `json:"paymentId"`
	Card      string `json:"card"`
	Amount    int64  `json:"amount"` // in minor units, such as cents
	Currency  string `json:"currency"`
}

// Receipt is the result, which every retry gets too.
type Receipt struct {
	ChargeID string `json:"chargeId"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
}

type cashier struct{ provider provider.Client }

func (c cashier) charge(ctx context.Context, p Payment) (Receipt, error) {
	// If this process dies before its receipt is stored, the next attempt sends
	// the same key, and the provider answers with the charge that it already made.
	key := idempotency.AttemptFrom(ctx).DownstreamKey("charge")

	charge, err := c.provider.Charge(ctx, key, provider.Request{Card: p.Card, Amount: p.Amount, Currency: p.Currency})
	if declined, ok := errors.AsType[*provider.DeclinedError](err); ok {
		return Receipt{}, idempotency.Final(declined) // Retries get this answer.
	}
	if err != nil {
		return Receipt{}, err // A retry runs again.
	}
	return Receipt{ChargeID: charge.ID, Amount: charge.Amount, Currency: charge.Currency}, nil
}

func newHandler(store persistence.Store, client provider.Client) lambda.Handler {
	return idempotency.MustWrap(cashier{client}.charge, idempotency.Config{
		Name:            "charge",
		Store:           store,
		KeyPath:         "[userId, paymentId]",
		FingerprintPath: "[amount, currency, card]",
	})
}

func main() {
	table, providerURL := os.Getenv("IDEMPOTENCY_TABLE"), os.Getenv("PROVIDER_URL")
	if table == "" || providerURL == "" {
		log.Fatal("set IDEMPOTENCY_TABLE and PROVIDER_URL")
	}
	store, err := dynamostore.Open(context.Background(), table, nil)
	if err != nil {
		log.Fatal(err)
	}
	lambda.Start(newHandler(store, provider.Client{URL: providerURL}))
}
