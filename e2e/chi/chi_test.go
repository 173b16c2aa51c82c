// Package chi_test shows that chi needs no adapter.
package chi_test

import (
	"net/http"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	. "github.com/lambdaonce/lambdaonce/internal/testing/httpsuite"
)

func newRouter(t testing.TB, config httpkey.Config, h http.Handler) http.Handler {
	once, err := httpkey.Middleware(WithDefaults(config))
	require.NoError(t, err)
	router := chi.NewRouter()
	router.Use(middleware.Recoverer)
	router.With(once).Handle("/*", h)
	return router
}

func TestChiKeepsTheRules(t *testing.T) {
	Run(t, func(t *testing.T, config httpkey.Config, a App) Client {
		return ClientOf(t, StartServer(t, newRouter(t, config, a)))
	})
}

func TestRoutesKeepTheirParametersAndSilenceIs200(t *testing.T) {
	once, err := httpkey.Middleware(WithDefaults(httpkey.Config{}))
	require.NoError(t, err)
	router := chi.NewRouter()
	router.Use(middleware.Compress(1), once)
	router.Post("/orders/{id}", func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Order", chi.URLParam(r, "id")) })
	send, r := ClientOf(t, StartServer(t, router)), Request{Key: "k", Target: "/orders/7"}

	first := send(r)

	assert.Equal(t, []any{http.StatusOK, "7"}, []any{first.Status, first.Header.Get("Order")})
	AssertReplay(t, first, send(r))
}

func BenchmarkChi(b *testing.B) {
	Time(b, func(config httpkey.Config, h http.Handler) http.Handler { return newRouter(b, config, h) })
}
