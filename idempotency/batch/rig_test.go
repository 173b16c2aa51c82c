package batch_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	trip     = 5 * time.Millisecond
	queueARN = "arn:aws:sqs:eu-west-1:123456789012:orders"
)

var errBoom = errors.New("boom")

type order struct {
	ID     string `json:"id"`
	Amount int    `json:"amount"`
}

// store is a memstore with a round trip, transactions and faults.
type store struct {
	*memstore.Store
	trip time.Duration
	// obeysContext has a write give up on its reply when its context ends.
	obeysContext bool
	// before may delay or fail a write.
	before func(persistence.Record) error
	// requests counts writes.
	requests, reads atomic.Int32
}

func (s *store) Put(ctx context.Context, record persistence.Record, when persistence.Condition) error {
	s.requests.Add(1)
	if deadline, limited := ctx.Deadline(); s.obeysContext && limited && time.Until(deadline) < s.trip {
		<-ctx.Done()
		return ctx.Err()
	}
	time.Sleep(s.trip)
	if s.before != nil {
		if err := s.before(record); err != nil {
			return err
		}
	}
	return s.Store.Put(ctx, record, when)
}

func (s *store) Get(ctx context.Context, key string) (*persistence.Record, error) {
	s.reads.Add(1)
	time.Sleep(s.trip)
	return s.Store.Get(ctx, key)
}

func (*store) CheckWrites(string, []persistence.Write) error { return nil }

// Commit takes writes that are bools: whether their condition holds.
func (s *store) Commit(ctx context.Context, record persistence.Record, when persistence.Condition, writes []persistence.Write) error {
	if holds, _ := writes[0].(bool); !holds {
		time.Sleep(2 * s.trip)
		return &persistence.WriteError{Target: "Put on ledger", Reason: "ConditionalCheckFailed"}
	}
	return s.Put(ctx, record, when)
}

// rig is a consumer of orders. Its settings may change between deliveries.
type rig struct {
	t      require.TestingT
	ctx    context.Context
	store  *store
	config batch.Config
	hooks  idempotency.Hooks[order, string]
	// act is what the function does after noting that it ran.
	act func(context.Context, order) error

	log      bytes.Buffer
	mu       sync.Mutex // guards all below
	runs     []string   // message IDs
	outcomes map[string]idempotency.Outcome
}

func newRig(ctx context.Context, t require.TestingT) *rig {
	r := &rig{t: t, ctx: ctx, store: &store{Store: memstore.New(), trip: trip}, outcomes: map[string]idempotency.Outcome{}}
	r.config = batch.Config{ReportBatchItemFailures: true, Config: idempotency.Config{
		Name: "ship", Store: r.store,
		KeyPath: "powertools_json(body).id", FingerprintPath: "powertools_json(body).amount",
		Logger: slog.New(slog.NewJSONHandler(&r.log, nil)),
		Observer: func(ctx context.Context, event idempotency.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.outcomes[idOf(ctx)] = event.Outcome
		},
	}}
	return r
}

// play runs a test on a fake clock.
func play(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t.Context(), t)) })
}

func idOf(ctx context.Context) string {
	record, _ := batch.RecordFrom[events.SQSMessage](ctx)
	return record.MessageId
}

func (r *rig) handler() *batch.Handler {
	handler, err := batch.WrapWith(batch.SQSBody[order], func(ctx context.Context, o order) (string, error) {
		r.mu.Lock()
		r.runs = append(r.runs, idOf(ctx))
		r.mu.Unlock()
		if r.act != nil {
			if err := r.act(ctx, o); err != nil {
				return "", err
			}
		}
		return "shipped by " + idOf(ctx), nil
	}, r.config, r.hooks)
	require.NoError(r.t, err)
	return handler
}

// deliver returns the IDs of the failed messages.
func (r *rig) deliver(messages ...events.SQSMessage) []string {
	return failuresOf(r.ctx, r.t, r.handler(), event(messages...))
}

// when makes the function act so for one message.
func (r *rig) when(id string, act func(context.Context) error) {
	r.act = func(ctx context.Context, _ order) error {
		if idOf(ctx) == id {
			return act(ctx)
		}
		return nil
	}
}

func fail(context.Context) error { return errBoom }

// logged returns the log's lines about a message.
func (r *rig) logged(id string) (lines string) {
	for line := range strings.Lines(r.log.String()) {
		if strings.Contains(line, `"id":"`+id+`"`) {
			lines += line
		}
	}
	return lines
}

func failuresOf(ctx context.Context, t require.TestingT, handler lambda.Handler, event []byte) (ids []string) {
	answer, err := handler.Invoke(ctx, event)
	require.NoError(t, err)
	var response events.SQSEventResponse
	require.NoError(t, json.Unmarshal(answer, &response))
	require.NotNil(t, response.BatchItemFailures)
	for _, failure := range response.BatchItemFailures {
		ids = append(ids, failure.ItemIdentifier)
	}
	return ids
}

func event[R batch.Record](records ...R) []byte {
	data, err := json.Marshal(map[string][]R{"Records": records})
	if err != nil {
		panic(err)
	}
	return data
}

func withBody(id, body string) events.SQSMessage {
	return events.SQSMessage{MessageId: id, Body: body, EventSource: "aws:sqs", EventSourceARN: queueARN, ReceiptHandle: "first"}
}

func priced(id, key string, amount int) events.SQSMessage {
	return withBody(id, fmt.Sprintf(`{"id": %q, "amount": %d}`, key, amount))
}

func keyed(id, key string) events.SQSMessage { return priced(id, key, 1) }

// plain is a message with a key of its own.
func plain(id string) events.SQSMessage { return keyed(id, "order-"+id) }

// fifo moves messages to a FIFO queue. An ID's first letter is the group.
func fifo(messages ...events.SQSMessage) []events.SQSMessage {
	for i, m := range messages {
		messages[i].EventSourceARN += ".fifo"
		messages[i].Attributes = map[string]string{"MessageGroupId": m.MessageId[:1]}
	}
	return messages
}

// redelivered gives messages the receive count of a second delivery.
func redelivered(messages ...events.SQSMessage) []events.SQSMessage {
	for i, m := range messages {
		messages[i].Attributes = map[string]string{"ApproximateReceiveCount": "2"}
		maps.Copy(messages[i].Attributes, m.Attributes)
	}
	return messages
}

// onLambda gives the rig's deliveries a timeout.
func (r *rig) onLambda(t *testing.T, timeout time.Duration) {
	var cancel context.CancelFunc
	r.ctx, cancel = context.WithTimeout(lambdacontext.NewContext(t.Context(), new(lambdacontext.LambdaContext)), timeout)
	t.Cleanup(cancel)
}

// slowResults delays each write of a completed record.
func (r *rig) slowResults(delay time.Duration) {
	r.store.before = func(record persistence.Record) error {
		if record.Status == persistence.Completed {
			time.Sleep(delay)
		}
		return nil
	}
}

func plains(ids ...string) (messages []events.SQSMessage) {
	for _, id := range ids {
		messages = append(messages, plain(id))
	}
	return messages
}

func numbered(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint("m", i))
	}
	return ids
}
