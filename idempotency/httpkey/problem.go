package httpkey

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// problem is an answer of this package's own. Its detail is for the client, so
// it holds no stored data, no internal error and nothing from the request.
type problem struct {
	status int
	code   string
	detail string
	// retry says that the same request may succeed in a moment.
	retry bool
	// cause is for the Observer, and for the log if logged is set.
	cause  error
	logged bool
}

func (p *problem) Error() string { return fmt.Sprintf("httpkey: answered %d: %v", p.status, p.cause) }
func (p *problem) Unwrap() error { return p.cause }

// response returns the problem as RFC 9457 describes it.
func (p *problem) response() *httpresponse.Response {
	body, _ := json.Marshal(struct { // Strings and numbers always encode.
		Type   string `json:"type"`
		Title  string `json:"title"`
		Status int    `json:"status"`
		Code   string `json:"code"`
		Detail string `json:"detail"`
	}{"about:blank", http.StatusText(p.status), p.status, p.code, p.detail})
	fields := []httpresponse.Field{
		set("Content-Type", "application/problem+json"), set("X-Content-Type-Options", "nosniff"), set("Cache-Control", "no-store"),
	}
	if p.retry {
		fields = append(fields, set("Retry-After", "1"))
	}
	return &httpresponse.Response{Status: p.status, Fields: fields, Body: append(body, '\n')}
}

func badRequest(code, format string, args ...any) *problem {
	detail := fmt.Sprintf(format, args...)
	return &problem{status: http.StatusBadRequest, code: code, detail: detail, cause: fault.BadInput.Errorf("%s", detail)}
}

func bodyTooLarge(limit int64) *problem {
	p := badRequest("body_too_large", "The body is larger than the limit of %d bytes.", limit)
	p.status = http.StatusRequestEntityTooLarge
	return p
}

func lengthRequired() *problem {
	return &problem{status: http.StatusLengthRequired, code: "length_required", logged: true,
		cause:  fault.BadInput.Errorf("a body of no stated length is empty: the client sent none, or %w", errBodyTaken),
		detail: "The body has no content and no length. Send Content-Length, which is 0 for an empty body."}
}

func unknownCaller(cause error) *problem {
	// The error of the user's own Scope may quote a credential.
	_, ready := errors.AsType[scopeError](cause)
	return &problem{status: http.StatusUnauthorized, code: "caller_unknown", cause: fmt.Errorf("Config.Scope: %w", cause), logged: ready,
		detail: "The request does not show who sent it."}
}

func responseTooLarge(limit int) *problem {
	return &problem{status: http.StatusInternalServerError, code: "response_too_large", logged: true,
		cause:  fmt.Errorf("the handler wrote more than Config.MaxResponseBytes, %d", limit),
		detail: "The request was handled, but its response is too large to send. Do not repeat it under a new key."}
}

var errUnanswered = internalProblem(errors.New("the handler wrote nothing, and may have left an error to gin or echo; " +
	"use package ginkey or echokey, or call WriteHeader"))

var errNested = internalProblem(errors.New("the request has already passed middleware of this Name; apply it once to each route"))

var responseLost = &problem{status: http.StatusInternalServerError, code: "response_lost",
	detail: "A request with this key was handled, but its response cannot be given again. Do not repeat it under a new key."}

var responseBypassed = &problem{status: responseLost.status, code: responseLost.code, detail: responseLost.detail, logged: true,
	cause: errors.New("the handler wrote to gin's own writer, so its response cannot be stored; use package ginkey, and not Engine.HandleContext")}

func unavailable(cause error) *problem {
	return &problem{status: http.StatusServiceUnavailable, code: "unavailable", retry: true, cause: cause,
		detail: "The request cannot be completed safely now. Try again with the same key."}
}

func internalProblem(cause error) *problem {
	return &problem{status: http.StatusInternalServerError, code: "internal", cause: cause, logged: true,
		detail: "The server could not handle the request."}
}

// problemFor says what a client is told of an error from the protocol.
func problemFor(err error) *problem {
	if own, ok := errors.AsType[*problem](err); ok {
		return own
	}
	_, writeFailed := errors.AsType[*persistence.WriteError](err)
	switch {
	case errors.Is(err, idempotency.ErrMismatch):
		return &problem{status: http.StatusUnprocessableEntity, code: "key_reused",
			detail: "This key was first used with another method, path, query or body. Send the same request, or a new key."}
	case errors.Is(err, idempotency.ErrInProgress), errors.Is(err, idempotency.ErrLeaseLost):
		return &problem{status: http.StatusConflict, code: "in_progress", retry: true,
			detail: "A request with this key is still being handled. Try again with the same key."}
	case errors.Is(err, idempotency.ErrAbandoned):
		return &problem{status: http.StatusInternalServerError, code: "outcome_unknown",
			detail: "A request with this key was interrupted, and an operator must check it. Do not repeat it under a new key."}
	case errors.Is(err, idempotency.ErrResultLost):
		return responseLost
	case errors.Is(err, idempotency.ErrStore), errors.Is(err, idempotency.ErrNotStarted), errors.Is(err, persistence.ErrRolledBack):
		return unavailable(err)
	case writeFailed:
		return &problem{status: http.StatusConflict, code: "write_conflict", cause: err, logged: true,
			detail: "The request's changes were refused, and none was saved."}
	}
	return internalProblem(fmt.Errorf("the call ended with a %T", err)) // Its text may quote the payload.
}
