package httpkey_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	. "github.com/lambdaonce/lambdaonce/internal/testing/httpsuite"
)

func overHTTP(t *testing.T, config httpkey.Config, a App) Client {
	return ClientOf(t, StartServer(t, Protect(t, config, a)))
}

// inMemory needs no connection, so it works in a synctest bubble.
func inMemory(t *testing.T, config httpkey.Config, a App) Client {
	h := Protect(t, config, a)
	return func(r Request) Response { return Serve(h, r.Build("")) }
}

// gateway plays AWS's part for one kind of event, starting from aws-lambda-go's sample.
type gateway struct {
	name, sample string
	typed        func(gateway, httpkey.Config, App) (lambda.Handler, error)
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
func onEveryFront(t *testing.T, test func(*testing.T, Front)) {
	t.Run("net/http", func(t *testing.T) { test(t, overHTTP) })
	for _, g := range gateways {
		t.Run(g.name+" typed", func(t *testing.T) {
			test(t, func(t *testing.T, config httpkey.Config, a App) Client {
				h, err := g.typed(g, WithDefaults(config), a)
				require.NoError(t, err)
				return g.client(t, h)
			})
		})
		t.Run(g.name+" http.Handler", func(t *testing.T) {
			test(t, func(t *testing.T, config httpkey.Config, a App) Client {
				return g.client(t, httpkey.Lambda(Protect(t, config, a)))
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
) func(gateway, httpkey.Config, App) (lambda.Handler, error) {
	return func(g gateway, config httpkey.Config, a App) (lambda.Handler, error) {
		h, err := adapter(func(ctx context.Context, event E) (R, error) {
			answer := a(ctx, convert[wire](event).text())
			out := wire{StatusCode: answer.Status, Headers: map[string]string{}, MultiValueHeaders: map[string][]string{}}
			out.Body, out.IsBase64Encoded = wireBody(answer.Body)
			for name, values := range answer.Header {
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

func (g gateway) event(t testing.TB, r Request) []byte {
	sent := r.Build("")
	event := convert[map[string]any](json.RawMessage(sample(t, g.sample)))
	event["body"], event["isBase64Encoded"] = wireBody(r.Body)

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

func (g gateway) client(t *testing.T, h lambda.Handler) Client {
	return func(r Request) Response {
		result, err := h.Invoke(t.Context(), g.event(t, r))
		if !assert.NoError(t, err) {
			return Response{}
		}
		out := convert[wire](json.RawMessage(result))
		got := Response{Status: out.StatusCode, Header: http.Header{}, Body: out.text()}
		if g.name != multiValueALB {
			for name, value := range out.Headers {
				got.Header.Add(name, value)
			}
		}
		if g.name == multiValueALB || g.name == rest {
			for name, values := range out.MultiValueHeaders {
				got.Header[name] = append(got.Header[name], values...)
			}
		}
		for _, cookie := range out.Cookies {
			got.Header.Add("Set-Cookie", cookie)
		}
		return got
	}
}
