package httpsuite

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
)

// Time measures a router, with the handler protected on POST /orders, beside a ServeMux.
func Time(b *testing.B, router func(httpkey.Config, http.Handler) http.Handler) {
	mux := func(config httpkey.Config, h http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("POST /orders", Protect(b, config, h))
		return mux
	}
	for _, size := range []int{200, 400_000} {
		order := workload.JSON(workload.NewOrder(size, 1))
		created := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusCreated)
			_, _ = w.Write(order)
		})
		for _, kind := range []string{"first", "replay"} {
			for i, start := range []func(httpkey.Config, http.Handler) http.Handler{mux, router} {
				b.Run(fmt.Sprintf("%d/%s/%s", size, kind, []string{"net-http", "router"}[i]), func(b *testing.B) {
					h, r := start(httpkey.Config{}, created), Request{Key: "k"}.Build("")
					b.ReportAllocs()
					for n := 0; b.Loop(); n++ {
						if r.Body = io.NopCloser(bytes.NewReader(order)); kind == "first" {
							r.Header["Idempotency-Key"][0] = strconv.Itoa(n)
						}
						w := httptest.NewRecorder()
						if h.ServeHTTP(w, r); w.Code != http.StatusCreated || w.Body.Len() != len(order) {
							b.Fatal(w.Code, w.Body)
						}
					}
				})
			}
		}
	}
}
