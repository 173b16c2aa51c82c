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
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
)

// Middleware returns middleware that protects a handler. Put it after logging,
// recovery, authentication and compression.
//
// A returned error goes to the HTTPErrorHandler at once, and its response is stored or
// released by its status. The error is then returned too, for earlier middleware to log.
func Middleware(config httpkey.Config) (echo.MiddlewareFunc, error) {
	protect, err := httpkey.Middleware(config)
	if err != nil {
		return nil, err
	}
	protected := protect(http.HandlerFunc(serveNext))
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			call, response := &call{echo: c, next: next}, c.Response()
			original, carrying := c.Request(), c.Request().WithContext(context.WithValue(c.Request().Context(), callKey{}, call))
			defer func() { original.MultipartForm = carrying.MultipartForm }() // net/http deletes only the original's files.
			protected.ServeHTTP(client{response, response.Writer}, carrying)
			if call.err != nil && call.held {
				c.SetResponse(answered(response, c.Echo()))
			}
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

// call carries the echo context through httpkey's middleware, and the error back.
type call struct {
	echo echo.Context
	next echo.HandlerFunc
	held bool
	err  error
}

type callKey struct{}

// client hides echo's writer, or httpkey would guard against a generic adapter.
type client struct {
	http.ResponseWriter
	connection http.ResponseWriter
}

// Unwrap serves http.ResponseController.
func (c client) Unwrap() http.ResponseWriter { return c.connection }

func serveNext(w http.ResponseWriter, r *http.Request) {
	call := r.Context().Value(callKey{}).(*call)
	c := call.echo
	defer c.SetRequest(c.Request())
	c.SetRequest(r)
	if _, unprotected := w.(client); unprotected {
		call.err = call.next(c)
		return
	}

	held := echo.NewResponse(w, c.Echo())
	held.Status, call.held = c.Response().Status, true
	defer c.SetResponse(c.Response())
	c.SetResponse(held)
	if call.err = call.next(c); call.err != nil && !held.Committed {
		c.Error(call.err)
	}
	switch {
	case held.Committed:
	case call.err != nil:
		held.WriteHeader(http.StatusInternalServerError)
	case r.Context().Err() == nil: // Otherwise the handler gave up, and httpkey answers that.
		held.WriteHeader(http.StatusOK)
	}
}

// answered stands for a response that is complete. echo gives a returned error to the
// HTTPErrorHandler again, and one that does not check Committed would add a second body.
func answered(sent *echo.Response, e *echo.Echo) *echo.Response {
	response := echo.NewResponse(discard{sent}, e)
	response.Status, response.Size, response.Committed = sent.Status, sent.Size, true
	return response
}

type discard struct{ http.ResponseWriter }

func (discard) Write(data []byte) (int, error) { return len(data), nil }
