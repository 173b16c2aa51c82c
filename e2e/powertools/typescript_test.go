package powertools_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

const (
	order = `{"id": "order-1", "amount": 100}`
	paid  = `"paid"`

	theirInProgress = "IdempotencyAlreadyInProgressError"
)

func TestResultsOfEveryKindReplay(t *testing.T) {
	eachWay(t, defaultMigration, func(t *testing.T, m *migration, first, second side) {
		for i, result := range []string{
			"", `null`, `true`, `false`, `0`, `-1`, `1.5`, `0.1`, `1e-7`, `9007199254740991`, `""`, `"null"`, `"{\"a\":1}"`,
			`"café 😀 <&> \u0000\n\u2028"`, `[]`, `{}`, `[1,"a",null,[true],{}]`, `["a","a"]`,
			`{"statusCode":200,"headers":{"a.b":""},"body":"{}","none":null}`, `"` + strings.Repeat("x", persistence.MaxData-len(`""`)) + `"`,
		} {
			event, want := fmt.Sprintf(`{"id": "order-%d"}`, i), cmp.Or(result, "null")
			assert.JSONEq(t, want, first(event, returning(result)).Result)
			assert.JSONEq(t, want, second(event, m.mustNotRun).Result)
			assert.JSONEq(t, want, first(event, m.mustNotRun).Result)
		}
	})
}

func TestLargeIntegersReachPowertoolsAsBigInts(t *testing.T) {
	m := defaultMigration(t)
	m.library(order, returning(`9007199254740993`))
	assert.Equal(t, answer{Result: `"9007199254740993n"`}, m.powertools(order, m.mustNotRun))
	assert.Equal(t, answer{Result: `9007199254740993`}, m.library(order, m.mustNotRun))
}

func TestBothSidesDeriveOneKey(t *testing.T) {
	eachWay(t, defaultMigration, func(t *testing.T, m *migration, first, second side) {
		for i, c := range []struct{ path, event, retry string }{
			{"", `{"b": 1, "A": [2.50, {"y": null, "x": "é"}], "10": 1, "9": 2}`, `{"9":2,"10":1.0,"A":[2.5,{"x":"\u00e9","y":null}],"b":1}`},
			{"[user, order]", `{"user": "u", "order": 7, "at": 1}`, `{"order": 7, "user": "u", "at": 2}`},
			{"{u: user, o: order}", `{"user": "😀\n", "order": 1e-7}`, `{"user": "\ud83d\ude00\u000a", "order": 0.0000001}`},
			{"powertools_json(body).id", `{"body": "{\"id\": \"a\"}"}`, `{"body": "{\"n\":1,\"id\":\"a\"}"}`},
			{"powertools_json(powertools_base64(body))", `{"body": "eyJhIjoxfQ=="}`, `{"body": "eyAiYSI6IDF9"}`},
			{`headers."Idempotency-Key"`, `{"headers": {"Idempotency-Key": "k"}}`, `{"headers": {"Idempotency-Key": "k", "X": "y"}}`},
			{"items[?n > `1`].sku", `{"items": [{"n": 2, "sku": "a"}]}`, `{"items": [{"n": 1, "sku": "b"}, {"n": 3, "sku": "a"}]}`},
		} {
			m.config.Name, m.config.KeyPath = fmt.Sprint("prefix-", i), c.path
			assert.Equal(t, answer{Result: paid}, first(c.event, returning(paid)), c.path)
			assert.Equal(t, answer{Result: paid}, second(c.retry, m.mustNotRun), c.path)
		}
	})
}

func TestFingerprintsHoldInEveryLayout(t *testing.T) {
	for name, layout := range map[string]struct {
		options dynamostore.Options
		keys    []string
	}{
		"default":  {keys: []string{"id"}},
		"sort key": {dynamostore.Options{SortKeyAttr: "sk", StaticPartitionValue: "idempotency#" + functionName}, []string{"id", "sk"}},
		"renamed": {dynamostore.Options{
			KeyAttr: "pk", StatusAttr: "s", ExpiryAttr: "e", LeaseAttr: "l", FingerprintAttr: "f", DataAttr: "d",
		}, []string{"pk"}},
	} {
		t.Run(name, func(t *testing.T) {
			setUp := func(t *testing.T) *migration { return newMigration(t, layout.options, layout.keys...) }
			eachWay(t, setUp, func(t *testing.T, m *migration, first, second side) {
				// A key prefix leaves the static partition value as it was.
				m.config.Name, m.config.FingerprintPath = "charge", "amount"
				assert.Equal(t, answer{Result: paid}, first(order, returning(paid)))
				assert.Equal(t, answer{Result: paid}, second(order, m.mustNotRun))
				const changed = `{"id": "order-1", "amount": 999}`
				assert.Equal(t, answer{ErrorType: "MismatchError"}, m.library(changed, m.mustNotRun))
				assert.Equal(t, answer{ErrorType: "IdempotencyValidationError"}, m.powertools(changed, m.mustNotRun))
			})
		})
	}
}

func TestARunningAttemptKeepsBothSidesOut(t *testing.T) {
	eachWay(t, defaultMigration, func(t *testing.T, m *migration, first, second side) {
		assert.Equal(t, answer{Result: paid}, first(order, func(context.Context) (string, error) {
			assert.Equal(t, answer{ErrorType: "InProgressError"}, m.library(order, m.mustNotRun))
			assert.Equal(t, answer{ErrorType: theirInProgress}, m.powertools(order, m.mustNotRun))
			return paid, nil
		}))
		assert.Equal(t, answer{Result: paid}, second(order, m.mustNotRun))
	})
}

func TestAPowertoolsClaimWithoutADeadlineLastsUntilItExpires(t *testing.T) {
	m := defaultMigration(t)
	m.remaining = 0
	m.powertools(order, func(context.Context) (string, error) {
		assert.Equal(t, answer{ErrorType: "InProgressError"}, m.library(order, m.mustNotRun))
		return paid, nil
	})
	assert.Equal(t, answer{Result: paid}, m.library(order, m.mustNotRun))
}

func TestAFailureFreesTheKeyForTheOtherSide(t *testing.T) {
	eachWay(t, defaultMigration, func(t *testing.T, m *migration, first, second side) {
		assert.NotEmpty(t, first(order, failing(errors.New("down"))).ErrorType)
		letLeaseEnd()
		assert.Equal(t, answer{Result: paid}, second(order, returning(paid)))
		assert.Equal(t, answer{Result: paid}, first(order, m.mustNotRun))
	})
}

// letLeaseEnd outlasts a lease that ends within a millisecond.
func letLeaseEnd() { time.Sleep(3 * time.Millisecond) }

// overtakePowertools has Go complete the key while a Powertools attempt is past
// its deadline, and then lets that attempt end.
func overtakePowertools(t *testing.T, late work) *migration {
	t.Helper()
	m := defaultMigration(t)
	m.remaining = time.Millisecond
	m.powertools(order, func(ctx context.Context) (string, error) {
		letLeaseEnd()
		assert.Equal(t, answer{Result: paid}, m.library(order, func(ctx context.Context) (string, error) {
			assert.True(t, idempotency.AttemptFrom(ctx).Uncertain)
			return paid, nil
		}))
		assert.Equal(t, answer{Result: paid}, m.powertools(order, m.mustNotRun))
		return late(ctx)
	})
	return m
}

// These two are the weaker guarantee that the guide describes.
func TestALatePowertoolsResultReplacesOurs(t *testing.T) {
	m := overtakePowertools(t, returning(`"late"`))
	assert.Equal(t, answer{Result: `"late"`}, m.library(order, m.mustNotRun))
}

func TestALatePowertoolsFailureDeletesOurResult(t *testing.T) {
	m := overtakePowertools(t, failing(errors.New("down")))
	assert.Equal(t, answer{Result: `"third"`}, m.library(order, returning(`"third"`)))
}

func TestOurAttemptYieldsToALatePowertoolsResult(t *testing.T) {
	m := defaultMigration(t)
	m.remaining = time.Millisecond
	claimed, takenOver, completed := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(completed)
		m.powertools(order, func(context.Context) (string, error) {
			close(claimed)
			select {
			case <-takenOver:
			case <-t.Context().Done():
			}
			return `"late"`, nil
		})
	}()
	select {
	case <-claimed:
	case <-completed:
		t.Fatal("Powertools did not run")
	}
	letLeaseEnd()
	assert.Equal(t, answer{Result: `"late"`}, m.library(order, func(context.Context) (string, error) {
		close(takenOver)
		<-completed
		return paid, nil
	}))
	assert.Equal(t, answer{Result: `"late"`}, m.powertools(order, m.mustNotRun))
}

func TestPowertoolsTakesOverOurAbandonedAttemptEvenIfHeld(t *testing.T) {
	for _, held := range []bool{false, true} {
		m := defaultMigration(t)
		m.config.HoldAbandoned = held
		m.library(order, failing(context.DeadlineExceeded))
		letLeaseEnd()
		assert.Equal(t, answer{Result: paid}, m.powertools(order, returning(paid)))
		assert.Equal(t, answer{Result: paid}, m.library(order, m.mustNotRun))
	}
}

type DeclinedError struct{}

func (DeclinedError) Error() string { return "declined" }

func TestPowertoolsNeitherReplaysNorRepeatsWhatItCannotRead(t *testing.T) {
	noise := make([]byte, 500<<10)
	_, _ = rand.Read(noise)
	m := defaultMigration(t)
	for name, body := range map[string]work{
		"a Final error":       failing(idempotency.Final(DeclinedError{})),
		"a compressed result": returning(`"` + strings.Repeat("a", 450<<10) + `"`),
		"a result in parts":   returning(`"` + hex.EncodeToString(noise) + `"`),
		"deep nesting":        returning(strings.Repeat("[", 40) + strings.Repeat("]", 40)),
		"39 digits":           returning(strings.Repeat("7", 39)),
		"an empty name":       returning(`{"":1}`),
	} {
		event := fmt.Sprintf(`{"id": %q}`, name)
		result, err := body(t.Context())
		want := answer{Result: result}
		if err != nil {
			want.ErrorType = "DeclinedError"
		}
		assert.Equal(t, want, m.library(event, body), name)
		assert.Equal(t, answer{ErrorType: theirInProgress}, m.powertools(event, m.mustNotRun), name)
		assert.Equal(t, want, m.library(event, m.mustNotRun), name)
	}
}

func TestValuesThatPowertoolsConfusesGetNoStrangersResult(t *testing.T) {
	m := defaultMigration(t)
	for _, c := range []struct{ path, first, stranger, refusal string }{
		{"id", `{"id": 9007199254740992}`, `{"id": 9007199254740993}`, "BadInputError"},
		{"id", `{"id": 0.1}`, `{"id": 0.10000000000000000001}`, "BadInputError"},
		{"id", `{"id": {"a": 1}}`, `{"id": {"a": 1, "__proto__": 2}}`, "BadInputError"},
		{"[user, order]", `{"user": "u", "n": 1}`, `{"user": "u", "n": 2}`, "NoKeyError"},
	} {
		m.config.KeyPath = c.path
		m.powertools(c.first, returning(paid))
		assert.Equal(t, answer{Result: paid}, m.powertools(c.stranger, m.mustNotRun), "Powertools confuses %s", c.stranger)
		assert.Equal(t, answer{ErrorType: c.refusal}, m.library(c.stranger, m.mustNotRun), c.stranger)
	}
}

// The record does not say which neighbour it is for.
func TestARoundedNumberDoesNotGetItsNeighboursResult(t *testing.T) {
	m := defaultMigration(t)
	m.powertools(`{"id": 9007199254740993}`, returning(paid))
	assert.Equal(t, answer{ErrorType: "BadInputError"}, m.library(`{"id": 9007199254740992}`, m.mustNotRun))
}
