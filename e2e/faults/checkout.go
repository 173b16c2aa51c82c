package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http/httptest"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/e2e/rig/embedded"
	"github.com/lambdaonce/lambdaonce/idempotency/sweep"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

const (
	checkoutWorkers = 6
	sweepers        = 2
	sweepEvery      = 300 * time.Millisecond
	// checkoutKillRate is the share of orders, and of sweeps, whose process is killed.
	checkoutKillRate = 0.25
	finishedBySweeps = "orders that a surviving sweep finished"
)

// checkouts is a run of examples/checkout in which no client ever retries.
type checkouts struct {
	shop
	server          *rig.Server
	records, outbox string
	worker, sweeper rig.Function
	sent            int
}

// playCheckout sends each order once, under the faults of the chaos scene and more
// kills. It is left to sweepers, which are killed too, to finish those that were claimed.
func playCheckout(ctx context.Context, out io.Writer, count int, limit time.Duration) (err error) {
	c := &checkouts{records: rig.UniqueName("records")}
	c.chaos.counts, c.purchases, c.owners = map[string]int{}, map[string]*purchase{}, map[string]string{}
	if c.server, err = embedded.Start(ctx); err != nil {
		return err
	}
	defer c.server.Close()
	proxy, front := rig.StartProxy(c.server.URL, &rig.ProxyOptions{RefusedItems: true}), httptest.NewServer(&c.shop)
	defer proxy.Close()
	defer front.Close()
	proxy.SetRule(c.chaos.storeFault)
	if err := c.setUp(ctx, proxy.URL, front.URL); err != nil {
		return err
	}

	fmt.Fprintf(out, "Sending orders, once each, until %d are claimed, for at most %v.\n", count, limit)
	began := time.Now()
	if err := c.trade(ctx, count, limit); err != nil {
		return err
	}
	took := time.Since(began)
	proxy.Close() // It waits for delayed requests, which may yet do harm.
	if err := errors.Join(c.countRecords(ctx), c.countRows(ctx)); err != nil {
		return err
	}

	r := report{violations: c.violations()}
	printCounts(out, c.chaos.summary(), took)
	fmt.Fprintf(out, "\n%d orders sent, %d claimed, %d unfinished, %d charges\n%d violations\n",
		c.sent, c.claimed, c.unfinished, len(c.provider.Charges()), len(r.violations))
	if c.claimed < count || c.chaos.summary()[finishedBySweeps] == 0 {
		return errors.Join(r.err(), errors.New("too few orders were claimed, or left to a sweep, for the scene to show anything"))
	}
	return r.err()
}

func (c *checkouts) setUp(ctx context.Context, endpoint, providerURL string) (err error) {
	if err := dynamostore.CreateTable(ctx, rig.DynamoDB(c.server.URL), c.records, nil); err != nil {
		return err
	}
	if c.outbox, err = rig.CreateTable(ctx, c.server.URL, "id"); err != nil {
		return err
	}
	binary, err := rig.Build(ctx, "examples/checkout")
	function := func(sweepAfter string) rig.Function {
		return rig.Function{Binary: binary, Endpoint: endpoint, Timeout: timeout, Env: []string{
			"IDEMPOTENCY_TABLE=" + c.records, "OUTBOX_TABLE=" + c.outbox, "PROVIDER_URL=" + providerURL, "SWEEP_AFTER=" + sweepAfter,
		}}
	}
	c.worker, c.sweeper = function(""), function("100ms")
	return err
}

// trade returns once that many orders are claimed and all are finished, or at the limit.
func (c *checkouts) trade(ctx context.Context, count int, limit time.Duration) error {
	open, stop := context.WithTimeout(ctx, limit)
	defer stop()
	group, open := errgroup.WithContext(open)
	c.chaos.begin()
	for range sweepers {
		group.Go(func() error {
			return c.serve(open, c.sweeper, "sweepers", func() []byte { time.Sleep(sweepEvery); return []byte("{}") })
		})
	}
	group.Go(func() (err error) {
		defer stop()
		// An order whose process dies before its claim was never accepted.
		for err == nil && open.Err() == nil && c.claimed < count {
			err = errors.Join(c.order(open, count-c.claimed), c.countRecords(ctx))
		}
		c.chaos.end()
		quiet := time.Now().Add(longestDelay)
		for err == nil && open.Err() == nil && (c.unfinished > 0 || time.Now().Before(quiet)) {
			time.Sleep(time.Second)
			err = c.countRecords(ctx)
		}
		return err
	})
	return group.Wait()
}

func (c *checkouts) order(ctx context.Context, count int) error {
	orders := make(chan []byte, count)
	for range count {
		c.sent++
		orders <- fmt.Appendf(nil, `{"orderId":%[1]q,"sku":%[1]q,"card":%[1]q,"amount":100,"currency":"eur"}`, strconv.Itoa(c.sent))
	}
	close(orders)
	var group errgroup.Group
	for range checkoutWorkers {
		group.Go(func() error { return c.serve(ctx, c.worker, "workers", func() []byte { return <-orders }) })
	}
	return group.Wait()
}

// serve invokes a function once with each event, until there is none or the context
// ends. It kills processes at random, and starts new ones.
func (c *checkouts) serve(ctx context.Context, function rig.Function, who string, next func() []byte) (err error) {
	var process *rig.Worker
	retire := func() {
		if process != nil {
			process.Close()
			process = nil
		}
	}
	defer retire()
	usual := 20 * time.Millisecond // the length of an invocation
	for event := next(); event != nil && ctx.Err() == nil; event = next() {
		if process == nil {
			if process, err = function.Start(context.WithoutCancel(ctx)); err != nil {
				return err
			}
		}
		spare := func() bool { return true }
		if c.chaos.strikes(checkoutKillRate) {
			spare = time.AfterFunc(rand.N(usual), process.Kill).Stop
		}
		began := time.Now()
		answer, err := process.Invoke(ctx, event)
		killed := !spare()
		usual = (3*usual + min(time.Since(began), 4*usual)) / 4

		var report sweep.Report // A receipt has none of its fields.
		switch _, failed := errors.AsType[*rig.FunctionError](err); {
		case killed:
			c.chaos.count(who + " killed at random")
			retire()
		case failed:
			c.chaos.count("invocations of " + who + " failed")
		case errors.Is(err, rig.ErrTimedOut):
			c.chaos.count(who + " killed at their timeout")
			retire()
		case err != nil && ctx.Err() == nil:
			return fmt.Errorf("one of the %s ended by itself: %w\n%s", who, err, process.Logs())
		case json.Unmarshal(answer, &report) == nil:
			for range report.Finished {
				c.chaos.count(finishedBySweeps)
			}
		}
	}
	return nil
}

func (c *checkouts) countRecords(ctx context.Context) error {
	c.claimed, c.unfinished = 0, 0
	return scan(ctx, c.server, c.records, func(record item) {
		if record.number("attempt") > 0 { // Otherwise the claim was given back.
			if c.claimed++; record.text("status") != "COMPLETED" {
				c.unfinished++
			}
		}
	})
}

func (c *checkouts) countRows(ctx context.Context) error {
	return scan(ctx, c.server, c.outbox, func(row item) {
		var event struct{ Order struct{ OrderID string } }
		_ = json.Unmarshal([]byte(row.text("event")), &event) // A row of no order is a violation.
		c.mu.Lock()
		defer c.mu.Unlock()
		c.purchase(event.Order.OrderID).rows++
	})
}
