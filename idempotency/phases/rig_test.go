package phases_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	tx      = phases.Tx[string]
	finding = phases.Finding[string]
	payFunc = func(context.Context, string) (string, error)
)

var (
	errDown     = errors.New("down")
	errDeclined = errors.New("declined")
)

type bankError struct{ cause error }

func (e *bankError) Error() string { return "bank: " + e.cause.Error() }
func (e *bankError) Unwrap() error { return e.cause }

// shop is a working set of steps, any of which a test can replace. Its bank
// ignores repeated keys, so only Reconcile keeps it from charging twice.
type shop struct {
	t      testing.TB
	store  *idempotencytest.Store
	config phases.Config

	prepare   phases.Prepare[string, string, string]
	call      phases.Call[string, string]
	reconcile phases.Reconcile[string, string]
	finish    phases.Finish[string, string, string, string]

	ran     []string
	charges []string // their keys
	refusal error    // the bank's, if it declines
}

func newShop(t testing.TB) *shop { return shopOn(t, idempotencytest.NewStore()) }

func shopOn(t testing.TB, store *idempotencytest.Store) *shop {
	s := &shop{t: t, store: store, config: phases.Config{Name: "charge"}}
	s.prepare = func(_ context.Context, tx *tx, in string) (string, error) {
		tx.Add("pending")
		return "pay " + in, nil
	}
	s.call = func(ctx context.Context, key, _ string) (string, error) {
		if err := store.Effect(ctx, "charge", func() error { s.charges = append(s.charges, key); return nil }); err != nil {
			return "", err
		}
		return "ch_1", idempotency.Final(s.refusal)
	}
	s.reconcile = func(_ context.Context, key, _ string) (finding, error) {
		switch {
		case len(s.charges) == 0 || s.charges[0] != key:
			return phases.NothingHappened[string](), nil
		case s.refusal != nil:
			return phases.Declined("ch_1", s.refusal), nil
		}
		return phases.Happened("ch_1"), nil
	}
	s.finish = func(_ context.Context, tx *tx, request, answer string, failure error) (string, error) {
		if errors.Is(failure, errDeclined) {
			tx.Add("declined " + answer)
			return "", failure
		}
		tx.Add("paid " + answer)
		return request + " as " + answer, nil
	}
	return s
}

func (s *shop) function() payFunc {
	pay, err := phases.New(
		func(ctx context.Context, tx *tx, in string) (string, error) {
			s.ran = append(s.ran, "prepare")
			return s.prepare(ctx, tx, in)
		},
		func(ctx context.Context, key, request string) (string, error) {
			s.ran = append(s.ran, "call")
			return s.call(ctx, key, request)
		},
		func(ctx context.Context, key, request string) (finding, error) {
			s.ran = append(s.ran, "reconcile")
			return s.reconcile(ctx, key, request)
		},
		func(ctx context.Context, tx *tx, request, answer string, failure error) (string, error) {
			s.ran = append(s.ran, "finish")
			return s.finish(ctx, tx, request, answer, failure)
		},
		s.config)
	require.NoError(s.t, err)
	return pay
}

func (s *shop) wrap(fn payFunc) *idempotency.Func[string, string] {
	return idempotency.MustWrap(fn, idempotency.Config{Name: "shop", Store: s.store, Logger: slog.New(slog.DiscardHandler)})
}

// pay makes one attempt. Afterwards ran holds its steps alone.
func (s *shop) pay() (string, error) {
	s.ran = nil
	return s.wrap(s.function()).Call(s.t.Context(), "order")
}

func (s *shop) payErr() error {
	_, err := s.pay()
	return err
}

// loseTheAnswer leaves a stored request, a charge and no stored answer.
func (s *shop) loseTheAnswer() {
	s.store.Inject(3, idempotencytest.LoseReply)
	require.ErrorIs(s.t, s.payErr(), idempotencytest.ErrInjected)
}

// failFinishOnce leaves a stored request and a stored answer.
func (s *shop) failFinishOnce() {
	finish := s.finish
	s.finish = func(_ context.Context, tx *tx, _, _ string, _ error) (string, error) {
		tx.Add("dropped")
		return "", errDown
	}
	require.Equal(s.t, errDown, s.payErr())
	s.finish = finish
}

func (s *shop) committed() []string { return idempotencytest.Committed[string](s.store) }

func (s *shop) summary() string { return fmt.Sprint(len(s.charges), " charged ", s.committed()) }
