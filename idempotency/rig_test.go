package idempotency_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errDown     = errors.New("connection reset")
	errDeclined = errors.New("card declined")
)

type order struct {
	ID     string `json:"id"`
	Amount int    `json:"amount"`
}

var order1 = order{ID: "o-1", Amount: 100}

// write is one Put or Commit on its way to the store.
type write struct {
	ctx      context.Context
	record   persistence.Record
	attached []persistence.Write
	replaces bool
	// n counts the store's writes, from 1.
	n int
	// apply may be returned any number of times, at any time.
	apply func() error
}

func (w write) completes() bool { return w.record.Status == persistence.Completed }

// testStore is a memstore with transactions, whose requests a test can intercept.
// An attached write is a string; "conflict" fails its condition.
type testStore struct {
	inner persistence.Store

	mu        sync.Mutex
	onWrite   func(write) error
	getErr    error
	writes    int
	reads     int
	lastKey   string
	committed []persistence.Write
}

func (s *testStore) intercept(onWrite func(write) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onWrite = onWrite
}

func (s *testStore) Get(ctx context.Context, key string) (*persistence.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reads++; s.getErr != nil {
		return nil, s.getErr
	}
	return s.inner.Get(ctx, key)
}

func (s *testStore) Put(ctx context.Context, record persistence.Record, when persistence.Condition) error {
	return s.Commit(ctx, record, when, nil)
}

func (s *testStore) CheckWrites(_ string, writes []persistence.Write) error {
	if len(writes) > 3 {
		return errors.New("more than 3 writes")
	}
	return nil
}

func (s *testStore) Commit(ctx context.Context, record persistence.Record, when persistence.Condition, writes []persistence.Write) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	s.writes++
	s.lastKey = record.Key
	w, onWrite := write{ctx: ctx, record: record, attached: writes, replaces: when.Seen != nil, n: s.writes}, s.onWrite
	s.mu.Unlock()

	w.apply = func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		stored, _ := s.inner.Get(context.Background(), record.Key)
		for i, attached := range writes {
			if attached == "conflict" && when.Holds(stored) {
				return &persistence.WriteError{Index: i, Target: "Put on ledger", Reason: "ConditionalCheckFailed"}
			}
		}
		err := s.inner.Put(context.Background(), record, when)
		if err == nil {
			s.committed = append(s.committed, writes...)
		}
		return err
	}
	if onWrite == nil {
		return w.apply()
	}
	return onWrite(w)
}

// rig is a store, a Config that uses it, and all that was observed and logged.
type rig struct {
	*testing.T
	store  *testStore
	config idempotency.Config
	runs   atomic.Int32

	mu     sync.Mutex
	events []idempotency.Event
	log    bytes.Buffer
}

// scenario runs a test in virtual time, where a leaked goroutine is a failure.
func scenario(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, store: &testStore{inner: memstore.New()}}
		r.config = idempotency.Config{
			Name: "charge", Store: r.store, KeyPath: "id", FingerprintPath: "amount",
			Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
			Observer: func(_ context.Context, event idempotency.Event) {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.events = append(r.events, event)
			},
		}
		test(r)
	})
}

// wrap counts the runs of fn.
func wrap[In, Out any](r *rig, fn func(context.Context, In) (Out, error)) *idempotency.Func[In, Out] {
	return wrapWith(r, fn, idempotency.Hooks[In, Out]{})
}

func wrapWith[In, Out any](r *rig, fn func(context.Context, In) (Out, error), hooks idempotency.Hooks[In, Out]) *idempotency.Func[In, Out] {
	r.Helper()
	wrapped, err := idempotency.WrapWith(func(ctx context.Context, in In) (Out, error) {
		r.runs.Add(1)
		return fn(ctx, in)
	}, r.config, hooks)
	require.NoError(r, err)
	return wrapped
}

// answering wraps a function that returns the given result.
func (r *rig) answering(out string) *idempotency.Func[order, string] {
	return wrap(r, func(context.Context, order) (string, error) { return out, nil })
}

// attemptSeen returns the attempt that the next call for order1 gets.
func (r *rig) attemptSeen() (attempt idempotency.Attempt) {
	r.Helper()
	r.mustCall(wrap(r, func(ctx context.Context, _ order) (string, error) {
		attempt = idempotency.AttemptFrom(ctx)
		return "probe", nil
	}))
	return attempt
}

func (r *rig) mustCall(fn *idempotency.Func[order, string]) string {
	r.Helper()
	out, err := fn.Call(r.Context(), order1)
	require.NoError(r, err)
	return out
}

func (r *rig) callErr(fn *idempotency.Func[order, string]) error {
	_, err := fn.Call(r.Context(), order1)
	return err
}

type returned struct {
	out string
	err error
}

// start begins a call for order1 and lets it run until it blocks.
func (r *rig) start(ctx context.Context, fn *idempotency.Func[order, string]) <-chan returned {
	done := make(chan returned, 1)
	go func() {
		out, err := fn.Call(ctx, order1)
		done <- returned{out, err}
	}()
	synctest.Wait()
	return done
}

// crash leaves order1 as a process would that died inside its function.
func (r *rig) crash(ctx context.Context) {
	r.Helper()
	_, err := wrap(r, func(context.Context, order) (string, error) {
		r.store.intercept(func(write) error { return persistence.ErrRejected })
		return "", errDown
	}).Call(ctx, order1)
	require.ErrorIs(r, err, errDown)
	r.store.intercept(nil)
}

// record returns what is stored under the key last written.
func (r *rig) record() *persistence.Record {
	r.Helper()
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	record, err := r.store.inner.Get(context.Background(), r.store.lastKey)
	require.NoError(r, err)
	require.NotNil(r, record)
	return record
}

// tamper changes a stored record behind the protocol's back.
func (r *rig) tamper(seen *persistence.Record, change func(*persistence.Record)) {
	r.Helper()
	changed := *seen
	change(&changed)
	require.NoError(r, r.store.inner.Put(r.Context(), changed, persistence.Condition{Seen: seen, Now: time.Now()}))
}

func (r *rig) lastEvent() idempotency.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.events[len(r.events)-1]
}

func (r *rig) invocation(timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(lambdacontext.NewContext(r.Context(), &lambdacontext.LambdaContext{}), timeout)
	r.Cleanup(cancel)
	return ctx
}

// failing returns an interceptor under which the matching writes never arrive.
func failing(matches func(write) bool) func(write) error {
	return func(w write) error {
		if matches(w) {
			return errDown
		}
		return w.apply()
	}
}
