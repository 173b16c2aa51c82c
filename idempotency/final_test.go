package idempotency_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"net/http"
	"reflect"
	"testing"

	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence"
)

type DeclinedError struct{ Code string }

func (e *DeclinedError) Error() string { return "declined: " + e.Code }

// asLambdaReports mirrors what the runtime client sends for an error.
func asLambdaReports(err error) [2]string {
	if response, ok := err.(messages.InvokeResponse_Error); ok { //nolint:errorlint // as the runtime does
		return [2]string{response.Type, response.Message}
	}
	return [2]string{reflect.Indirect(reflect.ValueOf(err)).Type().Name(), err.Error()}
}

func TestAFinalErrorReplaysItsTypeAndText(t *testing.T) {
	declined := &DeclinedError{Code: "51"}
	for name, test := range map[string]struct {
		err  error
		want [2]string
	}{
		"plain":        {idempotency.Final(declined), [2]string{"DeclinedError", "declined: 51"}},
		"marked twice": {idempotency.Final(idempotency.Final(declined)), [2]string{"DeclinedError", "declined: 51"}},
		"wrapped":      {fmt.Errorf("charge: %w", idempotency.Final(declined)), [2]string{"DeclinedError", "charge: declined: 51"}},
		"own type":     {idempotency.Final(messages.InvokeResponse_Error{Type: "Declined", Message: "51"}), [2]string{"Declined", "51"}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				fn := r.taking(0, "", test.err)
				for _, outcome := range []idempotency.Outcome{idempotency.OutcomeFinal, idempotency.OutcomeReplayed} {
					_, err := fn.Invoke(r.Context(), []byte(`{"id":"o-1","amount":100}`))
					assert.Equal(r, test.want, asLambdaReports(err))
					assert.Equal(r, outcome, r.lastEvent().Outcome)
				}
				assert.EqualValues(r, 1, r.runs.Load())
			})
		})
	}
}

func TestAFinalErrorMatchesItsSentinelsOnAReplay(t *testing.T) {
	scenario(t, func(r *rig) {
		fn := r.taking(0, "", idempotency.Final(fmt.Errorf("order: %w", errors.Join(errDeclined, &DeclinedError{"51"}))))
		for range 2 {
			err := r.callErr(fn)
			require.ErrorAs(r, err, new(*idempotency.FinalError))
			require.ErrorIs(r, err, errDeclined)
			require.NotErrorIs(r, err, errDown)
			require.ErrorAs(r, err, new(*DeclinedError))
		}
	})
}

func TestAnInnerFinalErrorDoesNotSettleTheOuterCall(t *testing.T) {
	scenario(t, func(r *rig) {
		inner := r.taking(0, "", fmt.Errorf("charge: %w", idempotency.Final(errDeclined)))
		r.config.Name = "outer"
		require.ErrorIs(r, r.callErr(wrap(r, inner.Call)), errDeclined)
		assert.Equal(r, 2, r.attemptSeen().Number)
	})
}

func TestAFinalErrorIsStoredAfterTheContextEnded(t *testing.T) {
	scenario(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		<-r.start(ctx, wrap(r, func(context.Context, order) (string, error) {
			cancel()
			return "", idempotency.Final(errDeclined)
		}))
		require.ErrorIs(r, r.callErr(r.answering("again")), errDeclined)
	})
}

func TestFinalOfNilIsNil(t *testing.T) { assert.NoError(t, idempotency.Final(nil)) }

func TestFinalErrorCanBeComparedWithAnEmptyError(t *testing.T) {
	failure := &idempotency.FinalError{Type: "PathError", Message: "open a: denied"}
	assert.NotErrorIs(t, failure, &fs.PathError{})
	assert.NotErrorIs(t, failure, (*fs.PathError)(nil))
}

type (
	statusError int
	reason      struct{ Reason string }
	richError   struct {
		reason
		Amount   *big.Int
		Err      error
		Token    string `json:"-"`
		Response *http.Response
	}
	privateError struct{ code string }
)

func (e statusError) Error() string  { return fmt.Sprint("status ", int(e)) }
func (e richError) Error() string    { return e.Reason + ": " + e.Err.Error() }
func (e privateError) Error() string { return e.code }

func TestErrorsAsFindsTheSameOnEveryCall(t *testing.T) {
	scenario(t, func(r *rig) {
		rich := richError{reason{"limit"}, big.NewInt(7), errDeclined, "secret", &http.Response{Status: "secret"}}
		fn := r.taking(0, "", idempotency.Final(fmt.Errorf("charge: %w",
			errors.Join(&DeclinedError{"stolen"}, &DeclinedError{"second"}, statusError(402), rich, privateError{"51"}))))
		for range 2 {
			err := r.callErr(fn)
			declined, _ := errors.AsType[*DeclinedError](err)
			assert.Equal(r, &DeclinedError{"stolen"}, declined)
			status, _ := errors.AsType[statusError](err)
			assert.EqualValues(r, 402, status)
			copied, _ := errors.AsType[richError](err)
			assert.Equal(r, richError{reason: rich.reason, Amount: rich.Amount, Err: copied.Err}, copied)
			assert.ErrorIs(r, copied.Err, errDeclined)
			assert.NotErrorAs(r, err, new(privateError), "a copy would have lost its code")
			assert.NotErrorAs(r, err, new(*fs.PathError))
		}
		assert.NotContains(r, string(r.record().Data), "secret")
	})
}

func TestAnErrorsRenamedFieldIsNotFoundAsZero(t *testing.T) {
	scenario(t, func(r *rig) {
		fn := r.taking(0, "", idempotency.Final(&DeclinedError{"stolen"}))
		require.Error(r, r.callErr(fn))
		r.tamper(r.record(), func(record *persistence.Record) {
			record.Data = bytes.Replace(record.Data, []byte(`"Code"`), []byte(`"Why"`), 1)
		})
		assert.NotErrorAs(r, r.callErr(fn), new(*DeclinedError))
	})
}

// cardError keeps its field out of its text.
type cardError struct{ Holder string }

func (*cardError) Error() string { return "declined" }

// hexCodec stands for encryption.
type hexCodec[T string | []byte] struct{}

func (hexCodec[T]) Encode(_ context.Context, _ string, plain T) ([]byte, error) {
	return hex.AppendEncode(nil, []byte(plain)), nil
}

func (hexCodec[T]) Decode(_ context.Context, _ string, data []byte) (T, error) {
	plain, err := hex.DecodeString(string(data))
	return T(plain), err
}

func TestAnErrorsFieldsAreNeverInClearWithACodec(t *testing.T) {
	decline := func(context.Context, order) (string, error) { return "", idempotency.Final(&cardError{"Ada"}) }
	for name, test := range map[string]struct {
		wrap  func(*rig) *idempotency.Func[order, string]
		found bool
	}{
		"Config.Codec": {func(r *rig) *idempotency.Func[order, string] {
			r.config.Codec = hexCodec[[]byte]{}
			return wrap(r, decline)
		}, true},
		"Hooks.Codec": {func(r *rig) *idempotency.Func[order, string] {
			return wrapWith(r, decline, idempotency.Hooks[order, string]{Codec: hexCodec[string]{}})
		}, false},
		"an inner call's": {func(r *rig) *idempotency.Func[order, string] {
			r.config.Codec = hexCodec[[]byte]{}
			inner := wrap(r, decline)
			r.config.Name, r.config.Codec = "outer", nil
			return wrap(r, func(ctx context.Context, o order) (string, error) {
				_, err := inner.Call(ctx, o)
				return "", idempotency.Final(err)
			})
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				fn := test.wrap(r)
				for range 2 {
					card, found := errors.AsType[*cardError](r.callErr(fn))
					assert.Equal(r, test.found, found && card.Holder == "Ada")
					assert.Equal(r, test.found, found)
				}
				assert.NotContains(r, string(r.record().Data), "Ada")
			})
		})
	}
}

// A provider's error may print its whole response, with the customer's data.
func TestConfigCodecCoversAFinalErrorsText(t *testing.T) {
	for _, storable := range []bool{true, false} {
		scenario(t, func(r *rig) {
			r.config.Codec = hexCodec[[]byte]{}
			r.store.intercept(func(w write) error {
				if !storable && w.completes() {
					r.store.intercept(nil)
					return persistence.ErrRejected
				}
				return w.apply()
			})
			fn := r.taking(0, "", idempotency.Final(fmt.Errorf("charge: %w", &DeclinedError{"Ada Lovelace"})))
			first, replayed := r.callErr(fn), r.callErr(fn)
			assert.NotContains(r, string(r.record().Data), "Ada Lovelace")
			assert.Equal(r, first.Error(), replayed.Error())
			failed, _ := errors.AsType[*idempotency.FinalError](replayed)
			assert.Equal(r, "DeclinedError", failed.Type)
		})
	}
}

type brokenCodec struct{ hexCodec[[]byte] }

func (brokenCodec) Encode(context.Context, string, []byte) ([]byte, error) { return nil, errDown }

func TestAFinalErrorThatTheCodecCannotEncodeLosesOnlyItsText(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Codec = brokenCodec{}
		fn := r.taking(0, "", idempotency.Final(&DeclinedError{"Ada Lovelace"}))
		require.ErrorContains(r, r.callErr(fn), "Ada Lovelace")
		assert.ErrorAs(r, r.callErr(fn), new(*idempotency.FinalError))
		assert.Equal(r, idempotency.OutcomeReplayed, r.lastEvent().Outcome)
		assert.NotContains(r, string(r.record().Data), "Ada Lovelace")
	})
}

func TestErrorsAsFindsTheAWSSDKsInterface(t *testing.T) {
	scenario(t, func(r *rig) {
		fn := r.taking(0, "", idempotency.Final(&smithy.OperationError{Err: &types.ConditionalCheckFailedException{Message: new("sold out")}}))
		for range 2 {
			err := r.callErr(fn)
			api, found := errors.AsType[smithy.APIError](err)
			require.True(r, found)
			assert.Equal(r, []any{"ConditionalCheckFailedException", "sold out", smithy.FaultClient}, []any{api.ErrorCode(), api.ErrorMessage(), api.ErrorFault()})
			assert.ErrorAs(r, err, new(*types.ConditionalCheckFailedException))
			assert.NotErrorAs(r, err, new(*smithy.GenericAPIError))
		}
	})
}

func TestConfigCodecCoversTheResult(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Codec = hexCodec[[]byte]{}
		for range 2 {
			out, err := r.answering("ok").Invoke(r.Context(), []byte(`{"id":"o-1","amount":100}`))
			require.NoError(r, err)
			assert.Equal(r, `"ok"`, string(out))
		}
		assert.Equal(r, "226f6b22", string(r.record().Data))
	})
}
