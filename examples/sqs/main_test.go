package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
)

const noFailures = `{"batchItemFailures":[]}`

type shop struct {
	lambda.Handler
	store    *idempotencytest.Store
	provider provider.Fake
	log      bytes.Buffer
	// rejected are the items of the table of that name, and outage its error.
	rejected []map[string]types.AttributeValue
	outage   error
}

func (s *shop) PutItem(_ context.Context, in *dynamodb.PutItemInput, _ ...func(*dynamodb.Options)) (*dynamodb.PutItemOutput, error) {
	if s.outage == nil {
		s.rejected = append(s.rejected, in.Item)
	}
	return nil, s.outage
}

func open(t *testing.T, store *idempotencytest.Store) *shop {
	s := &shop{store: store}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = store.Effect(r.Context(), "charge", func() error { s.provider.ServeHTTP(w, r); return nil })
	}))
	t.Cleanup(server.Close)
	var err error
	s.Handler, err = newHandler(store, warehouse{
		shipments: "shipments", rejected: "rejected", db: s,
		provider: provider.Client{URL: server.URL}, log: slog.New(slog.NewTextHandler(&s.log, nil)),
	})
	require.NoError(t, err)
	return s
}

func (s *shop) shipped() (orders []string) {
	for _, write := range idempotencytest.Committed[types.TransactWriteItem](s.store) {
		orders = append(orders, write.Update.Key["orderId"].(*types.AttributeValueMemberS).Value)
	}
	slices.Sort(orders)
	return orders
}

func event(t *testing.T, name string) []byte {
	data, err := os.ReadFile("../../testdata/events/" + name + ".json")
	require.NoError(t, err)
	return data
}

func TestACrashAnywhereLeavesOneChargeAndOneParcelForEachOrder(t *testing.T) {
	orders := event(t, "sqs") // Three messages, two of them for one order.

	assert.NoError(t, idempotencytest.CrashAtEveryStep(t.Context(), func(store *idempotencytest.Store) idempotencytest.Trial {
		s := open(t, store)
		return idempotencytest.Trial{
			Deliver: func(ctx context.Context) error {
				if answer, err := s.Invoke(ctx, orders); string(answer) != noFailures {
					return fmt.Errorf("the answer is %s, %w", answer, err)
				}
				return nil
			},
			Check: func() error {
				charges, repeats := len(s.provider.Charges()), s.provider.Requests()-2
				if charges != 2 || !slices.Equal(s.shipped(), []string{"o_1", "o_2"}) ||
					repeats > strings.Count(s.log.String(), "uncertain=true") {
					return fmt.Errorf("%d charges, %d repeats, shipped %v:\n%s", charges, repeats, s.shipped(), &s.log)
				}
				return nil
			},
		}
	}))
}

func TestADeclinedOrderHoldsBackItsGroupOnlyUntilItIsPutAside(t *testing.T) {
	s := open(t, idempotencytest.NewStore())

	s.outage = errors.New("the table is down")
	answer, err := s.Invoke(t.Context(), event(t, "sqs-fifo"))
	require.NoError(t, err)
	assert.JSONEq(t, `{"batchItemFailures": [{"itemIdentifier": "m4"}, {"itemIdentifier": "m5"}]}`, string(answer))
	assert.Equal(t, []string{"o_5"}, s.shipped())

	s.outage = nil
	answer, err = s.Invoke(t.Context(), event(t, "sqs-fifo"))
	require.NoError(t, err)
	assert.JSONEq(t, noFailures, string(answer))
	assert.Equal(t, []string{"o_4", "o_5"}, s.shipped())
	assert.Equal(t, 3, s.provider.Requests(), "the declined card is tried once")
	require.Len(t, s.rejected, 1)
	assert.Contains(t, s.rejected[0]["record"].(*types.AttributeValueMemberS).Value, "o_3")
}
