package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/e2e/rig/embedded"
	"github.com/lambdaonce/lambdaonce/examples/provider"
)

// trial is the servers and functions of one run, and its messages.
type trial struct {
	chaos     chaos
	server    *rig.Server
	proxy     *rig.Proxy
	provider  provider.Fake
	front     *httptest.Server // the provider's
	functions map[example]rig.Function
	// The names of the tables.
	records, shipments, entries string

	mu       sync.Mutex // guards what changes in messages, and logged
	messages []*message
	logged   []attempt
}

func newTrial(ctx context.Context, messages []*message, timeout time.Duration) (_ *trial, err error) {
	t := &trial{messages: messages, chaos: chaos{counts: map[string]int{}}, functions: map[example]rig.Function{}}
	if t.server, err = embedded.Start(ctx); err != nil {
		return nil, err
	}
	t.proxy = rig.StartProxy(t.server.URL, &rig.ProxyOptions{RefusedItems: true})
	t.front = httptest.NewServer(http.HandlerFunc(t.serveProvider))
	defer func() {
		if err != nil {
			t.close()
		}
	}()

	if t.records, err = rig.CreateTable(ctx, t.server.URL, "id"); err != nil {
		return nil, err
	}
	if t.shipments, err = rig.CreateTable(ctx, t.server.URL, "orderId"); err != nil {
		return nil, err
	}
	if t.entries, err = rig.CreateTable(ctx, t.server.URL, "userId", "entry"); err != nil {
		return nil, err
	}
	for _, name := range examplesOf(messages) {
		binary, err := rig.Build(ctx, name.dir())
		if err != nil {
			return nil, err
		}
		t.functions[name] = rig.Function{Binary: binary, Endpoint: t.proxy.URL, Timeout: timeout, Env: []string{
			"IDEMPOTENCY_TABLE=" + t.records, "SHIPMENTS_TABLE=" + t.shipments, "LEDGER_TABLE=" + t.entries,
			"PROVIDER_URL=" + t.front.URL,
		}}
	}
	return t, nil
}

// run delivers the messages, prints what came of them, and returns any violations.
func (t *trial) run(ctx context.Context, out io.Writer, limit time.Duration) error {
	fmt.Fprintf(out, "Delivering %d messages, at least %d times each, for at most %v.\n", len(t.messages), copies, limit)
	began := time.Now()
	if err := t.deliver(ctx, limit); err != nil {
		return err
	}
	took := time.Since(began)
	if err := t.collect(ctx); err != nil {
		return err
	}
	r := judge(t.messages)
	r.print(out, t.chaos.summary(), took)
	return r.err()
}

func (t *trial) close() {
	t.front.Close()
	t.proxy.Close()
	t.server.Close()
}

// serveProvider notes each request for a charge, since the provider itself would
// hide a repeat. It sometimes charges and then reports a failure.
func (t *trial) serveProvider(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		var request provider.Request
		body, err := io.ReadAll(r.Body)
		if err != nil || json.Unmarshal(body, &request) != nil {
			panic(http.ErrAbortHandler) // Its sender was killed.
		}
		r.Body = io.NopCloser(bytes.NewReader(body))

		t.mu.Lock()
		m := t.messages[request.Amount-1]
		m.requests = append(m.requests, r.Header.Get("Idempotency-Key"))
		t.mu.Unlock()

		if t.chaos.strikes(providerFaultRate) {
			t.chaos.count("provider requests applied, then answered 500")
			t.provider.ServeHTTP(httptest.NewRecorder(), r)
			http.Error(w, "injected", http.StatusInternalServerError)
			return
		}
	}
	t.provider.ServeHTTP(w, r)
}
