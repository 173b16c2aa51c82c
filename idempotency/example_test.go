package idempotency_test

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

type Payment struct {
	OrderID string `json:"orderId"`
	Amount  int    `json:"amount"`
}

type Receipt struct {
	ChargeID string `json:"chargeId"`
	Replayed bool   `json:"replayed,omitempty"`
}

func chargeCard(_ context.Context, payment Payment) (Receipt, error) {
	fmt.Println("charging", payment.Amount)
	return Receipt{ChargeID: "ch_" + payment.OrderID}, nil
}

func ExampleMustWrap() {
	charge := idempotency.MustWrap(chargeCard, idempotency.Config{
		Name:            "charge",
		Store:           memstore.New(), // dynamostore.New(client, table, nil) in production
		KeyPath:         "orderId",
		FingerprintPath: "amount",
	})

	// lambda.Start(charge) calls Invoke for each event.
	for _, event := range []string{
		`{"orderId": "42", "amount": 100}`,
		`{"amount": 100, "orderId": "42"}`,
		`{"orderId": "42", "amount": 999}`,
	} {
		response, err := charge.Invoke(context.Background(), []byte(event))
		fmt.Printf("mismatch=%v response=%s\n", errors.Is(err, idempotency.ErrMismatch), response)
	}
	// Output:
	// charging 100
	// mismatch=false response={"chargeId":"ch_42"}
	// mismatch=false response={"chargeId":"ch_42"}
	// mismatch=true response=
}

func ExampleFunc_Call() {
	charge := idempotency.MustWrap(chargeCard, idempotency.Config{Name: "charge", Store: memstore.New(), KeyPath: "orderId"})
	for _, payment := range []Payment{{OrderID: "42", Amount: 100}, {OrderID: "42", Amount: 100}, {Amount: 100}} {
		receipt, err := charge.Call(context.Background(), payment)
		fmt.Printf("%q no key: %v\n", receipt.ChargeID, errors.Is(err, idempotency.ErrNoKey))
	}
	// Output:
	// charging 100
	// "ch_42" no key: false
	// "ch_42" no key: false
	// "" no key: true
}

func ExampleWrap() {
	_, err := idempotency.Wrap(chargeCard, idempotency.Config{Name: "charge", KeyPath: "orderId"})
	fmt.Println(err)
	// Output: idempotency: Config.Store: required
}

func ExampleFunc_CallWithKey() {
	charge, err := idempotency.Wrap(chargeCard, idempotency.Config{Name: "charge", Store: memstore.New()})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		receipt, err := charge.CallWithKey(context.Background(), "client-token", Payment{OrderID: "42", Amount: 100})
		fmt.Println(receipt.ChargeID, err)
	}
	// Output:
	// charging 100
	// ch_42 <nil>
	// ch_42 <nil>
}

func ExampleWrapNoResult() {
	notify, err := idempotency.WrapNoResult(func(_ context.Context, payment Payment) error {
		fmt.Println("mailing the receipt for order", payment.OrderID)
		return nil
	}, idempotency.Config{
		Name: "notify", Store: memstore.New(), KeyPath: "orderId",
		Observer: func(_ context.Context, event idempotency.Event) { fmt.Println(event.Outcome) },
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		if _, err := notify.Call(context.Background(), Payment{OrderID: "42"}); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// mailing the receipt for order 42
	// completed
	// replayed
}

func ExampleWrapWith() {
	charge, err := idempotency.WrapWith(chargeCard,
		idempotency.Config{Name: "charge", Store: memstore.New()},
		idempotency.Hooks[Payment, Receipt]{
			Key: func(_ context.Context, payment Payment) (string, error) {
				return strings.ToLower(payment.OrderID), nil
			},
			OnReplay: func(_ context.Context, receipt Receipt, _ idempotency.Replay[Payment]) (Receipt, error) {
				receipt.Replayed = true
				return receipt, nil
			},
		})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(charge.Call(context.Background(), Payment{OrderID: "ab", Amount: 100}))
	fmt.Println(charge.Call(context.Background(), Payment{OrderID: "AB", Amount: 100}))
	// Output:
	// charging 100
	// {ch_ab false} <nil>
	// {ch_ab true} <nil>
}

func ExampleFinal() {
	errDeclined := errors.New("card declined")
	charge := idempotency.MustWrap(func(context.Context, Payment) (Receipt, error) {
		fmt.Println("asking the bank")
		return Receipt{}, idempotency.Final(errDeclined)
	}, idempotency.Config{Name: "charge", Store: memstore.New(), KeyPath: "orderId"})

	for range 2 {
		_, err := charge.Call(context.Background(), Payment{OrderID: "42"})
		fmt.Println(err, errors.Is(err, errDeclined))
	}
	// Output:
	// asking the bank
	// card declined true
	// card declined true
}

func ExampleAttemptFrom() {
	sent := map[string]int{}
	charge := idempotency.MustWrap(func(ctx context.Context, _ Payment) (Receipt, error) {
		attempt := idempotency.AttemptFrom(ctx)
		sent[attempt.DownstreamKey("provider")]++
		fmt.Println("attempt", attempt.Number, "uncertain:", attempt.Uncertain)
		return Receipt{}, errors.New("the provider's reply was lost")
	}, idempotency.Config{Name: "charge", Store: memstore.New(), KeyPath: "orderId"})

	for range 2 {
		_, _ = charge.Call(context.Background(), Payment{OrderID: "42"})
	}
	fmt.Println("keys that the provider saw:", len(sent))
	// Output:
	// attempt 1 uncertain: false
	// attempt 2 uncertain: true
	// keys that the provider saw: 1
}

// sealed stores results as encrypted JSON, each bound to its record's key.
type sealed[T any] struct{ aead cipher.AEAD }

func (s sealed[T]) Encode(_ context.Context, key string, value T) ([]byte, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return s.aead.Seal(nil, nil, plain, []byte(key)), nil
}

func (s sealed[T]) Decode(_ context.Context, key string, data []byte) (value T, err error) {
	plain, err := s.aead.Open(nil, nil, data, []byte(key))
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(plain, &value)
	return value, err
}

func ExampleCodec() {
	block, _ := aes.NewCipher(make([]byte, 32)) // use a secret from KMS or Secrets Manager
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	charge, err := idempotency.WrapWith(chargeCard,
		idempotency.Config{Name: "charge", Store: memstore.New(), KeyPath: "orderId"},
		idempotency.Hooks[Payment, Receipt]{Codec: sealed[Receipt]{aead}})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		fmt.Println(charge.Call(context.Background(), Payment{OrderID: "42", Amount: 100}))
	}
	// Output:
	// charging 100
	// {ch_42 false} <nil>
	// {ch_42 false} <nil>
}
