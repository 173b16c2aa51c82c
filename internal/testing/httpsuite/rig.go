package httpsuite

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

// Request is what a client sends. The zero value is a POST by alice with no key.
type Request struct {
	Method, Target, Key, Caller, ContentType, Body string
	Header                                         http.Header // sent as it is spelled
}

func (r Request) Build(origin string) *http.Request {
	built, err := http.NewRequest(cmp.Or(r.Method, http.MethodPost), origin+cmp.Or(r.Target, "/orders"), strings.NewReader(r.Body))
	if err != nil {
		panic(err)
	}
	built.Header.Set("X-Account", cmp.Or(r.Caller, "alice"))
	built.Header.Set("Content-Type", cmp.Or(r.ContentType, "application/json"))
	if r.Key != "" {
		built.Header.Set("Idempotency-Key", r.Key)
	}
	maps.Copy(built.Header, r.Header)
	return built
}

// Response is what the client gets, or what a handler is to answer.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

func (r Response) Replayed() bool { return r.Header.Get("Idempotent-Replayed") == "true" }

// App is a handler that any front can run.
type App func(ctx context.Context, body string) Response

func (a App) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	answer := a(r.Context(), string(body))
	maps.Copy(w.Header(), answer.Header)
	w.WriteHeader(answer.Status)
	_, _ = io.WriteString(w, answer.Body)
}

// Orders makes a new order on each run.
type Orders struct{ runs atomic.Int32 }

func (o *Orders) Create(context.Context, string) Response {
	return Response{Status: http.StatusCreated, Header: http.Header{"Content-Type": {"text/plain"}}, Body: fmt.Sprint("order ", o.runs.Add(1))}
}

func (o *Orders) Count() int { return int(o.runs.Load()) }

type Client func(Request) Response

// Front starts an app behind one adapter.
type Front func(*testing.T, httpkey.Config, App) Client

func WithDefaults(config httpkey.Config) httpkey.Config {
	config.Name, config.Logger = "api", cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Store == nil {
		config.Store = memstore.New()
	}
	if config.Scope == nil {
		config.Scope = func(r *http.Request) (string, error) { return r.Header.Get("X-Account"), nil }
	}
	return config
}

func Protect(t testing.TB, config httpkey.Config, h http.Handler) http.Handler {
	middleware, err := httpkey.Middleware(WithDefaults(config))
	require.NoError(t, err)
	return middleware(h)
}

func StartServer(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func ClientOf(t *testing.T, origin string) Client {
	transport := &http.Transport{DisableCompression: true, DisableKeepAlives: true}
	return func(r Request) Response {
		got, err := transport.RoundTrip(r.Build(origin))
		if !assert.NoError(t, err) {
			return Response{}
		}
		defer got.Body.Close()
		got.Header.Del("Date")
		return Received(t, got)
	}
}

func Received(t *testing.T, got *http.Response) Response {
	body, err := io.ReadAll(got.Body)
	assert.NoError(t, err)
	for name, values := range got.Trailer {
		got.Header[http.TrailerPrefix+name] = values
	}
	return Response{Status: got.StatusCode, Header: got.Header, Body: string(body)}
}

func AssertProblem(t *testing.T, got Response, status int, code string) {
	t.Helper()
	var problem struct {
		Type, Title, Code, Detail string
		Status                    int
	}
	assert.Equal(t, status, got.Status)
	assert.Equal(t, "application/problem+json", got.Header.Get("Content-Type"))
	if assert.NoError(t, json.Unmarshal([]byte(got.Body), &problem), got.Body) {
		assert.Equal(t, []any{"about:blank", http.StatusText(status), status, code}, []any{problem.Type, problem.Title, problem.Status, problem.Code})
		assert.NotEmpty(t, problem.Detail)
	}
}

func AssertReplay(t *testing.T, first, again Response) {
	t.Helper()
	assert.False(t, first.Replayed())
	first.Header = first.Header.Clone()
	first.Header.Set("Idempotent-Replayed", "true")
	assert.Equal(t, first, again)
}

func Gzipped(text string, level int) string {
	var out strings.Builder
	w, _ := gzip.NewWriterLevel(&out, level)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

// Serve needs no connection, so it works in a synctest bubble.
func Serve(h http.Handler, r *http.Request) Response {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return Response{Status: w.Code, Header: w.Header(), Body: w.Body.String()}
}
