package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// Errors of [Worker.Invoke]. After either, start another worker.
var (
	ErrExited   = errors.New("the function's process has ended")
	ErrTimedOut = errors.New("the function timed out")
)

// FunctionError is an error that the function returned, as Lambda reports it.
type FunctionError struct {
	Type    string `json:"errorType"`
	Message string `json:"errorMessage"`
}

func (e *FunctionError) Error() string { return e.Type + ": " + e.Message }

// Function describes a Lambda function. Each Start is one more process of it.
type Function struct {
	// Binary is the program, from [Build]. Required.
	Binary string
	// Endpoint is where its AWS clients go. Required.
	Endpoint string
	// Env holds its variables, as NAME=value. It inherits none. Default: none.
	Env []string
	// Timeout limits an invocation, and the process is killed there. Default: 30 s.
	Timeout time.Duration
	// Concurrency above 1 runs that many invocations at once in a process and
	// does not kill it at the timeout, like Managed Instances. Default: 1.
	Concurrency int
}

func (f Function) timeout() time.Duration { return cmp.Or(f.Timeout, 30*time.Second) }

func (f Function) environ() []string {
	env := append(Env(f.Endpoint), "AWS_LAMBDA_FUNCTION_NAME="+filepath.Base(f.Binary))
	if f.Concurrency > 1 {
		env = append(env, "AWS_LAMBDA_MAX_CONCURRENCY="+strconv.Itoa(f.Concurrency))
	}
	return append(env, f.Env...)
}

// Worker is one process of a function, with the Runtime API that feeds it.
type Worker struct {
	function Function
	process  *Process
	api      *httptest.Server
	polled   atomic.Bool
	queue    chan *invocation
	running  sync.Map // request ID to *invocation
}

type invocation struct {
	id      string
	event   []byte
	outcome chan outcome
}

type outcome struct {
	result []byte
	err    error
}

// Start runs a new process and waits until it asks for an event.
func (f Function) Start(ctx context.Context) (*Worker, error) {
	w, err := f.Launch()
	if err != nil {
		return nil, err
	}
	if err := w.process.Await(ctx, w.polled.Load); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Launch is Start without the wait, for timing a cold start.
func (f Function) Launch() (*Worker, error) {
	w := &Worker{function: f, queue: make(chan *invocation)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /2018-06-01/runtime/invocation/next", w.serveNext)
	mux.HandleFunc("POST /2018-06-01/runtime/invocation/{id}/{kind}", w.serveOutcome)
	w.api = httptest.NewServer(mux)

	cmd := exec.Command(f.Binary)
	cmd.Env = append(f.environ(), "AWS_LAMBDA_RUNTIME_API="+w.api.Listener.Addr().String())
	var err error
	if w.process, err = StartProcess(cmd); err != nil {
		w.api.Close()
		return nil, err
	}
	return w, nil
}

// Invoke hands the event over once the process is free, and returns the
// function's result, a *FunctionError, ErrTimedOut or ErrExited. It is safe for
// concurrent use.
func (w *Worker) Invoke(ctx context.Context, event []byte) ([]byte, error) {
	call := &invocation{id: rand.Text(), event: event, outcome: make(chan outcome, 1)}
	w.running.Store(call.id, call)
	defer w.running.Delete(call.id)

	queue, timeout := w.queue, (<-chan time.Time)(nil)
	for {
		select {
		case queue <- call:
			queue, timeout = nil, time.After(w.function.timeout())
		case out := <-call.outcome:
			return out.result, out.err
		case <-timeout:
			if w.function.Concurrency <= 1 {
				w.Kill()
			}
			return nil, ErrTimedOut
		case <-w.process.exited:
			if len(call.outcome) == 0 { // A panic is reported just before the exit.
				return nil, ErrExited
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Kill ends the process at once. Invocations get ErrExited.
func (w *Worker) Kill() { w.process.Close() }

// Close kills the process and stops its Runtime API.
func (w *Worker) Close() {
	w.Kill()
	w.api.Close()
}

// PID returns the process's ID.
func (w *Worker) PID() int { return w.process.cmd.Process.Pid }

// Logs returns the latest of what the process has printed.
func (w *Worker) Logs() string { return w.process.Output() }

func (w *Worker) serveNext(rw http.ResponseWriter, r *http.Request) {
	w.polled.Store(true)
	select {
	case call := <-w.queue:
		deadline := time.Now().Add(w.function.timeout())
		rw.Header().Set("Lambda-Runtime-Aws-Request-Id", call.id)
		rw.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(deadline.UnixMilli(), 10))
		rw.Header().Set("Lambda-Runtime-Invoked-Function-Arn",
			"arn:aws:lambda:"+region+":123456789012:function:"+filepath.Base(w.function.Binary))
		_, _ = rw.Write(call.event) // If the process is gone, Invoke sees that.
	case <-r.Context().Done():
	}
}

func (w *Worker) serveOutcome(rw http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // Killed in mid-reply.
	}
	out := outcome{result: body}
	if r.PathValue("kind") == "error" {
		failure := new(FunctionError)
		out = outcome{err: failure}
		if err := json.Unmarshal(body, failure); err != nil {
			out.err = fmt.Errorf("read the function's error: %w", err)
		}
	}
	if call, ok := w.running.LoadAndDelete(r.PathValue("id")); ok {
		call.(*invocation).outcome <- out
	}
	rw.WriteHeader(http.StatusAccepted)
}
