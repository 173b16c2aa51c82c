package main

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
)

// Payment is the event, and the request that is saved for retries.
type Payment struct {
	UserID    string `json:"userId"`
	PaymentID string `json:"paymentId"`
	provider.Request
}

// Receipt is the result, which every retry gets too.
type Receipt struct {
	ChargeID string `json:"chargeId"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
}

type (
	tx   = phases.Tx[types.TransactWriteItem]
	item = map[string]types.AttributeValue
)

// ledger has, for each user, an entry for each payment and a balance for each
// currency. It holds no DynamoDB client: its writes commit with the record.
type ledger struct {
	table    string
	provider provider.Client
}

// open is Prepare. The entry exists before any money moves.
func (l ledger) open(_ context.Context, tx *tx, p Payment) (Payment, error) {
	p.Currency = strings.ToUpper(strings.TrimSpace(p.Currency)) // One balance for "eur" and "EUR".
	if p.Amount <= 0 || p.Card == "" || p.Currency == "" {
		return p, idempotency.Final(errors.New("a payment needs a positive amount, a card and a currency"))
	}
	tx.Add(types.TransactWriteItem{Put: &types.Put{
		TableName: &l.table,
		Item:      p.entry("pending"),
		// The ledger outlives the idempotency record, and refuses a very late repeat.
		ConditionExpression: new("attribute_not_exists(userId)"),
	}})
	return p, nil
}

// charge is Call.
func (l ledger) charge(ctx context.Context, key string, p Payment) (provider.Charge, error) {
	charge, err := l.provider.Charge(ctx, key, p.Request)
	if isDeclined(err) {
		return charge, idempotency.Final(err)
	}
	return charge, err
}

// lookUp is Reconcile.
func (l ledger) lookUp(ctx context.Context, key string, _ Payment) (phases.Finding[provider.Charge], error) {
	switch charge, err := l.provider.Lookup(ctx, key); {
	case err == nil:
		return phases.Happened(charge), nil
	case isDeclined(err):
		return phases.Declined(charge, err), nil
	case errors.Is(err, provider.ErrNotFound):
		return phases.NothingHappened[provider.Charge](), nil
	default:
		return phases.CannotTell[provider.Charge](), err
	}
}

// settle is Finish. Adding to a balance is not idempotent, and need not be.
func (l ledger) settle(_ context.Context, tx *tx, p Payment, charge provider.Charge, declined error) (Receipt, error) {
	if declined != nil {
		tx.Add(types.TransactWriteItem{Put: &types.Put{TableName: &l.table, Item: p.entry("declined")}})
		return Receipt{}, declined
	}
	paid := p.entry("paid")
	paid["chargeId"] = text(charge.ID)
	tx.Add(
		types.TransactWriteItem{Put: &types.Put{TableName: &l.table, Item: paid}},
		types.TransactWriteItem{Update: &types.Update{
			TableName:                 &l.table,
			Key:                       item{"userId": text(p.UserID), "entry": text("balance#" + charge.Currency)},
			UpdateExpression:          new("ADD amount :amount"),
			ExpressionAttributeValues: item{":amount": number(charge.Amount)},
		}},
	)
	return Receipt{ChargeID: charge.ID, Amount: charge.Amount, Currency: charge.Currency}, nil
}

func (p Payment) entry(status string) item {
	return item{
		"userId": text(p.UserID), "entry": text("payment#" + p.PaymentID),
		"status": text(status), "amount": number(p.Amount), "currency": text(p.Currency),
	}
}

func isDeclined(err error) bool {
	_, declined := errors.AsType[*provider.DeclinedError](err)
	return declined
}

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func number(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}
