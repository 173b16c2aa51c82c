package httpkey_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

// request is what a client sends. The zero value is a POST by alice with no key.
type request struct {
	method, target, key, caller, contentType, body string
	header                                         http.Header // sent as it is spelled
}

func (r request) build(origin string) *http.Request {
	built, err := http.NewRequest(cmp.Or(r.method, http.MethodPost), origin+cmp.Or(r.target, "/orders"), strings.NewReader(r.body))
	if err != nil {
		panic(err)
	}
	built.Header.Set("X-Account", cmp.Or(r.caller, "alice"))
	built.Header.Set("Content-Type", cmp.Or(r.contentType, "application/json"))
	if r.key != "" {
		built.Header.Set("Idempotency-Key", r.key)
	}
	maps.Copy(built.Header, r.header)
	return built
}

// response is what the client gets, or what a handler is to answer.
type response struct {
	status int
	header http.Header
	body   string
}

func (r response) replayed() bool { return r.header.Get("Idempotent-Replayed") == "true" }

// app is a handler that any front can run.
type app func(ctx context.Context, body string) response

func (a app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	answer := a(r.Context(), string(body))
	maps.Copy(w.Header(), answer.header)
	w.WriteHeader(answer.status)
	_, _ = io.WriteString(w, answer.body)
}

// orders makes a new order on each run.
type orders struct{ runs atomic.Int32 }

func (o *orders) create(context.Context, string) response {
	return response{http.StatusCreated, http.Header{"Content-Type": {"text/plain"}}, fmt.Sprint("order ", o.runs.Add(1))}
}

func (o *orders) count() int { return int(o.runs.Load()) }

type client func(request) response

// front starts an app behind one adapter.
type front func(*testing.T, httpkey.Config, app) client

func withDefaults(config httpkey.Config) httpkey.Config {
	config.Name, config.Logger = "api", cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Store == nil {
		config.Store = memstore.New()
	}
	if config.Scope == nil {
		config.Scope = func(r *http.Request) (string, error) { return r.Header.Get("X-Account"), nil }
	}
	return config
}

func protect(t testing.TB, config httpkey.Config, h http.Handler) http.Handler {
	middleware, err := httpkey.Middleware(withDefaults(config))
	require.NoError(t, err)
	return middleware(h)
}

func startServer(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func overHTTP(t *testing.T, config httpkey.Config, a app) client {
	return clientOf(t, startServer(t, protect(t, config, a)))
}

func clientOf(t *testing.T, origin string) client {
	transport := &http.Transport{DisableCompression: true, DisableKeepAlives: true}
	return func(r request) response {
		got, err := transport.RoundTrip(r.build(origin))
		if !assert.NoError(t, err) {
			return response{}
		}
		defer got.Body.Close()
		got.Header.Del("Date")
		return received(t, got)
	}
}

func received(t *testing.T, got *http.Response) response {
	body, err := io.ReadAll(got.Body)
	assert.NoError(t, err)
	for name, values := range got.Trailer {
		got.Header[http.TrailerPrefix+name] = values
	}
	return response{got.StatusCode, got.Header, string(body)}
}

// inMemory needs no connection, so it works in a synctest bubble.
func inMemory(t *testing.T, config httpkey.Config, a app) client {
	h := protect(t, config, a)
	return func(r request) response { return serve(h, r.build("")) }
}

func serve(h http.Handler, r *http.Request) response {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return response{w.Code, w.Header(), w.Body.String()}
}

// gateway plays AWS's part for one kind of event, starting from aws-lambda-go's sample.
type gateway struct {
	name, sample string
	typed        func(gateway, httpkey.Config, app) (lambda.Handler, error)
}

const rest, v2, multiValueALB, lambdaURL = "REST API", "HTTP API", "ALB multi-value", "Function URL"

var (
	restAPI     = gateway{rest, "apigw-request", typed(httpkey.RESTAPI)}
	httpAPI     = gateway{v2, "apigw-v2-request-jwt-authorizer", typed(httpkey.HTTPAPI)}
	albSingle   = gateway{"ALB", "alb-lambda-target-request-headers-only", typed(httpkey.ALB)}
	albMulti    = gateway{multiValueALB, "alb-lambda-target-request-multivalue-headers", typed(httpkey.ALB)}
	functionURL = gateway{lambdaURL, "lambda-urls-request", typed(httpkey.FunctionURL)}
	gateways    = []gateway{restAPI, httpAPI, albSingle, albMulti, functionURL}
)

// onEveryFront runs a test on net/http, and on each gateway with a typed handler
// and with an http.Handler.
func onEveryFront(t *testing.T, test func(*testing.T, front)) {
	t.Run("net/http", func(t *testing.T) { test(t, overHTTP) })
	for _, g := range gateways {
		t.Run(g.name+" typed", func(t *testing.T) {
			test(t, func(t *testing.T, config httpkey.Config, a app) client {
				h, err := g.typed(g, withDefaults(config), a)
				require.NoError(t, err)
				return g.client(t, h)
			})
		})
		t.Run(g.name+" http.Handler", func(t *testing.T) {
			test(t, func(t *testing.T, config httpkey.Config, a app) client {
				return g.client(t, httpkey.Lambda(protect(t, config, a)))
			})
		})
	}
}

// wire has the members of every response, and the body of every event.
type wire struct {
	StatusCode        int
	StatusDescription string
	Headers           map[string]string
	MultiValueHeaders map[string][]string
	Cookies           []string
	Body              string
	IsBase64Encoded   bool
}

func (w wire) text() string {
	if !w.IsBase64Encoded {
		return w.Body
	}
	data, _ := base64.StdEncoding.DecodeString(w.Body)
	return string(data)
}

func wireBody(body string) (string, bool) {
	if utf8.ValidString(body) {
		return body, false
	}
	return base64.StdEncoding.EncodeToString([]byte(body)), true
}

func convert[To any](from any) (to To) {
	data, err := json.Marshal(from)
	if err = cmp.Or(err, json.Unmarshal(data, &to)); err != nil {
		panic(err)
	}
	return to
}

func typed[E httpkey.Event, R any](
	adapter func(httpkey.Handler[E, R], httpkey.Config) (httpkey.Handler[E, R], error),
) func(gateway, httpkey.Config, app) (lambda.Handler, error) {
	return func(g gateway, config httpkey.Config, a app) (lambda.Handler, error) {
		h, err := adapter(func(ctx context.Context, event E) (R, error) {
			answer := a(ctx, convert[wire](event).text())
			out := wire{StatusCode: answer.status, Headers: map[string]string{}, MultiValueHeaders: map[string][]string{}}
			out.Body, out.IsBase64Encoded = wireBody(answer.body)
			for name, values := range answer.header {
				switch {
				case g.isFormat2() && name == "Set-Cookie":
					out.Cookies = values
				case g.name == multiValueALB || g.name == rest && len(values) > 1:
					out.MultiValueHeaders[name] = values
				default:
					out.Headers[name] = strings.Join(values, ", ")
				}
			}
			return convert[R](out), nil
		}, config)
		return invoker[E, R](h), err
	}
}

// invoker stands in for lambda.NewHandler, whose results are not safe to keep.
type invoker[E httpkey.Event, R any] httpkey.Handler[E, R]

func (h invoker[E, R]) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	result, err := h(ctx, convert[E](json.RawMessage(payload)))
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

func (g gateway) isFormat2() bool { return g.name == v2 || g.name == lambdaURL }

var samplesDir = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/aws/aws-lambda-go").Output()
})

func sample(t testing.TB, name string) []byte {
	dir, err := samplesDir()
	require.NoError(t, err)
	data, err := os.ReadFile(filepath.Join(string(bytes.TrimSpace(dir)), "events", "testdata", name+".json"))
	require.NoError(t, err)
	return data
}

func (g gateway) event(t testing.TB, r request) []byte {
	sent := r.build("")
	event := convert[map[string]any](json.RawMessage(sample(t, g.sample)))
	event["body"], event["isBase64Encoded"] = wireBody(r.body)

	header, query := sent.Header, sent.URL.Query()
	if g.name != rest {
		header, query = http.Header{}, url.Values{}
		for name, values := range sent.Header {
			header[strings.ToLower(name)] = append(header[strings.ToLower(name)], values...)
		}
		for pair := range strings.FieldsFuncSeq(sent.URL.RawQuery, func(r rune) bool { return r == '&' }) {
			name, value, _ := strings.Cut(pair, "=")
			query.Add(name, value)
		}
	}
	single := func(lists map[string][]string) map[string]string {
		values := map[string]string{}
		for name, list := range lists {
			if values[name] = list[len(list)-1]; g.isFormat2() {
				values[name] = strings.Join(list, ",")
			}
		}
		return values
	}
	path := sent.URL.EscapedPath()
	if g.name == v2 {
		path = sent.URL.Path
	}
	if g.isFormat2() {
		event["rawPath"], event["rawQueryString"] = path, sent.URL.RawQuery
		event["requestContext"].(map[string]any)["http"].(map[string]any)["method"] = sent.Method
	} else {
		event["path"], event["httpMethod"] = path, sent.Method
	}
	if event["headers"] != nil {
		event["headers"], event["queryStringParameters"] = single(header), single(query)
	}
	if event["multiValueHeaders"] != nil {
		event["multiValueHeaders"], event["multiValueQueryStringParameters"] = header, query
	}
	payload, err := json.Marshal(event)
	require.NoError(t, err)
	return payload
}

func (g gateway) client(t *testing.T, h lambda.Handler) client {
	return func(r request) response {
		result, err := h.Invoke(t.Context(), g.event(t, r))
		if !assert.NoError(t, err) {
			return response{}
		}
		out := convert[wire](json.RawMessage(result))
		got := response{out.StatusCode, http.Header{}, out.text()}
		if g.name != multiValueALB {
			for name, value := range out.Headers {
				got.header.Add(name, value)
			}
		}
		if g.name == multiValueALB || g.name == rest {
			for name, values := range out.MultiValueHeaders {
				got.header[name] = append(got.header[name], values...)
			}
		}
		for _, cookie := range out.Cookies {
			got.header.Add("Set-Cookie", cookie)
		}
		return got
	}
}

func assertProblem(t *testing.T, got response, status int, code string) {
	t.Helper()
	var problem struct {
		Type, Title, Code, Detail string
		Status                    int
	}
	assert.Equal(t, status, got.status)
	assert.Equal(t, "application/problem+json", got.header.Get("Content-Type"))
	if assert.NoError(t, json.Unmarshal([]byte(got.body), &problem), got.body) {
		assert.Equal(t, []any{"about:blank", http.StatusText(status), status, code}, []any{problem.Type, problem.Title, problem.Status, problem.Code})
		assert.NotEmpty(t, problem.Detail)
	}
}

func assertReplay(t *testing.T, first, again response) {
	t.Helper()
	assert.False(t, first.replayed())
	first.header = first.header.Clone()
	first.header.Set("Idempotent-Replayed", "true")
	assert.Equal(t, first, again)
}

func gzipped(text string, level int) string {
	var out strings.Builder
	w, _ := gzip.NewWriterLevel(&out, level)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}
