package httpkey

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/json/govalue"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
)

// Lambda serves an http.Handler behind a REST API, an HTTP API, a load balancer
// or a Function URL, whichever sends the event. It protects nothing by itself:
// wrap the handler, or some of its routes, in [Middleware].
func Lambda(h http.Handler) lambda.Handler { return lambdaHandler{h} }

type lambdaHandler struct{ http.Handler }

// eventShape has the members by which events are told apart.
type eventShape struct {
	HTTPMethod     string
	RequestContext struct {
		DomainName string
		ELB        *struct{}
		HTTP       struct{ Method string }
	}
}

func (h lambdaHandler) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	doc, err := canon.ParseAnyBytes(payload)
	if err != nil {
		return nil, undecodable(err)
	}
	defer doc.Release()
	event := doc.Root()
	shape, err := govalue.Decode[eventShape](event, govalue.Floats)
	switch origin := shape.RequestContext; {
	case err != nil:
		return nil, undecodable(err)
	case origin.ELB != nil:
		return albFront.serve(ctx, event, h.Handler)
	case shape.HTTPMethod != "":
		return restFront.serve(ctx, event, h.Handler)
	case origin.HTTP.Method == "":
		return nil, errors.New("httpkey: the event is not an HTTP request; for other events, use idempotency.Wrap or package batch")
	case strings.Contains(origin.DomainName, ".lambda-url."):
		return functionURLFront.serve(ctx, event, h.Handler)
	default:
		return httpAPIFront.serve(ctx, event, h.Handler)
	}
}

func undecodable(err error) error { return fmt.Errorf("httpkey: decoding the event: %w", err) }

func (f front[E, R]) serve(ctx context.Context, payload canon.Node, h http.Handler) ([]byte, error) {
	event, err := govalue.Decode[E](payload, govalue.Floats)
	if err != nil {
		return nil, undecodable(err)
	}
	r, rec := f.httpRequest(ctx, &event), &recorder{limit: math.MaxInt}
	defer removeUploads(r, new(http.Request))
	h.ServeHTTP(rec, r)

	// What follows is what net/http would do.
	rec.WriteHeader(http.StatusOK)
	response := &rec.response
	hasType := slices.ContainsFunc(response.Fields, func(field httpresponse.Field) bool {
		return hasName([]string{"Content-Type", "Content-Encoding"}, field.Name)
	})
	if !hasType && len(response.Body) > 0 {
		response.Fields = append(response.Fields, set("Content-Type", http.DetectContentType(response.Body)))
	}
	if r.Method == http.MethodHead {
		response.Body = nil
	}
	return jsonio.Encode(f.write(&event, response))
}
