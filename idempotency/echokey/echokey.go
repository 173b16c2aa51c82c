// Package echokey is package httpkey as middleware for echo v4.
//
//	once, err := echokey.Middleware(httpkey.Config{Name: "api", Store: store, Scope: echokey.Scope(account)})
//	...
//	e.Use(middleware.RequestLogger(), middleware.Recover(), authenticate)
//	e.POST("/payments", pay, once)
//
// In a protected handler, idempotency.AttemptFrom, Attach and Step take
// c.Request().Context().
//
// It is a module of its own, so that only its users depend on echo.
package echokey

import (
	"context"
	"errors"
	"maps"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
)

// Middleware returns middleware that protects a handler. Put it after logging,
// recovery, authentication and compression.
//
// A returned error goes to the HTTPErrorHandler at once. If its response is one to store,
// that is the answer. Otherwise the key is released, and the error goes up unanswered.
func Middleware(config httpkey.Config) (echo.MiddlewareFunc, error) {
	protect, err := httpkey.Middleware(config)
	if err != nil {
		return nil, err
	}
	keep := config.Keep
	if keep == nil {
		keep = func(status int) bool { return config.Mode != httpkey.Webhook && httpkey.DefaultKeep(status) }
	}
	protected := protect(http.HandlerFunc(serveNext))
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			call := &call{echo: c, next: next, keep: keep, response: c.Response()}
			original, carrying := c.Request(), c.Request().WithContext(context.WithValue(c.Request().Context(), callKey{}, call))
			defer func() { original.MultipartForm = carrying.MultipartForm }() // net/http deletes only the original's files.
			protected.ServeHTTP(call, carrying)
			return call.err
		}
	}, nil
}

// Scope makes a Config.Scope of a function that reads the echo context, where
// authentication has left the caller's name.
func Scope(caller func(echo.Context) (string, error)) func(*http.Request) (string, error) {
	return func(r *http.Request) (string, error) {
		call, ok := r.Context().Value(callKey{}).(*call)
		if !ok {
			return "", errors.New("echokey: this Scope works only under echokey.Middleware")
		}
		defer call.echo.SetRequest(call.echo.Request())
		call.echo.SetRequest(r) // Its body can be read.
		return caller(call.echo)
	}
}

// call carries the echo context through httpkey's middleware, and the error back. It is
// also that middleware's writer: given echo's own, httpkey would guard against a generic adapter.
type call struct {
	echo     echo.Context
	next     echo.HandlerFunc
	keep     func(status int) bool
	response *echo.Response
	err      error
	// unanswered leaves the answer to whatever handles err further up.
	unanswered bool
}

type callKey struct{}

func (c *call) Header() http.Header {
	if c.unanswered {
		return http.Header{}
	}
	return c.response.Header()
}

func (c *call) WriteHeader(status int) {
	if !c.unanswered {
		c.response.WriteHeader(status)
	}
}

func (c *call) Write(data []byte) (int, error) {
	if c.unanswered {
		return len(data), nil
	}
	return c.response.Write(data)
}

// Unwrap serves http.ResponseController.
func (c *call) Unwrap() http.ResponseWriter { return c.response.Writer }

func serveNext(w http.ResponseWriter, r *http.Request) {
	call := r.Context().Value(callKey{}).(*call)
	c := call.echo
	defer c.SetRequest(c.Request())
	c.SetRequest(r)
	if unprotected := w == call; unprotected {
		call.err = call.next(c)
		return
	}
	held := echo.NewResponse(w, c.Echo())
	held.Status = call.response.Status
	defer c.SetResponse(call.response)
	c.SetResponse(held)
	switch call.err = call.next(c); {
	case call.err != nil && !held.Committed:
		call.answerError(held)
	case call.err != nil && held.Status < http.StatusBadRequest:
		w.(interface{ CutShort() }).CutShort()
		call.unanswered = true
	case !held.Committed && r.Context().Err() == nil: // Otherwise the handler gave up, and httpkey answers that.
		held.WriteHeader(http.StatusOK)
	}
}

// answerError ends with either a response or an error, never both: middleware such as
// echo's Timeout drops what was written beside an error, and the client would get 200.
func (c *call) answerError(held *echo.Response) {
	handlers := held.Header().Clone()
	c.echo.Error(c.err)
	if !held.Committed {
		held.WriteHeader(http.StatusInternalServerError)
	} else if c.unanswered = held.Status >= http.StatusBadRequest && !c.keep(held.Status); c.unanswered {
		maps.Copy(c.response.Header(), handlers)
		return
	}
	c.err = nil
}
