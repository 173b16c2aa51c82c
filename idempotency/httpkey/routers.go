package httpkey

import (
	"context"
	"net/http"
)

// gin and echo have handlers that fail without writing anything: the error goes up to
// the router, which answers later. A generic adapter for net/http middleware hides that
// error from us, so under these routers silence is not the 200 that it is in net/http.

type ginWriter interface {
	WriteHeaderNow()
	Status() int
	Written() bool
}

type echoWriter interface {
	Before(func())
	After(func())
}

// routerWriter returns the ginWriter or echoWriter that w is or wraps, or nil.
func routerWriter(w http.ResponseWriter) http.ResponseWriter {
	switch outer := w.(type) {
	case ginWriter, echoWriter:
		return w
	case interface{ Unwrap() http.ResponseWriter }:
		return routerWriter(outer.Unwrap())
	}
	return nil
}

// finishUnder is finish for a handler that may have told the router what it did not tell us.
func (w *heldWriter) finishUnder(ctx context.Context, router http.ResponseWriter) (handled, error) {
	status := w.response.Status
	gin, isGin := router.(ginWriter)
	toldGin := isGin && (gin.Written() || gin.Status() != http.StatusOK)
	switch {
	case status == 0 && !toldGin && ctx.Err() == nil:
		return handled{}, errUnanswered
	case status == 0 && toldGin:
		w.bypassed, w.response.Status = gin, gin.Status()
		return handled{Response: &w.response, lost: responseBypassed}, nil
	case toldGin && !w.statusGiven: // The adapter passes on only the body.
		w.response.Status = gin.Status()
	}
	return w.finish(), nil
}
