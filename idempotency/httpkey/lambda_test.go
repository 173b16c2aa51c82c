package httpkey_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	. "github.com/lambdaonce/lambdaonce/internal/testing/httpsuite"
)

func TestLambdaGivesEachSampleAsARequestAndAnswersInKind(t *testing.T) {
	h := httpkey.Lambda(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		_, isURL := httpkey.EventFrom[events.LambdaFunctionURLRequest](r.Context())
		w.Header()["Set-Cookie"], w.Header()["Link"] = []string{"a=1", "b=2"}, []string{"x", "y"}
		w.Header().Set(http.TrailerPrefix+"Took", "3ms")
		fmt.Fprint(w, strings.Join(strings.Fields(fmt.Sprintln(
			r.Method, r.URL, r.Header.Get("Header1"), r.Header.Get("X-Myheader"), r.Header.Get("Cookie"), r.RemoteAddr, len(body), isURL)), " "))
	}))
	const (
		text    = `"Content-Type":"text/plain; charset=utf-8"`
		format2 = `"headers":{` + text + `,"Link":"x, y"},"cookies":["a=1","b=2"],`
		target  = "/my/path?parameter1=value1&parameter1=value2&parameter2=value value1 cookie1; cookie2"
	)
	for name, want := range map[string]string{
		restAPI.sample: `"headers":{` + text + `},"multiValueHeaders":{"Link":["x","y"],"Set-Cookie":["a=1","b=2"]},
			"body":"POST /hello/world?name=me 192.168.196.186:0 13 false"`,
		httpAPI.sample:     format2 + `"body":"GET ` + target + ` IP:0 13 false"`,
		functionURL.sample: format2 + `"body":"POST ` + target + ` 123.123.123.123:0 18 true"`,
		albSingle.sample: `"statusDescription":"200 OK","headers":{` + text + `,"Link":"x, y","Set-Cookie":"b=2"},
			"body":"GET /?key=hello 123 25.12.198.67:0 0 false"`,
		albMulti.sample: `"statusDescription":"200 OK","body":"GET /?key=hello 123 72.21.198.67:0 0 false",
			"multiValueHeaders":{"Content-Type":["text/plain; charset=utf-8"],"Link":["x","y"],"Set-Cookie":["a=1","b=2"]}`,
	} {
		got, err := h.Invoke(t.Context(), sample(t, name))

		require.NoError(t, err)
		assert.Equal(t, convert[wire](json.RawMessage(`{"statusCode":200,`+want+"}")), convert[wire](json.RawMessage(got)), name)
	}
}

func TestABodyInBase64HasItsOwnLength(t *testing.T) {
	send := functionURL.client(t, httpkey.Lambda(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, err := io.Copy(w, r.Body)
		assert.NoError(t, err)
		assert.Equal(t, size, r.ContentLength)
	})))
	for _, body := range []string{"\xff", "\xff1", "\xff12", "\xff123"} {
		assert.Equal(t, body, send(Request{Body: body}).Body)
	}
}

func TestAnyBodyArrivesAsItWasWritten(t *testing.T) {
	var answer Response
	h := httpkey.Lambda(App(func(context.Context, string) Response { return answer }))
	pieces := []string{"a", "é", "\u2028", `"`, `\`, `"body":"`, "\n", "\r", "\t", "\x00", "\x1f", "\x7f", strings.Repeat("\x01", 200)}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		answer = Response{Status: http.StatusOK, Header: http.Header{"body": {"kept"}, "Set-Cookie": {`"body":"`}}}
		for range i {
			answer.Body += pieces[random.IntN(len(pieces))]
		}
		if i%7 == 6 {
			answer.Body += "\xff"
		}
		got := gateways[i%len(gateways)].client(t, h)(Request{})

		require.Equal(t, answer.Body, got.Body)
		require.Equal(t, []string{"kept"}, append(got.Header["body"], got.Header["Body"]...)) //nolint:staticcheck // It is spelled so.
	}
}

func TestEscapesReachAHandlerDecodedOnce(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/files/{name}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.PathValue("name"), " ", r.URL.Query().Get("q&"))
	})
	for _, g := range gateways {
		got := g.client(t, httpkey.Lambda(mux))(Request{Target: "/files/a%20b%2541%3F?q%26=1%2B1+%2541"})
		assert.Equal(t, "a b%41? 1+1 %41", got.Body, g.name)
	}
	assert.Equal(t, "a/b ", functionURL.client(t, httpkey.Lambda(mux))(Request{Target: "/files/a%2Fb"}).Body)
}

func TestPayloadFormat1HasItsPathDecodedAlready(t *testing.T) {
	h := httpkey.Lambda(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path) }))
	for origin, want := range map[string]string{
		`"version":"1.0"`: "/10%41",
		`"requestContext":{"requestId":"AbCdEfGhIAMEJmw="}`: "/10%41",
		`"requestContext":{"resourceId":"POST /{code}"}`:    "/10%41",
		`"requestContext":{"resourceId":"$default"}`:        "/10%41",
		`"requestContext":{"resourceId":"x1y2z3"}`:          "/10A",
	} {
		got, err := h.Invoke(t.Context(), []byte(`{"httpMethod":"POST","path":"/10%41",`+origin+"}"))
		require.NoError(t, err)
		assert.Equal(t, want, convert[wire](json.RawMessage(got)).Body, origin)
	}
}

func TestRemoteAddrIsWhatTheLoadBalancerAdded(t *testing.T) {
	send := albMulti.client(t, httpkey.Lambda(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) })))
	for want, forwarded := range map[string][]string{
		"192.0.2.1:0": {"10.0.0.1, 192.0.2.1"}, "192.0.2.2:0": {"10.0.0.1", "192.0.2.2:8080"},
		"[2001:db8::1]:0": {"2001:db8::1"}, "[2001:db8::2]:0": {"[2001:db8::2]:8080"}, "": {"192.0.2.1, unknown"},
	} {
		assert.Equal(t, want, send(Request{Header: http.Header{"X-Forwarded-For": forwarded}}).Body)
	}
}

func TestAJWTsClaimsMayHaveAnyType(t *testing.T) {
	want := convert[events.APIGatewayV2HTTPRequest](json.RawMessage(sample(t, httpAPI.sample)))
	maps.Copy(want.RequestContext.Authorizer.JWT.Claims, map[string]string{"sub": "9007199254740993", "ok": "true", "aud": `["a"]`, "nbf": ""})
	payload := strings.Replace(string(sample(t, httpAPI.sample)), `"claim1"`, `"sub":9007199254740993,"ok":true,"aud":["a"],"nbf":null,"claim1"`, 1)
	var got *events.APIGatewayV2HTTPRequest

	_, err := httpkey.Lambda(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		got, _ = httpkey.EventFrom[events.APIGatewayV2HTTPRequest](r.Context())
	})).Invoke(t.Context(), []byte(payload))

	require.NoError(t, err)
	assert.Equal(t, &want, got)
}

func TestAnEventOfAnotherKindIsAnErrorAndRunsNothing(t *testing.T) {
	var shop Orders
	for _, payload := range []string{"{", "[]", "null", `{"httpMethod":"POST","body":{}}`} {
		_, err := httpkey.Lambda(App(shop.Create)).Invoke(t.Context(), []byte(payload))
		assert.ErrorContains(t, err, "httpkey: ", payload)
	}
	h, err := restAPI.typed(restAPI, WithDefaults(httpkey.Config{}), shop.Create)
	require.NoError(t, err)

	_, err = h.Invoke(t.Context(), httpAPI.event(t, Request{Key: "k"}))

	assert.ErrorContains(t, err, "HTTPAPI for 2.0")
	assert.Zero(t, shop.Count())
}

func TestLambdaNamesAnEventThatItDoesNotServeAndTheRemedy(t *testing.T) {
	var shop Orders
	for payload, want := range map[string]string{
		`{"version":"2.0","method":"POST","path":"/","headers":{},"requestContext":{"serviceNetworkArn":"arn"}}`: "VPC Lattice request.*KeyPath",
		`{"method":"POST","raw_path":"/","headers":{},"is_base64_encoded":false}`:                                "VPC Lattice request.*KeyPath",
		`{"messageVersion":"1.0","agent":{},"actionGroup":"a","apiPath":"/pay","httpMethod":"POST"}`:             "Bedrock agent.*KeyPath",
		string(sample(t, "apigw-custom-auth-request-type-request")):                                              "authorizer.*unwrapped",
		string(sample(t, "apigw-v2-custom-authorizer-v2-request")):                                               "authorizer.*unwrapped",
		string(sample(t, "apigw-websocket-request")):                                                             "WebSocket.*KeyPath",
		string(sample(t, "sqs-event")):                                                                           "SQS.*batch",
	} {
		_, err := httpkey.Lambda(App(shop.Create)).Invoke(t.Context(), []byte(payload))
		assert.Regexp(t, want, err)
	}
	assert.Zero(t, shop.Count())
}

type (
	restRequest  = events.APIGatewayProxyRequest
	restResponse = events.APIGatewayProxyResponse
)

func keyed(key string) restRequest {
	return restRequest{HTTPMethod: "POST", Path: "/orders", Headers: map[string]string{"Idempotency-Key": key, "X-Account": "alice"}}
}

type listError []string

func (listError) Error() string { return "list" }

func TestATypedHandlersErrorReleasesTheKeyUnlessItIsFinal(t *testing.T) {
	errClosed, runs := errors.New("account closed"), 0
	h, err := httpkey.RESTAPI(func(_ context.Context, event restRequest) (restResponse, error) {
		if runs++; event.Headers["Idempotency-Key"] == "final" {
			return restResponse{}, idempotency.Final(errClosed)
		}
		return restResponse{StatusCode: http.StatusOK}, listError{"a"}
	}, WithDefaults(httpkey.Config{}))
	require.NoError(t, err)

	for range 2 {
		_, err = h(t.Context(), keyed("plain"))
		assert.Equal(t, listError{"a"}, err)
		_, err = h(t.Context(), keyed("final"))
		assert.ErrorIs(t, err, errClosed)
	}
	assert.Equal(t, 3, runs)
}

func TestATypedResponseKeepsItsForm(t *testing.T) {
	answer := restResponse{
		StatusCode: http.StatusOK, Headers: map[string]string{"etag": "1"}, MultiValueHeaders: map[string][]string{"etag": {"1"}}, Body: "dGV4dA==", IsBase64Encoded: true,
	}
	h, err := httpkey.RESTAPI(func(context.Context, restRequest) (restResponse, error) { return answer, nil }, WithDefaults(httpkey.Config{}))
	require.NoError(t, err)
	call := func(event restRequest) restResponse {
		got, err := h(t.Context(), event)
		require.NoError(t, err)
		return got
	}
	event := keyed("k")
	event.Body = "text"
	assert.Equal(t, answer, call(event))

	event.Body, event.IsBase64Encoded = "dGV4dA==", true
	event.MultiValueHeaders = map[string][]string{"Accept": {"*/*"}}
	answer.Headers = map[string]string{"etag": "1", "Idempotent-Replayed": "true"}
	assert.Equal(t, answer, call(event))

	event.Body = "not base64"
	assert.Contains(t, call(event).Body, "body_unreadable")
}

func TestATypedResponseWithNoStatusIs200BothTimes(t *testing.T) {
	for _, g := range gateways {
		h, err := g.typed(g, WithDefaults(httpkey.Config{}), func(context.Context, string) Response {
			return Response{Header: http.Header{"Set-Cookie": {"a=1"}}, Body: "done"}
		})
		require.NoError(t, err)
		send := g.client(t, h)

		assert.Equal(t, Response{Status: http.StatusOK, Header: http.Header{"Set-Cookie": {"a=1"}}, Body: "done"}, send(Request{Key: "k"}), g.name)
		assert.Equal(t, Response{Status: http.StatusOK, Header: http.Header{"Idempotent-Replayed": {"true"}}, Body: "done"}, send(Request{Key: "k"}), g.name)
	}
}

func TestAQueryThatIsOnlyInTheMapIsCompared(t *testing.T) {
	for _, g := range []gateway{httpAPI, functionURL} {
		h, err := g.typed(g, WithDefaults(httpkey.Config{}), new(Orders).Create)
		require.NoError(t, err)
		status := func(target string) int {
			event := convert[map[string]any](json.RawMessage(g.event(t, Request{Key: "k", Target: target})))
			delete(event, "rawQueryString")
			result, err := h.Invoke(t.Context(), convert[json.RawMessage](event))
			require.NoError(t, err)
			return convert[wire](json.RawMessage(result)).StatusCode
		}
		assert.Equal(t, []int{201, 201, 422}, []int{status("/pay?n=1"), status("/pay?n=1"), status("/pay?n=2")}, g.name)
	}
}
