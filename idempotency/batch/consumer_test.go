package batch_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// listen notes what the replay hook sees, by message ID.
func (r *rig) listen() map[string]string {
	heard := map[string]string{}
	r.hooks.OnReplay = func(ctx context.Context, out string, replay idempotency.Replay[order]) (string, error) {
		heard[idOf(ctx)] = replay.Input.ID + " " + out
		return out, nil
	}
	return heard
}

func TestARedeliveredRecordRunsOnceWithoutAKeyPath(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.config.KeyPath = ""
		again := plain("a")
		again.ReceiptHandle, again.Attributes = "second", map[string]string{"ApproximateReceiveCount": "2"}

		assert.Empty(t, r.deliver(plain("a")))
		time.Sleep(14*24*time.Hour - time.Minute)
		assert.Empty(t, r.deliver(again, keyed("resent", "order-a")))
		assert.Equal(t, []string{"a", "resent"}, r.runs)

		time.Sleep(2 * time.Minute)
		assert.Empty(t, r.deliver(again))
		assert.Equal(t, []string{"a", "resent", "a"}, r.runs, "the record has expired")
	})
}

func TestEqualMessagesInABatchRunOnceAndCostNoRequest(t *testing.T) {
	for _, concurrency := range []int{1, 10} {
		play(t, func(t *testing.T, r *rig) {
			r.config.Concurrency = concurrency

			assert.Empty(t, r.deliver(keyed("a", "k"), keyed("b", "k"), withBody("c", `{ "amount": 1, "id": "\u006b" }`)))

			assert.Equal(t, []string{"a"}, r.runs)
			assert.EqualValues(t, 2, r.store.requests.Load())
			assert.Equal(t, map[string]idempotency.Outcome{"a": "completed", "b": "replayed", "c": "replayed"}, r.outcomes)
		})
	}
}

func TestEveryKindOfFailureFailsItsMessageAlone(t *testing.T) {
	acting := func(act func(context.Context) error) func(*rig) { return func(r *rig) { r.when("b", act) } }
	for name, tc := range map[string]struct {
		body    string
		arrange func(*rig)
		cause   string
	}{
		"no key":          {body: `{"card": "SECRET", "amount": 1}`, cause: "no idempotency key"},
		"not JSON":        {body: `SECRET`, cause: "decoding the body"},
		"an empty body":   {body: ` `, cause: "decoding the body"},
		"a null body":     {body: "null\n", cause: "the body is null"},
		"a wrong type":    {body: `{"id": "SECRET", "amount": "SECRET"}`, cause: "does not fit Go's int"},
		"no fingerprint":  {body: `{"id": "SECRET"}`, cause: "FingerprintPath"},
		"a mismatch":      {arrange: func(r *rig) { r.deliver(priced("x", "SECRET", 2)) }, cause: "another fingerprint"},
		"an error":        {arrange: acting(fail), cause: "boom"},
		"a Final error":   {arrange: acting(func(context.Context) error { return idempotency.Final(errBoom) }), cause: "boom"},
		"a panic":         {arrange: acting(func(context.Context) error { panic("oops") }), cause: `panic: oops","stack":"goroutine`},
		"Goexit":          {arrange: acting(func(context.Context) error { runtime.Goexit(); return nil }), cause: "Goexit"},
		"a typed nil":     {arrange: acting(func(context.Context) error { return (*json.SyntaxError)(nil) }), cause: "nil"},
		"a failed write":  {arrange: acting(func(ctx context.Context) error { return idempotency.Attach(ctx, false) }), cause: "ledger"},
		"an inner loss":   {arrange: acting(func(context.Context) error { return idempotency.ErrResultLost }), cause: "result lost"},
		"a hidden loss":   {arrange: acting(swallowALoss), cause: "result lost"},
		"a store failure": {arrange: func(r *rig) { r.refuseClaim(2) }, cause: "store failed"},
		"in progress": {cause: "already in progress", arrange: func(r *rig) {
			r.store.before = refuseResults
			r.deliver(keyed("x", "SECRET"))
			r.store.before = nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(t *testing.T, r *rig) {
				bad := keyed("b", "SECRET")
				if tc.body != "" {
					bad.Body = tc.body
				} else {
					tc.arrange(r)
				}

				assert.Equal(t, []string{"b"}, r.deliver(plain("a"), bad, plain("c")))

				assert.Subset(t, r.runs, []string{"a", "c"})
				assert.Contains(t, r.logged("b"), tc.cause)
				assert.Empty(t, r.logged("a")+r.logged("c"))
				assert.NotContains(t, r.log.String(), "SECRET")
			})
		})
	}
}

// swallowALoss returns nil although its phases are unfinished, with an error
// that would mean "done" if it were about this message.
func swallowALoss(ctx context.Context) error {
	type tx = phases.Tx[bool]
	pay, err := phases.New(
		func(context.Context, *tx, int) (int, error) { return 0, nil },
		func(context.Context, string, int) (int, error) { return 0, idempotency.ErrResultLost },
		func(context.Context, string, int) (phases.Finding[int], error) { return phases.CannotTell[int](), nil },
		func(context.Context, *tx, int, int, error) (int, error) { return 0, nil },
		phases.Config{Name: "charge"})
	if err == nil {
		_, _ = pay(ctx, 0)
	}
	return err
}

func refuseResults(record persistence.Record) error {
	if record.Status == persistence.Completed {
		return persistence.ErrRejected
	}
	return nil
}

// refuseClaim rejects the nth claim.
func (r *rig) refuseClaim(n int) {
	r.store.before = func(record persistence.Record) error {
		if record.Status == persistence.InProgress {
			if n--; n == 0 {
				return persistence.ErrRejected
			}
		}
		return nil
	}
}

func TestCopiesShareAFailureWithoutRunning(t *testing.T) {
	for _, act := range []func(context.Context) error{fail, func(context.Context) error { panic("oops") }} {
		play(t, func(t *testing.T, r *rig) {
			r.when("a", act)

			assert.Equal(t, []string{"a", "b", "d"}, r.deliver(keyed("a", "k"), keyed("b", "k"), plain("c"), keyed("d", "k")))

			assert.Equal(t, []string{"a", "c"}, r.runs)
			assert.Contains(t, r.logged("d"), "it has the key of a, which failed")
		})
	}
}

func TestEachCopyHasItsOwnBodyAndFingerprintChecked(t *testing.T) {
	bad := withBody("bad", `{"id": "k", "amount": 1, "ID": []}`)
	for name, tc := range map[string]struct {
		earlier, batch []events.SQSMessage
		failed, runs   []string
	}{
		"a later one differs": {
			batch:  []events.SQSMessage{priced("a", "k", 1), priced("b", "k", 2), priced("c", "k", 1)},
			failed: []string{"b"}, runs: []string{"a"},
		},
		"the first differs from the stored one": {
			earlier: []events.SQSMessage{priced("x", "k", 1)},
			batch:   []events.SQSMessage{priced("a", "k", 2), priced("b", "k", 1), priced("c", "k", 2)},
			failed:  []string{"a", "c"}, runs: []string{"x"},
		},
		"the first has a bad body": {batch: []events.SQSMessage{bad, keyed("a", "k")}, failed: []string{"bad"}, runs: []string{"a"}},
		"the last has a bad body":  {batch: []events.SQSMessage{keyed("a", "k"), bad}, failed: []string{"bad"}, runs: []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(t *testing.T, r *rig) {
				r.config.Concurrency = 10
				if tc.earlier != nil {
					r.deliver(tc.earlier...)
				}
				assert.Equal(t, tc.failed, r.deliver(tc.batch...))
				assert.Equal(t, tc.runs, r.runs)
			})
		})
	}
}

func TestAWarmHandlerRunsAFailedMessageAgain(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		handler, delivery := r.handler(), event(fifo(plains("a1", "a2", "a3")...)...)
		r.when("a2", fail)
		assert.Equal(t, []string{"a2", "a3"}, failuresOf(r.ctx, t, handler, delivery))

		r.act = nil
		assert.Empty(t, failuresOf(r.ctx, t, handler, delivery))
		assert.Equal(t, []string{"a1", "a2", "a2", "a3"}, r.runs)
	})
}

func TestTheReplayHookGetsTheResultForEveryDuplicate(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		heard := r.listen()

		assert.Empty(t, r.deliver(keyed("a", "k"), keyed("b", "k")))
		assert.Empty(t, r.deliver(keyed("c", "k"), keyed("d", "k")))

		assert.Equal(t, []string{"a"}, r.runs)
		assert.Equal(t, map[string]string{"b": "k shipped by a", "c": "k shipped by a", "d": "k shipped by a"}, heard)
	})
}

func TestAHookThatFailsOrPanicsFailsOnlyItsMessage(t *testing.T) {
	for name, abort := range map[string]func() error{
		"error":  func() error { return fmt.Errorf("inner call: %w", idempotency.ErrResultLost) },
		"panic":  func() error { panic("oops") },
		"Goexit": func() error { runtime.Goexit(); return nil },
	} {
		trap := func(ctx context.Context) error {
			if idOf(ctx) == "b" {
				return abort()
			}
			return nil
		}
		t.Run(name, func(t *testing.T) {
			play(t, func(t *testing.T, r *rig) {
				r.config.KeyPath = ""
				r.hooks.Key = func(ctx context.Context, o order) (string, error) { return o.ID, trap(ctx) }
				assert.Equal(t, []string{"b"}, r.deliver(plains("a", "b", "c")...))
				assert.Equal(t, []string{"a", "c"}, r.runs)
			})
			play(t, func(t *testing.T, r *rig) {
				r.hooks.OnReplay = func(ctx context.Context, out string, _ idempotency.Replay[order]) (string, error) {
					return out, trap(ctx)
				}
				assert.Equal(t, []string{"b"}, r.deliver(keyed("a", "k"), keyed("b", "k"), keyed("c", "k")))
				assert.Equal(t, []string{"b"}, r.deliver(keyed("b", "k"), keyed("c", "k")))
				assert.Equal(t, []string{"a"}, r.runs)
			})
		})
	}
}

func TestAnObserverThatPanicsRepeatsNoWork(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.config.Observer = func(context.Context, idempotency.Event) { panic("oops") }
		r.when("d", func(ctx context.Context) error { time.Sleep(time.Minute); return ctx.Err() })
		ctx, cancel := context.WithTimeout(r.ctx, time.Second)
		defer cancel()

		failed := failuresOf(ctx, t, r.handler(), event(keyed("a", "k"), keyed("b", "k"), plain("d"), plain("e"), plain("f")))

		assert.Equal(t, []string{"a", "b", "d", "e", "f"}, failed)
		r.config.Observer = nil
		assert.Empty(t, r.deliver(keyed("a", "k")))
		assert.Equal(t, []string{"a", "d"}, r.runs)
	})
}

type forgetful struct{}

func (forgetful) Encode(context.Context, string, string) ([]byte, error) { return nil, errBoom }
func (forgetful) Decode(context.Context, string, []byte) (string, error) { return "", errBoom }

func TestAMessageWhoseResultIsLostIsAcknowledged(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.hooks.Codec = forgetful{}
		heard := r.listen()
		require.Empty(t, r.deliver(plain("a1")))

		assert.Empty(t, r.deliver(fifo(plains("a1", "a2")...)...))

		assert.Equal(t, []string{"a1", "a2"}, r.runs)
		assert.Empty(t, heard)
		assert.Contains(t, r.logged("a1"), "no result to replay")
	})
}

func TestAFinalErrorThatCouldNotBeStoredIsNeverAcknowledged(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		text := fmt.Sprint(rand.New(rand.NewPCG(1, 2)).Perm(2000)) // too long even when compressed
		r.when("a", func(context.Context) error { return idempotency.Final(errors.New(text)) })
		r.store.before = func(record persistence.Record) error {
			if len(record.Data) > 1024 {
				return errBoom
			}
			return nil
		}

		assert.Equal(t, []string{"a"}, r.deliver(plain("a")))
		assert.Equal(t, []string{"a"}, r.deliver(plain("a")), "the redelivery")
		assert.Len(t, r.runs, 1)
	})
}

func TestARecordThatMayHoldAFailureIsNeverAcknowledged(t *testing.T) {
	for _, encoding := range []string{"failure", "failure+gzip", "failure+parts", "state", "of a later release"} {
		play(t, func(t *testing.T, r *rig) {
			var key string
			r.when("a", func(ctx context.Context) error { key = idempotency.AttemptFrom(ctx).Key; return nil })
			require.Empty(t, r.deliver(plain("a")))
			stored, err := r.store.Get(t.Context(), key)
			require.NoError(t, err)
			damaged := *stored
			damaged.Encoding, damaged.Data = encoding, []byte("{")
			require.NoError(t, r.store.Put(t.Context(), damaged, persistence.Condition{Seen: stored}))

			assert.Equal(t, []string{"a"}, r.deliver(plain("a")), encoding)
			assert.Len(t, r.runs, 1)
		})
	}
}

func TestCopiesOfWorkThatCouldNotBeStoredAreAcknowledged(t *testing.T) {
	for _, pause := range []time.Duration{0, time.Hour} { // within the lease, and past it
		play(t, func(t *testing.T, r *rig) {
			r.listen()
			r.store.before = refuseResults
			r.when("a2", func(context.Context) error { time.Sleep(pause); return nil })

			assert.Empty(t, r.deliver(fifo(keyed("a1", "k"), plain("a2"), keyed("a3", "k"))...))
			assert.Equal(t, []string{"a1", "a2"}, r.runs)
		})
	}
}

func TestMessagesWithoutAKeyAllRunWhenItIsOptional(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.config.KeyOptional = true
		r.when("a3", fail)

		failed := r.deliver(fifo(keyed("a1", ""), keyed("a2", ""), keyed("a3", ""), keyed("a4", ""), withBody("b1", "{"))...)

		assert.Equal(t, []string{"a3", "a4", "b1"}, failed)
		assert.Equal(t, []string{"a1", "a2", "a3"}, r.runs)
	})
}
