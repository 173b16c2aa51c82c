package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/lambdaonce/lambdaonce/internal/testing/pgtest"
	"github.com/lambdaonce/lambdaonce/persistence/pgstore"
)

const (
	workers = 6 // each driver at each isolation level
	copies  = 3

	// The share of deliveries during which the worker is killed, and how far into them.
	killRate, killWithin = 0.03, 8 * time.Millisecond
	// The server crashes about once in so many messages.
	crashEvery = 400

	redeliveryPause = 100 * time.Millisecond
)

// trial is the server of one run, and what its deliveries were told.
type trial struct {
	server *pgtest.Server
	queue  chan int
	crash  chan struct{}
	finish context.CancelFunc

	mu      sync.Mutex // guards the rest
	answers [][]int64  // by message
	due     int        // deliveries still to be acknowledged
	crashAt int        // the value of due at the next crash
	counts  map[string]int
}

func run(ctx context.Context, out io.Writer, count int, limit time.Duration) error {
	server, err := pgtest.Start(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	pool, err := pgxpool.New(ctx, server.URL)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := pgstore.New(pool, nil).CreateTable(ctx); err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, ledgerSQL); err != nil {
		return err
	}
	pool.Reset() // Its connections will not survive.

	fmt.Fprintf(out, "Delivering %d messages to PostgreSQL, at least %d times each, for at most %v.\n", count, copies, limit)
	t := &trial{
		server: server, queue: make(chan int, copies*count), crash: make(chan struct{}, 1),
		answers: make([][]int64, count), due: copies * count, counts: map[string]int{},
	}
	t.crashAt = t.due - 1 - rand.N(min(t.due/2, copies*crashEvery))
	began := time.Now()
	if err := t.deliver(ctx, limit); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nIn %v:\n", time.Since(began).Round(time.Second))
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(out, "%8d  %s\n", t.counts[what], what)
	}
	found, err := readLedger(ctx, pool)
	if err != nil {
		return err
	}
	return found.judge(out, t.answers)
}

func (t *trial) deliver(ctx context.Context, limit time.Duration) error {
	for i := range t.due {
		t.queue <- i / copies
	}
	group, alive := errgroup.WithContext(ctx)
	var open context.Context
	open, t.finish = context.WithTimeout(alive, limit)
	defer t.finish()
	for number := range workers {
		group.Go(func() (err error) {
			for open.Err() == nil && err == nil {
				err = t.runWorker(open, number)
			}
			return err
		})
	}
	group.Go(func() error {
		for {
			select {
			case <-t.crash:
				t.count("server crashes")
				if err := t.server.Crash(alive); err != nil {
					return err
				}
			case <-open.Done():
				return ctx.Err()
			}
		}
	})
	return group.Wait()
}

// runWorker feeds one process until it dies or the run is over.
func (t *trial) runWorker(open context.Context, number int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	worker := exec.Command(self)
	worker.Env, worker.Stderr = []string{workerVariable + "=" + strconv.Itoa(number), urlVariable + "=" + t.server.URL}, os.Stderr
	messages, _ := worker.StdinPipe() // Start reports what keeps a pipe from opening.
	replies, _ := worker.StdoutPipe()
	if err := worker.Start(); err != nil {
		return err
	}
	kill := func() { _ = worker.Process.Kill() }
	defer func() { kill(); _ = worker.Wait() }()
	defer context.AfterFunc(open, kill)()

	for answers, warm := json.NewDecoder(replies), false; ; warm = true {
		var message int
		select {
		case message = <-t.queue:
		case <-open.Done():
			return nil
		}
		if warm && rand.Float64() < killRate {
			time.AfterFunc(rand.N(killWithin), kill)
		}
		fmt.Fprintln(messages, message)
		var got answer
		if answers.Decode(&got) != nil {
			t.note(message, answer{Failure: "workers killed during a delivery"})
			return nil
		}
		t.note(message, got)
	}
}

func (t *trial) note(message int, got answer) {
	t.count("deliveries")
	if got.Failure != "" {
		t.count(got.Failure)
		time.AfterFunc(redeliveryPause, func() { t.queue <- message })
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answers[message] = append(t.answers[message], got.Row)
	if t.due--; t.due == 0 {
		t.finish()
	} else if t.due == t.crashAt {
		t.crashAt -= 1 + rand.N(2*copies*crashEvery)
		select {
		case t.crash <- struct{}{}:
		default:
		}
	}
}

func (t *trial) count(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}
