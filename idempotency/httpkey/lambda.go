package httpkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/json/govalue"
	"github.com/lambdaonce/lambdaonce/internal/source"
)

// Lambda serves an http.Handler behind a REST API, an HTTP API, a load balancer
// or a Function URL, whichever sends the event. It protects nothing by itself:
// wrap the handler, or some of its routes, in [Middleware].
func Lambda(h http.Handler) lambda.Handler { return lambdaHandler{h} }

type lambdaHandler struct{ http.Handler }

// eventShape has the members by which events are told apart.
type eventShape struct {
	Version        any
	HTTPMethod     string
	RequestContext struct {
		DomainName string
		ELB        *struct{}
		HTTP       struct{ Method string }
	}
}

func (h lambdaHandler) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	serve, err := readEvent(payload)
	if err != nil {
		return nil, err
	}
	return serve(ctx, h.Handler)
}

// invocation serves one decoded event.
type invocation func(context.Context, http.Handler) ([]byte, error)

// readEvent is over before the handler starts, so that its memory is free by then.
func readEvent(payload []byte) (invocation, error) {
	doc, err := canon.ParseAnyBytes(payload)
	if err != nil {
		return nil, undecodable(err)
	}
	defer doc.Release()
	event := doc.Root()
	// Some have an httpMethod, but want another answer.
	if kind := source.Of(event); kind != nil && kind != source.HTTP {
		return nil, fmt.Errorf("httpkey: the event is %s, which httpkey.Lambda does not serve: %s", kind.Name, kind.Remedy())
	}
	shape, err := govalue.Decode[eventShape](event, govalue.Floats)
	switch origin := shape.RequestContext; {
	case err != nil:
		return nil, undecodable(err)
	case origin.ELB != nil:
		return albFront.decode(event)
	case shape.HTTPMethod != "" && shape.Version == "1.0":
		return httpAPIFormat1Front.decode(event)
	case shape.HTTPMethod != "":
		return restFront.decode(event)
	case origin.HTTP.Method == "":
		return nil, errors.New("httpkey: the event is not an HTTP request; for other events, use idempotency.Wrap or package batch")
	case isFunctionURL(origin.DomainName):
		return functionURLFront.decode(event)
	default:
		lenient, err := govalue.Decode[httpAPIEvent](event, govalue.Floats)
		return httpAPIFront.invocation(lenient.typed(), err)
	}
}

func undecodable(err error) error { return fmt.Errorf("httpkey: decoding the event: %w", err) }

func (f front[E, R]) decode(payload canon.Node) (invocation, error) {
	return f.invocation(govalue.Decode[E](payload, govalue.Floats))
}

func (f front[E, R]) invocation(event E, err error) (invocation, error) {
	if err != nil {
		return nil, undecodable(err)
	}
	return func(ctx context.Context, h http.Handler) ([]byte, error) { return f.serve(ctx, &event, h) }, nil
}

// lambdaWriter holds an invocation's response.
type lambdaWriter struct {
	recorder
	// correction, if set, is sent in place of what was written.
	correction *httpresponse.Response
}

// lambdaWriterKey finds it in a request's context, as a router's writers may not unwrap.
type lambdaWriterKey struct{}

// adopt is Write for bytes that will not change, so that they need no copy.
func (w *lambdaWriter) adopt(data []byte) {
	if len(w.response.Body) == 0 && allowsBody(w.response.Status) {
		w.response.Body = slices.Clip(data)
	} else {
		_, _ = w.Write(data) // Its error would be that the status allows no body.
	}
}

func (f front[E, R]) serve(ctx context.Context, event *E, h http.Handler) ([]byte, error) {
	w := &lambdaWriter{recorder: recorder{limit: math.MaxInt}}
	r := f.httpRequest(context.WithValue(ctx, lambdaWriterKey{}, w), event)
	defer removeUploads(r, new(http.Request))
	h.ServeHTTP(w, r)

	// What follows is what net/http would do.
	w.WriteHeader(http.StatusOK)
	response := cmp.Or(w.correction, &w.response)
	hasType := slices.ContainsFunc(response.Fields, func(field httpresponse.Field) bool {
		return hasName([]string{"Content-Type", "Content-Encoding"}, field.Name)
	})
	if !hasType && len(response.Body) > 0 {
		response.Fields = append(response.Fields, set("Content-Type", http.DetectContentType(response.Body)))
	}
	if r.Method == http.MethodHead {
		response.Body = nil
	}
	return f.encode(event, response)
}
