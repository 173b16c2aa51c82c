package httpkey

import (
	"net/http"
	"reflect"
	"time"
)

// Middleware returns middleware that protects an http.Handler. Put it inside
// authentication, routing, timeouts, recovery and compression. It sends no
// request, and its error names the bad field of the Config.
//
// A protected response waits in memory until it is stored, so it cannot stream.
func Middleware(config Config) (func(http.Handler) http.Handler, error) {
	g, err := newGuard(config)
	if err != nil {
		return nil, err
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.serveHTTP(w, r, next) })
	}, nil
}

func (g *guard) serveHTTP(w http.ResponseWriter, r *http.Request, next http.Handler) {
	key, protected := g.admit(r)
	if !protected || onlyRedirects(next, r) {
		next.ServeHTTP(w, r)
		return
	}
	response, storedKey, err := g.answer(r, key, &heldWriter{next: next, client: w, recorder: recorder{outer: w.Header(), limit: g.MaxResponseBytes}})
	if err != nil {
		response = g.refuse(r.Context(), storedKey, problemFor(err)) // A typed handler of the same Name stored a Final error.
	}
	response.Apply(w.Header())
	w.WriteHeader(response.Status)
	if len(response.Body) > 0 {
		_, _ = w.Write(response.Body) // A client that has gone gets it on its retry.
	}
}

var redirectHandler = reflect.TypeOf(http.RedirectHandler("/", http.StatusTemporaryRedirect))

// onlyRedirects reports a request that a ServeMux sends on without running a
// handler, as it does for "//orders". Its key must stay free for the next path.
func onlyRedirects(h http.Handler, r *http.Request) bool {
	if mux, ok := h.(*http.ServeMux); ok {
		route, _ := mux.Handler(r)
		return onlyRedirects(route, r)
	}
	return reflect.TypeOf(h) == redirectHandler
}

// heldWriter is what a protected http.Handler writes to.
type heldWriter struct {
	recorder
	next   http.Handler
	client http.ResponseWriter
}

func (w *heldWriter) handle(r *http.Request) (answered reply, _ error) {
	defer func() {
		// Some handlers panic when a write fails, httputil.ReverseProxy for one.
		// Their work is done, and must not be taken for a crash.
		if w.oversized {
			_ = recover()
		}
		answered = w.finish()
	}()
	w.next.ServeHTTP(w, r)
	return answered, nil
}

// SetReadDeadline serves http.ResponseController.
func (w *heldWriter) SetReadDeadline(deadline time.Time) error {
	return http.NewResponseController(w.client).SetReadDeadline(deadline)
}

// SetWriteDeadline serves http.ResponseController.
func (w *heldWriter) SetWriteDeadline(deadline time.Time) error {
	return http.NewResponseController(w.client).SetWriteDeadline(deadline)
}
