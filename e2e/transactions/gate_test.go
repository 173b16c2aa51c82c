package transactions_test

import (
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

type fault string

const (
	killBefore fault = "killed before"
	killAfter  fault = "killed after"
	loseReply  fault = "no reply to"
)

// gate numbers a process's requests to the store and to the provider in one
// sequence, and applies a fault to one of them.
type gate struct {
	mu    sync.Mutex // held for the whole of a request
	steps []string
	step  int
	fault fault
	kill  func()
}

// arm starts the count again. Step 0 is no fault.
func (g *gate) arm(step int, fault fault, kill func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.steps, g.step, g.fault, g.kill = nil, step, fault, kill
}

// disarm waits for a request under way, and names those since arm.
func (g *gate) disarm() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.step = 0
	return g.steps
}

// before returns the address of a server that stands before next.
func (g *gate) before(t *testing.T, next http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.serve(w, r, next) }))
	// Go's client repeats a request with an Idempotency-Key when a reused
	// connection breaks, which would pass for a second Call.
	server.Config.SetKeepAlivesEnabled(false)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func (g *gate) serve(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, name, toStore := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	if !toStore {
		name = r.Method + " " + r.URL.Path
	}
	g.steps = append(g.steps, name)
	faulty := len(g.steps) == g.step

	reply := httptest.NewRecorder()
	if !faulty || g.fault != killBefore {
		next(reply, r.WithContext(context.WithoutCancel(r.Context())))
	}
	if faulty {
		if g.fault != loseReply {
			g.kill()
		}
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w) // The client's own error would show it.
}
