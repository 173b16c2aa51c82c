// Package httpbench measures the time that httpkey and Fiber's idempotency
// middleware add to a request, each with its store in memory, or both on one Valkey.
package httpbench

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"runtime"
	"time"
)

const (
	account = "acct_1M2n3O4p"
	target  = "/payments?expand=card"
	receipt = `{"chargeId":"ch_3MmlLrLkdIwHu7ix0snN0B15","amount":4200,"currency":"EUR","status":"succeeded"}`
)

// Case is one kind of request. Each side takes a sample when it is called, and
// returns the microseconds that its middleware adds to one request.
type Case struct {
	Name        string
	Replay      bool
	Ours, Fiber func() (float64, error)
}

// Cases returns first requests and replays, with small and large bodies. With a nil
// Valkey, each side has its store in memory.
func Cases(valkey *Valkey) []Case {
	var cases []Case
	for _, w := range workloads() {
		if w.valkey = valkey; valkey != nil {
			w.requests = 50
		}
		cases = append(cases, Case{
			Name:   w.name,
			Replay: w.replay,
			Ours:   func() (float64, error) { return w.added(newOurs) },
			Fiber:  func() (float64, error) { return w.added(newFiber) },
		})
	}
	return cases
}

type workload struct {
	name, contentType string
	body              []byte
	replay            bool
	requests          int // in one sample
	valkey            *Valkey
}

func workloads() []workload {
	const item = `{"sku":"sku_48213","name":"Espresso cups, set of 4","count":2,"price":2100}`
	order := func(items int) []byte {
		return fmt.Appendf(nil, `{"card":"tok_visa","amount":4200,"currency":"EUR","items":[%s%s]}`, bytes.Repeat([]byte(item+","), items-1), item)
	}
	var all []workload
	for _, w := range []workload{
		{name: "140 B of JSON", contentType: "application/json", body: order(1), requests: 20_000},
		{name: "100 KB of JSON", contentType: "application/json", body: order(1320), requests: 300},
		{name: "100 KB of bytes", contentType: "application/pdf", body: bytes.Repeat([]byte{0xfe}, 100_000), requests: 300},
	} {
		first, replay := w, w
		first.name, replay.name, replay.replay = "a first request, "+w.name, "a replay, "+w.name, true
		all = append(all, first, replay)
	}
	return all
}

// A server answers the workload's request under a key.
type server interface {
	// serve returns the response's status and body, which last until the next call.
	serve(key string) (status int, body []byte)
	// runs counts the calls of the handler.
	runs() int
}

type newServer func(w workload, protected bool) (server, error)

func (w workload) added(start newServer) (float64, error) {
	var took [2]time.Duration
	for i, protected := range []bool{false, true} {
		send, err := w.prepare(start, protected, w.requests)
		if err != nil {
			return 0, err
		}
		runtime.GC()
		began := time.Now()
		if err := send(); err != nil {
			return 0, err
		}
		took[i] = time.Since(began)
	}
	return float64(took[1]-took[0]) / float64(time.Microsecond) / float64(w.requests), nil
}

// prepare returns a function that sends n requests to a new server, and checks
// their answers and how many reached the handler.
func (w workload) prepare(start newServer, protected bool, n int) (func() error, error) {
	if w.valkey != nil {
		if err := w.valkey.client.FlushAll(context.Background()).Err(); err != nil {
			return nil, err
		}
	}
	s, err := start(w, protected)
	if err != nil {
		return nil, err
	}
	keys, wantRuns := make([]string, n), n+1
	for i := range keys {
		if keys[i] = uuid(i + 1); w.replay {
			keys[i] = uuid(0)
		}
	}
	if w.replay && protected {
		wantRuns = 1
	}
	s.serve(uuid(0))
	return func() error {
		for _, key := range keys {
			if status, body := s.serve(key); status != http.StatusCreated || string(body) != receipt {
				return fmt.Errorf("%s: the answer is %d %s", w.name, status, body)
			}
		}
		if s.runs() != wantRuns {
			return fmt.Errorf("%s: the handler ran %d times, not %d", w.name, s.runs(), wantRuns)
		}
		return nil
	}, nil
}

func uuid(n int) string { return fmt.Sprintf("8e03978e-40d5-43e8-bc93-%012x", n) }
