package transactions_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// process is one duplicate's way to the store. While it is frozen its renewals
// do not arrive.
type process struct {
	persistence.Transactor
	frozen atomic.Bool
}

func (p *process) Put(ctx context.Context, record persistence.Record, when persistence.Condition) error {
	if p.frozen.Load() {
		return errors.New("frozen")
	}
	return p.Transactor.Put(ctx, record, when)
}

// The first attempts freeze until their leases have lapsed and the last has
// begun. Then all of them try to commit at once.
func TestFiftyDuplicatesWithLapsingLeasesAddOne(t *testing.T) {
	const duplicates, overlapping, lease = 50, 4, time.Second
	onEachEmulator(t, func(t *testing.T, endpoint string) {
		c := newCounters(t, endpoint)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		var runs atomic.Int32
		allRunning, thaw := context.WithCancel(ctx)
		defer thaw()

		answers := make([]int32, duplicates)
		var senders sync.WaitGroup
		for i := range answers {
			p, config := &process{Transactor: c.store}, c.config()
			config.Store, config.Lease = p, lease
			add := idempotency.MustWrap(func(ctx context.Context, _ string) (int32, error) {
				run := runs.Add(1)
				if run == overlapping {
					thaw()
				}
				p.frozen.Store(true)
				<-allRunning.Done()
				p.frozen.Store(false)
				return run, idempotency.Attach(ctx, c.addOne("likes"))
			}, config)

			senders.Go(func() {
				var err error
				pause := lease
				for answers[i], err = add.Call(ctx, "like_1"); err != nil && ctx.Err() == nil; answers[i], err = add.Call(ctx, "like_1") {
					time.Sleep(pause/2 + rand.N(pause))
					pause = min(pause*3/2, 15*time.Second) // A slow emulator must be able to catch up.
				}
				assert.NoError(t, err)
			})
		}
		senders.Wait()

		assert.Equal(t, map[string]string{"likes": "1"}, c.values())
		assert.GreaterOrEqual(t, int(runs.Load()), overlapping)
		assert.Len(t, slices.Compact(answers), 1, "all have the answer of one run")
	})
}

func TestAFailedConditionNamesItsWriteAndCommitsNothing(t *testing.T) {
	onEachEmulator(t, func(t *testing.T, endpoint string) {
		c := newCounters(t, endpoint)
		add := idempotency.MustWrap(func(ctx context.Context, name string) (string, error) {
			if name == "account" {
				return name, idempotency.Attach(ctx, c.addOne(name))
			}
			return name, idempotency.Attach(ctx, c.addOne(name), c.mustExist("account"))
		}, c.config())

		_, err := add.Call(t.Context(), "deposit")

		var failed *persistence.WriteError
		require.ErrorAs(t, err, &failed)
		assert.EqualError(t, err, "attached write 1 (ConditionCheck on "+c.table+") failed with ConditionalCheckFailed, so none was committed")
		assert.Empty(t, c.values())

		for _, name := range []string{"account", "deposit", "deposit"} {
			_, err := add.Call(t.Context(), name)
			require.NoError(t, err)
		}
		assert.Equal(t, map[string]string{"account": "1", "deposit": "1"}, c.values())
	})
}
