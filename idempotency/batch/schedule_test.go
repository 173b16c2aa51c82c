package batch_test

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence"
)

func TestRoundTripsOfWaiting(t *testing.T) {
	for name, tc := range map[string]struct {
		messages           []events.SQSMessage
		concurrency, trips int
	}{
		"all at once":         {plains(numbered(10)...), 10, 2},
		"one at a time":       {plains(numbered(10)...), 0, 11},
		"one FIFO group":      {fifo(plains(numbered(10)...)...), 10, 11},
		"two FIFO groups":     {fifo(plains("a1", "a2", "a3", "b1", "b2", "b3")...), 2, 4},
		"ten waves of ten":    {plains(numbered(100)...), 10, 11},
		"copies take no seat": {[]events.SQSMessage{keyed("a", "k"), keyed("b", "k"), keyed("c", "k"), plain("d")}, 2, 2},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(t *testing.T, r *rig) {
				r.config.Concurrency = tc.concurrency
				start := time.Now()

				assert.Empty(t, r.deliver(tc.messages...))

				assert.EqualValues(t, tc.trips, time.Since(start)/trip)
				assert.EqualValues(t, 2*len(r.runs), r.store.requests.Load())
			})
		})
	}
}

func TestAFailureStopsItsGroupAndTheOthersGoOn(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.when("a2", fail)

		assert.Equal(t, []string{"a2", "a3", "a4"}, r.deliver(fifo(plains("a1", "b1", "a2", "a3", "b2", "a4", "c1")...)...))

		assert.Equal(t, []string{"a1", "b1", "a2", "b2", "c1"}, r.runs)
		assert.EqualValues(t, 10, r.store.requests.Load(), "the stopped ones are never claimed")
		assert.Equal(t, idempotency.OutcomeNotStarted, r.outcomes["a4"])
		assert.Contains(t, r.logged("a3"), "it must follow a2, which failed")
	})
}

func TestGroupsOnAStandardQueueAreNotOrdered(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		messages := fifo(plains("a1", "a2")...)
		messages[0].EventSourceARN, messages[1].EventSourceARN = queueARN, queueARN
		r.when("a1", fail)

		assert.Equal(t, []string{"a1"}, r.deliver(messages...))
	})
}

func TestAFunctionWaitsForAnOutcomeThatItMayDependOn(t *testing.T) {
	attach := func(ctx context.Context) error { return idempotency.Attach(ctx, true) }
	for name, tc := range map[string]struct {
		messages    []events.SQSMessage
		concurrency int
		first       func(context.Context) error
	}{
		"the one before it in its group": {fifo(plains("a1", "a2")...), 10, func(context.Context) error { return nil }},
		"attached writes":                {plains("a1", "a2"), 1, attach},
	} {
		play(t, func(t *testing.T, r *rig) {
			r.config.Concurrency = tc.concurrency
			r.slowResults(time.Second)
			start := time.Now()
			r.act = func(ctx context.Context, _ order) error {
				if idOf(ctx) == "a1" {
					return tc.first(ctx)
				}
				assert.Equal(t, 2*trip+time.Second, time.Since(start), name)
				return nil
			}

			assert.Empty(t, r.deliver(tc.messages...))
			assert.Len(t, r.runs, 2)
		})
	}
}

func TestAStandardQueueHidesTheStoreBehindItsFunctions(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		var running atomic.Int32
		r.act = func(context.Context, order) error {
			assert.EqualValues(t, 1, running.Add(1))
			defer running.Add(-1)
			time.Sleep(trip)
			return nil
		}
		start := time.Now()

		assert.Empty(t, r.deliver(plains(numbered(10)...)...))

		assert.Equal(t, 12*trip, time.Since(start))
		assert.Equal(t, numbered(10), r.runs)
		assert.Equal(t, []int32{20, 0}, []int32{r.store.requests.Load(), r.store.reads.Load()})
	})
}

func TestNoKeyIsClaimedWhileAFunctionThatAttachesWritesRuns(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.act = func(ctx context.Context, _ order) error {
			time.Sleep(time.Second)
			before := r.store.requests.Load()
			if idOf(ctx) != "m0" {
				assert.EqualValues(t, 2*len(r.runs)-1, before, "its own claim is the latest request")
			}
			return idempotency.Attach(ctx, true)
		}
		assert.Empty(t, r.deliver(plains(numbered(4)...)...))
	})
}

func TestNewWorkDoesNotOutrunASlowStore(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.config.Concurrency = 5
		r.slowResults(2 * time.Second)
		time.AfterFunc(time.Second, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			assert.Len(t, r.runs, 10)
		})

		assert.Empty(t, r.deliver(plains(numbered(100)...)...))
	})
}

func TestUnderHoldAbandonedOrResumableOnlyAMessageThatRunsIsClaimed(t *testing.T) {
	for _, messages := range [][]events.SQSMessage{plains("a1", "a2", "a3"), fifo(plains("a1", "a2", "a3")...)} {
		for variant := range 4 {
			play(t, func(t *testing.T, r *rig) {
				attach := variant%2 == 0
				r.config.HoldAbandoned, r.config.Resumable = variant < 2, variant >= 2
				var claims atomic.Int32
				// What is claimed at any of these moments is what a crash would leave.
				check := func() {
					time.Sleep(time.Second)
					r.mu.Lock()
					defer r.mu.Unlock()
					assert.Len(t, r.runs, int(claims.Load()))
				}
				r.store.before = func(record persistence.Record) error {
					if record.Status == persistence.InProgress {
						claims.Add(1)
					} else {
						check()
					}
					return nil
				}
				r.act = func(ctx context.Context, _ order) error {
					if check(); attach {
						return idempotency.Attach(ctx, true)
					}
					return nil
				}

				assert.Empty(t, r.deliver(messages...))
				assert.Len(t, r.runs, 3)
			})
		}
	}
}

func TestAGroupStopsAtAFailedWriteAndGivesTheNextClaimBack(t *testing.T) {
	for name, spoil := range map[string]func(context.Context, *rig) error{
		"an attached write": func(ctx context.Context, _ *rig) error { return idempotency.Attach(ctx, false) },
		"a lost lease": func(ctx context.Context, r *rig) error {
			ours, err := r.store.Get(ctx, idempotency.AttemptFrom(ctx).Key)
			require.NoError(r.t, err)
			theirs := *ours
			theirs.Owner, theirs.Revision = "successor", "next"
			return r.store.Store.Put(ctx, theirs, persistence.Condition{Seen: ours})
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(t *testing.T, r *rig) {
				r.config.Concurrency = 10
				r.when("a1", func(ctx context.Context) error { return spoil(ctx, r) })

				assert.Equal(t, []string{"a1", "a2", "a3"}, r.deliver(fifo(plains("a1", "a2", "a3", "b1")...)...))
				assert.ElementsMatch(t, []string{"a1", "b1"}, r.runs)

				var attempt idempotency.Attempt
				r.when("a2", func(ctx context.Context) error { attempt = idempotency.AttemptFrom(ctx); return nil })
				assert.Empty(t, r.deliver(plain("a2")))
				assert.Equal(t, 1, attempt.Number)
			})
		})
	}
}

func TestFinishedWorkBehindAFailedWriteIsNeitherAcknowledgedNorPassed(t *testing.T) {
	for name, codec := range map[string]idempotency.Codec[string]{"replayed": nil, "result lost": forgetful{}} {
		t.Run(name, func(t *testing.T) {
			play(t, func(t *testing.T, r *rig) {
				r.config.Concurrency, r.hooks.Codec = 10, codec
				heard := r.listen()
				r.deliver(plain("a2"))
				r.when("a1", func(ctx context.Context) error { return idempotency.Attach(ctx, false) })

				assert.Equal(t, []string{"a1", "a2", "a3"}, r.deliver(fifo(plains("a1", "a2", "a3")...)...))
				assert.Empty(t, heard)
			})
		})
	}
}

func TestACopyRunsWhenTheFirstWasStoppedByItsGroup(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.when("a1", func(ctx context.Context) error { return idempotency.Attach(ctx, false) })

		assert.Equal(t, []string{"a1", "a2"}, r.deliver(fifo(plain("a1"), keyed("a2", "k"), keyed("b1", "k"))...))
		assert.Equal(t, []string{"a1", "b1"}, r.runs)
	})
}

func TestKeysCrossedBetweenGroupsDoNotDeadlock(t *testing.T) {
	for _, concurrency := range []int{1, 2} {
		play(t, func(t *testing.T, r *rig) {
			r.config.Concurrency = concurrency

			assert.Empty(t, r.deliver(fifo(keyed("a1", "x"), keyed("b1", "y"), keyed("a2", "y"), keyed("b2", "x"))...))
			assert.ElementsMatch(t, []string{"a1", "b1"}, r.runs)
		})
	}
}

func TestNoMessageStartsNearTheDeadline(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithTimeout(lambdacontext.NewContext(r.ctx, new(lambdacontext.LambdaContext)), 10*time.Second)
		defer cancel()
		r.act = func(context.Context, order) error { time.Sleep(3100 * time.Millisecond); return nil }

		assert.Equal(t, []string{"m3", "m4"}, failuresOf(ctx, t, r.handler(), event(plains(numbered(5)...)...)))

		assert.NoError(t, ctx.Err(), "the answer is in time")
		assert.Equal(t, numbered(3), r.runs)
		assert.EqualValues(t, 8, r.store.requests.Load(), "m3 is claimed and given back")
		assert.Contains(t, r.logged("m4"), "no time was left")
		assert.Equal(t, idempotency.OutcomeNotStarted, r.outcomes["m4"])
	})
}

func TestAClaimWhoseTurnComesTooLateIsGivenBack(t *testing.T) {
	for concurrency, messages := range map[int][]events.SQSMessage{1: plains("a1", "a2"), 10: fifo(plains("a1", "a2")...)} {
		play(t, func(t *testing.T, r *rig) {
			r.config.Concurrency = concurrency
			ctx, cancel := context.WithTimeout(r.ctx, time.Second)
			defer cancel()
			r.slowResults(950 * time.Millisecond)
			r.when("a1", func(ctx context.Context) error { return idempotency.Attach(ctx, true) })

			assert.Equal(t, []string{"a2"}, failuresOf(ctx, t, r.handler(), event(messages...)))
			assert.Equal(t, []string{"a1"}, r.runs)

			r.when("a2", func(ctx context.Context) error {
				assert.False(t, idempotency.AttemptFrom(ctx).Uncertain)
				return nil
			})
			assert.Empty(t, r.deliver(messages...))
		})
	}
}

func TestNothingStartsWithNoTimeLeft(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithTimeout(r.ctx, 0)
		defer cancel()

		assert.Equal(t, []string{"a", "b"}, failuresOf(ctx, t, r.handler(), event(plains("a", "b")...)))
		assert.Zero(t, r.store.requests.Load())
	})
}

func TestGoroutinesAreBoundedByConcurrency(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.config.Concurrency = 8
		before := runtime.NumGoroutine()
		r.act = func(context.Context, order) error {
			// The count lags behind goroutines that are ending.
			assert.Less(t, runtime.NumGoroutine()-before, 20*r.config.Concurrency)
			return nil
		}

		assert.Empty(t, r.deliver(plains(numbered(10_000)...)...))
		assert.Len(t, r.runs, 10_000)
	})
}

func TestAnyBatchKeepsOrderAndAcknowledgesOnlyFinishedWork(t *testing.T) {
	type plan struct {
		Group, Key, Work int
		Fate             string
	}
	plans := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) plan {
		return plan{
			rapid.IntRange(0, 3).Draw(t, "group"), rapid.IntRange(0, 12).Draw(t, "key"), rapid.IntRange(0, 4).Draw(t, "work"),
			rapid.SampledFrom([]string{"", "", "", "", "", "error", "panic", "write"}).Draw(t, "fate"),
		}
	}), 1, 24)

	rapid.Check(t, func(t *rapid.T) {
		drawn, concurrency := plans.Draw(t, "plans"), rapid.IntRange(1, 5).Draw(t, "concurrency")
		resumable := rapid.Bool().Draw(t, "resumable")
		rapid.SyncTest(t, func(t *rapid.T) {
			r := newRig(t.Context(), t)
			r.config.Concurrency, r.config.Resumable = concurrency, resumable
			var ids []string
			var messages []events.SQSMessage
			for i, p := range drawn {
				ids = append(ids, fmt.Sprintf("%c%d", 'a'+p.Group, i))
				messages = append(messages, keyed(ids[i], fmt.Sprint(p.Key)))
			}
			var running atomic.Int32
			began, ended := make([]time.Time, len(drawn)), make([]time.Time, len(drawn))
			r.act = func(ctx context.Context, _ order) error {
				i := slices.Index(ids, idOf(ctx))
				assert.LessOrEqual(t, int(running.Add(1)), concurrency)
				defer running.Add(-1)
				began[i] = time.Now()
				time.Sleep(time.Duration(drawn[i].Work) * trip / 2)
				ended[i] = time.Now().Add(trip)
				switch drawn[i].Fate {
				case "error":
					return errBoom
				case "panic":
					panic("oops")
				}
				return idempotency.Attach(ctx, drawn[i].Fate != "write")
			}

			failed := r.deliver(fifo(messages...)...)

			// One message at a time, in the order of the batch, decides the same.
			var wantFailed, wantRuns []string
			stopped, fates, free := map[int]bool{}, map[int]string{}, map[int]time.Time{}
			for i, p := range drawn {
				if _, decided := fates[p.Key]; !decided && !stopped[p.Group] {
					fates[p.Key], wantRuns = p.Fate, append(wantRuns, ids[i])
					assert.False(t, began[i].Before(free[p.Group]), "%s overtook its group", ids[i])
					free[p.Group] = ended[i]
				}
				if stopped[p.Group] || fates[p.Key] != "" {
					stopped[p.Group], wantFailed = true, append(wantFailed, ids[i])
				}
			}
			assert.Equal(t, wantFailed, failed)
			assert.ElementsMatch(t, wantRuns, r.runs)
		})
	})
}

func TestABatchBacksOffAsAWholeWhileTheStoreIsThrottled(t *testing.T) {
	for _, concurrency := range []int{1, 10, 300} {
		play(t, func(t *testing.T, r *rig) {
			r.config.Concurrency = concurrency
			r.onLambda(t, 7*time.Second)
			r.store.before = func(persistence.Record) error { return persistence.ErrUnavailable }

			assert.Len(t, r.deliver(plains(numbered(300)...)...), 300)

			assert.LessOrEqual(t, int(r.store.requests.Load()), min(3*concurrency, 300)+40, "first tries, and a few repeats between them all")
			assert.NoError(t, r.ctx.Err())
		})
	}
}

func TestResultsAreStoredBeforeNewWorkStarts(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.config.Concurrency = 10
		recovery := time.Now().Add(8 * time.Second)
		r.store.before = func(record persistence.Record) error {
			if record.Status == persistence.Completed && time.Now().Before(recovery) {
				return persistence.ErrUnavailable
			}
			return nil
		}
		var early atomic.Int32
		r.act = func(context.Context, order) error {
			if time.Now().Before(recovery) {
				early.Add(1)
			}
			return nil
		}

		assert.Empty(t, r.deliver(plains(numbered(300)...)...))

		assert.LessOrEqual(t, int(early.Load()), 20)
		assert.NotContains(t, slices.Collect(maps.Values(r.outcomes)), idempotency.OutcomeUnstored)
	})
}
