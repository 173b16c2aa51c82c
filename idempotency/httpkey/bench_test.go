package httpkey_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	. "github.com/lambdaonce/lambdaonce/internal/testing/httpsuite"
)

// bodies returns a request of about this size for each way of comparing.
func bodies(size int) []Request {
	var items, fields []string
	for i := range size / 50 {
		items = append(items, fmt.Sprintf(`{"sku":"s%06d","name":"Cups, set of 4","n":2.5}`, i))
		fields = append(fields, fmt.Sprintf("item%d=Espresso+cups%%2C+set+of+4+in+plain+white", i*7919%10007))
	}
	binary := strings.Repeat("\xfe\x01\r\n\x80-abc0", size/10)
	upload := multipartOf("d74496d66958873e", part(`name="title"`, "Invoice"), part(`name="file"; filename="a.pdf"`, binary))
	return []Request{
		{ContentType: "application/json", Body: "[" + strings.Join(items, ",") + "]"},
		form(strings.Join(fields, "&")), upload, {ContentType: "application/pdf", Body: binary},
	}
}

// Each front replays a short response, so the time is that of reading the request.
func BenchmarkReplay(b *testing.B) {
	created := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "created") })
	for _, size := range []int{200, 400_000} {
		for i, r := range bodies(size) {
			r.Key = "8e03978e-40d5-43e8-bc93-6894a57f9324"
			run := func(Front string, send func()) {
				b.Run(fmt.Sprintf("%s/%d/%s", []string{"JSON", "form", "multipart", "binary"}[i], size, Front), func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						send()
					}
				})
			}
			h, built := Protect(b, httpkey.Config{}, created), r.Build("")
			run("net-http", func() {
				built.Body = io.NopCloser(strings.NewReader(r.Body))
				h.ServeHTTP(httptest.NewRecorder(), built)
			})
			run("RESTAPI", typedSender(b, httpkey.RESTAPI, restAPI.event(b, r)))
			run("HTTPAPI", typedSender(b, httpkey.HTTPAPI, httpAPI.event(b, r)))
			run("ALB", typedSender(b, httpkey.ALB, albMulti.event(b, r)))
			run("FunctionURL", typedSender(b, httpkey.FunctionURL, functionURL.event(b, r)))
			onLambda, payload := httpkey.Lambda(h), httpAPI.event(b, r)
			run("Lambda", func() {
				_, err := onLambda.Invoke(b.Context(), payload)
				require.NoError(b, err)
			})
		}
	}
}

func typedSender[E httpkey.Event, R any](
	b *testing.B, adapter func(httpkey.Handler[E, R], httpkey.Config) (httpkey.Handler[E, R], error), payload []byte,
) func() {
	h, err := adapter(func(context.Context, E) (R, error) { return convert[R](wire{StatusCode: 200, Body: "created"}), nil }, WithDefaults(httpkey.Config{}))
	require.NoError(b, err)
	event := convert[E](json.RawMessage(payload))
	return func() {
		_, err := h(b.Context(), event)
		require.NoError(b, err)
	}
}
