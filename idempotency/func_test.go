package idempotency_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
)

func TestRetryReplaysUntilTheTTLEnds(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.TTL = time.Hour
		time.Sleep(300 * time.Millisecond)
		assert.Equal(r, "first", r.mustCall(r.answering("first")))
		assert.Equal(r, 2, r.lastEvent().StoreRequests)

		time.Sleep(time.Hour)
		assert.Equal(r, "first", r.mustCall(r.answering("second")), "the expiry is rounded up")
		assert.Equal(r, idempotency.OutcomeReplayed, r.lastEvent().Outcome)
		assert.Equal(r, 1, r.lastEvent().StoreRequests)

		time.Sleep(time.Second)
		assert.Equal(r, 1, r.attemptSeen().Number)
	})
}

func TestInvokeAndCallShareARecord(t *testing.T) {
	scenario(t, func(r *rig) {
		out, err := lambda.NewHandler(r.answering("<a&b>")).Invoke(r.Context(), []byte(`{ "amount": 100, "id": "o-1" }`))
		require.NoError(r, err)
		assert.Equal(r, `"<a&b>"`, string(out))
		assert.Equal(r, "<a&b>", r.mustCall(r.answering("again")))
	})
}

func TestInvokeDecodesNothingOnAReplay(t *testing.T) {
	scenario(t, func(r *rig) {
		r.mustCall(r.answering("paid"))
		out, err := r.answering("again").Invoke(r.Context(), []byte(`{"id":"o-1","amount":1e2}`))
		require.NoError(r, err, "1e2 does not decode into an int")
		assert.Equal(r, `"paid"`, string(out))
	})
}

func TestConcurrentDuplicatesRunOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Wait = time.Minute
		fn := wrap(r, func(context.Context, order) (string, error) {
			time.Sleep(time.Second)
			return "paid", nil
		})
		var calls sync.WaitGroup
		for range 50 {
			calls.Go(func() {
				out, err := fn.Call(r.Context(), order1)
				assert.Equal(r, returned{out: "paid"}, returned{out, err})
			})
		}
		calls.Wait()
		assert.EqualValues(r, 1, r.runs.Load())
		assert.Equal(r, 51, r.store.writes, "waiting is done with reads")
	})
}

func TestUnusableEventsDoNotRun(t *testing.T) {
	for name, test := range map[string]struct {
		keyPath, fingerprintPath, event string
		want                            error
		names                           string
	}{
		"nothing matches":     {"orderId", "", `{"id":"a"}`, idempotency.ErrNoKey, "orderId"},
		"one part absent":     {"[user, order]", "", `{"user":"u"}`, idempotency.ErrNoKey, "order"},
		"both parts absent":   {"[user, order]", "", `{}`, idempotency.ErrNoKey, "user"},
		"body is not JSON":    {"powertools_json(body).id", "", `{"body":"id=1"}`, idempotency.ErrBadInput, "body"},
		"fingerprint typo":    {"id", "amuont", `{"id":"a","amount":1}`, idempotency.ErrBadInput, "amuont"},
		"broken JSON":         {"id", "", `{"id":"a",`, idempotency.ErrBadInput, "JSON"},
		"wrong type":          {"id", "", `{"id":"a","amount":"12"}`, idempotency.ErrBadInput, "amount"},
		"a whole queue batch": {"", "", `{"Records":[{"eventSource":"aws:sqs"}]}`, nil, "batch"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.config.KeyPath, r.config.FingerprintPath = test.keyPath, test.fingerprintPath
				_, err := r.answering("ran").Invoke(r.Context(), []byte(test.event))
				require.ErrorContains(r, err, test.names)
				if test.want != nil {
					require.ErrorIs(r, err, test.want)
				}
				assert.Zero(r, r.runs.Load())
				assert.Equal(r, idempotency.OutcomeRefused, r.lastEvent().Outcome)
			})
		})
	}
}

func TestAnUndecodableEventLeavesNoMark(t *testing.T) {
	scenario(t, func(r *rig) {
		_, err := r.answering("ran").Invoke(r.Context(), []byte(`{"id":"o-1","amount":99.95}`))
		require.ErrorIs(r, err, idempotency.ErrBadInput)
		assert.NotContains(r, err.Error(), "99.95")
		attempt := r.attemptSeen()
		assert.Equal(r, 1, attempt.Number, "the corrected event is neither a mismatch nor a second attempt")
		assert.False(r, attempt.Uncertain)
	})
}

func TestNeighbouringLargeIDsAreTwoKeys(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.FingerprintPath = ""
		echo := wrap(r, func(_ context.Context, in struct{ ID int64 }) (int64, error) { return in.ID, nil })
		for _, id := range []string{"9007199254740992", "9007199254740993"} {
			out, err := echo.Invoke(r.Context(), []byte(`{"id":`+id+`}`))
			require.NoError(r, err)
			assert.Equal(r, id, string(out))
		}
	})
}

func TestNamesAndTenantsHaveTheirOwnKeys(t *testing.T) {
	scenario(t, func(r *rig) {
		r.mustCall(r.answering("charged"))
		for _, tenant := range []string{"blue", "green"} {
			ctx := lambdacontext.NewContext(r.Context(), &lambdacontext.LambdaContext{TenantID: tenant})
			assert.Equal(r, returned{out: tenant}, <-r.start(ctx, r.answering(tenant)))
		}
		r.config.Name = "refund"
		assert.Equal(r, "refunded", r.mustCall(r.answering("refunded")))
	})
}

func TestNestedCallsAreIndependent(t *testing.T) {
	scenario(t, func(r *rig) {
		inner := r.answering("inner")
		r.config.Name = "outer"
		outer := wrap(r, func(ctx context.Context, in order) (string, error) {
			before := idempotency.AttemptFrom(ctx)
			out, err := inner.Call(ctx, in)
			assert.Equal(r, before, idempotency.AttemptFrom(ctx))
			return "outer of " + out, err
		})
		assert.Equal(r, "outer of inner", r.mustCall(outer))
		assert.Equal(r, "inner", r.mustCall(inner))
		assert.Equal(r, "outer of inner", r.mustCall(outer))
		assert.EqualValues(r, 2, r.runs.Load())
	})
}

func TestAFunctionMayChangeItsInput(t *testing.T) {
	scenario(t, func(r *rig) {
		fn := wrap(r, func(_ context.Context, in *order) (string, error) {
			was := in.ID
			in.ID = "o-2"
			return was, nil
		})
		for _, id := range []string{"o-1", "o-1", "o-2"} {
			out, err := fn.Call(r.Context(), &order{ID: id, Amount: 1})
			assert.Equal(r, returned{out: id}, returned{out, err})
		}
		assert.EqualValues(r, 2, r.runs.Load())
	})
}

func TestEmptyResultsReplayAsTheyWere(t *testing.T) {
	for _, text := range []string{`0`, `false`, `""`, `{}`, `[]`, `null`} {
		scenario(t, func(r *rig) {
			var value any
			require.NoError(r, json.Unmarshal([]byte(text), &value))
			fn := wrap(r, func(context.Context, order) (any, error) { return value, nil })
			for range 2 {
				raw, err := fn.Invoke(r.Context(), []byte(`{"id":"o-1","amount":100}`))
				assert.Equal(r, returned{out: text}, returned{string(raw), err})
				out, err := fn.Call(r.Context(), order1)
				require.NoError(r, err)
				assert.Equal(r, value, out)
			}
			assert.EqualValues(r, 1, r.runs.Load())
		})
	}
}

func TestCallWithKeyChecksTheWholeInput(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.KeyPath, r.config.FingerprintPath = "", ""
		fn := r.answering("paid")
		for range 2 {
			out, err := fn.CallWithKey(r.Context(), "token", order1)
			assert.Equal(r, returned{out: "paid"}, returned{out, err})
		}
		_, err := fn.CallWithKey(r.Context(), "token", order{ID: "o-2", Amount: 100})
		require.ErrorIs(r, err, idempotency.ErrMismatch)
		_, err = fn.CallWithKey(r.Context(), "", order1)
		require.ErrorIs(r, err, idempotency.ErrNoKey)
		assert.EqualValues(r, 1, r.runs.Load())
	})
}

func TestCallWithKeyRefusesAnInputThatItCannotSee(t *testing.T) {
	type hidden struct{ amount int }
	scenario(t, func(r *rig) {
		r.config.FingerprintPath = ""
		fn := wrap(r, func(_ context.Context, in hidden) (int, error) { return in.amount, nil })
		_, err := fn.CallWithKey(r.Context(), "token", hidden{1})
		require.ErrorIs(r, err, idempotency.ErrBadInput)
	})
}

func TestAZeroAmountIsAFingerprint(t *testing.T) {
	scenario(t, func(r *rig) {
		fn := r.answering("free")
		_, err := fn.Call(r.Context(), order{ID: "o-1"})
		require.NoError(r, err)
		require.ErrorIs(r, r.callErr(fn), idempotency.ErrMismatch)
	})
}

func TestWrapNoResultAnswersNull(t *testing.T) {
	scenario(t, func(r *rig) {
		fn, err := idempotency.WrapNoResult(func(context.Context, order) error {
			r.runs.Add(1)
			return nil
		}, r.config)
		require.NoError(r, err)
		for range 2 {
			out, err := fn.Invoke(r.Context(), []byte(`{"id":"o-1","amount":100}`))
			assert.Equal(r, returned{out: "null"}, returned{string(out), err})
		}
		assert.EqualValues(r, 1, r.runs.Load())
	})
}

func TestKeyOptionalRunsUnprotectedAndSaysSo(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.KeyOptional = true
		downstream := map[string]bool{}
		inner := wrap(r, func(ctx context.Context, _ order) (string, error) {
			attempt := idempotency.AttemptFrom(ctx)
			assert.Empty(r, attempt.Key)
			for range 2 {
				downstream[attempt.DownstreamKey("a")] = true
			}
			assert.Error(r, idempotency.Attach(ctx, "entry"), "it must not reach the outer call")
			return "ran", nil
		})
		r.mustCall(wrap(r, func(ctx context.Context, _ order) (string, error) {
			for range 2 {
				out, err := inner.Call(ctx, order{Amount: 1})
				assert.Equal(r, returned{out: "ran"}, returned{out, err})
				assert.Equal(r, idempotency.OutcomeUnprotected, r.lastEvent().Outcome)
			}
			return "", nil
		}))
		assert.Len(r, downstream, 2, "steady within a call, and different between calls")
		assert.Contains(r, r.log.String(), "unprotected")

		_, err := inner.Invoke(r.Context(), []byte(`{`))
		require.ErrorIs(r, err, idempotency.ErrBadInput, "only a missing key is excused")
	})
}

func TestEachErrorHasItsOwnLambdaType(t *testing.T) {
	all := map[string]error{
		"NoKeyError": idempotency.ErrNoKey, "BadInputError": idempotency.ErrBadInput,
		"InProgressError": idempotency.ErrInProgress, "MismatchError": idempotency.ErrMismatch,
		"LeaseLostError": idempotency.ErrLeaseLost, "AbandonedError": idempotency.ErrAbandoned,
		"ResultLostError": idempotency.ErrResultLost, "StoreError": idempotency.ErrStore,
		"NotStartedError": idempotency.ErrNotStarted,
	}
	scenario(t, func(r *rig) {
		r.mustCall(r.answering("paid"))
		_, err := r.answering("").Invoke(r.Context(), []byte(`{"id":"o-1","amount":5}`))
		assert.Equal(r, "MismatchError", reflect.TypeOf(err).Name())
		for name, sentinel := range all {
			assert.Equal(r, name, reflect.TypeOf(sentinel).Name())
			assert.Equal(r, name == "MismatchError", errors.Is(fmt.Errorf("wrapped: %w", err), sentinel), name)
		}
	})
}

func TestResultWithAMarshalerOnItsPointerReplays(t *testing.T) {
	type balance struct{ Cents big.Int }
	want := balance{*big.NewInt(500)}
	scenario(t, func(r *rig) {
		fn, err := idempotency.Wrap(func(context.Context, order) (balance, error) { return want, nil }, r.config)
		require.NoError(r, err)
		for range 2 {
			got, err := fn.Call(r.Context(), order1)
			require.NoError(r, err)
			assert.Equal(r, want, got)
		}
	})
}
