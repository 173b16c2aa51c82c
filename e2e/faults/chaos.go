package main

import (
	"context"
	"io"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

const (
	// timeout is the functions'. A killed one keeps its keys for 3 s longer.
	timeout = 2 * time.Second
	// longestDelay is how late a store request may be applied.
	longestDelay = 3 * timeout

	// The shares of store requests, provider requests and invocations that are hit.
	storeFaultRate    = 0.12
	lateRate          = 0.0005
	providerFaultRate = 0.02
	killRate          = 0.05

	// Retries hide single faults, so the store also has storms that outlast them.
	stormEvery     = 12 * time.Second
	stormLength    = 1500 * time.Millisecond
	stormFaultRate = 0.9
)

var storeFaults = []struct {
	kind rig.FaultKind
	name string
}{
	{rig.DropRequest, "store requests dropped"},
	{rig.DropReply, "store replies dropped"},
	{rig.Throttle, "store requests throttled"},
	{rig.Answer500, "store requests answered 500"},
	{rig.ApplyThen500, "store requests applied, then answered 500"},
	{rig.Conflict, "store writes refused for a transaction conflict"}, // last, as reads have none
}

// playChaos loses, delays, throttles and fails requests, and kills processes at random.
func playChaos(ctx context.Context, out io.Writer, count int, limit time.Duration) error {
	t, err := newTrial(ctx, newMessages(count), timeout)
	if err != nil {
		return err
	}
	defer t.close()
	t.proxy.SetRule(t.chaos.storeFault)
	t.chaos.begin()
	return t.run(ctx, out, limit)
}

// chaos decides what goes wrong, and counts it. Nothing does before begin or after end.
type chaos struct {
	mu     sync.Mutex
	began  time.Time
	counts map[string]int
}

func (c *chaos) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.began = time.Now()
}

func (c *chaos) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.began = time.Time{}
}

// strikes is true with the given probability.
func (c *chaos) strikes(probability float64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.began.IsZero() && rand.Float64() < probability
}

// inStorm is first true once the run is under way.
func (c *chaos) inStorm() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	phase := time.Since(c.began) % stormEvery
	return phase >= time.Second && phase < time.Second+stormLength
}

func (c *chaos) count(what string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[what]++
}

func (c *chaos) summary() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}

// storeFault is the proxy's rule.
func (c *chaos) storeFault(request rig.Request) rig.Fault {
	c.count("store requests")
	rate, faults := storeFaultRate, storeFaults
	if c.inStorm() {
		rate = stormFaultRate
	}
	if request.Operation == "GetItem" {
		faults = faults[:len(faults)-1]
	}
	switch {
	case c.strikes(lateRate):
		c.count("store requests applied after the function's timeout")
		return rig.Fault{Delay: timeout + rand.N(longestDelay-timeout)}
	case c.strikes(rate):
		fault := faults[rand.N(len(faults))]
		c.count(fault.name)
		return rig.Fault{Kind: fault.kind}
	default:
		return rig.Fault{}
	}
}
