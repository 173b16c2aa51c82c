package httpkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/keys/query"
	"github.com/lambdaonce/lambdaonce/internal/port"
)

// guard holds the rules that every front shares.
type guard struct {
	Config
	entry   port.Entry[*exchange, *httpresponse.Response]
	keys    *keys.Deriver
	keyPath *query.Expression // nil for the whole request
}

// handler is a front's way to run the user's code.
type handler interface {
	handle(*http.Request) (reply, error)
}

// reply is what a handler answered.
type reply struct {
	*httpresponse.Response
	// lost, if set, takes the place of a response of which only the status is known.
	lost *problem
}

// exchange is one protected request.
type exchange struct {
	handler handler
	// request is a copy, which reads from body.
	request http.Request
	body    bufferedBody
	// refusal is why the request has no identity.
	refusal error
	// What the handler returned, if it ran.
	response *httpresponse.Response
	err      error
}

// releaseError is a response that is sent but not stored.
type releaseError struct{ status int }

func (e releaseError) Error() string {
	return fmt.Sprintf("httpkey: the handler answered %d, which is not stored", e.status)
}

// Timeout makes the protocol abandon the attempt: after a 504, the work may still
// be under way at the other end.
func (e releaseError) Timeout() bool { return e.status == http.StatusGatewayTimeout }

// release ends an attempt whose response is not stored. Only a 5xx leaves open what
// the handler has done.
func release(status int) error {
	if status < http.StatusInternalServerError {
		return idempotency.NoEffect(releaseError{status})
	}
	return releaseError{status}
}

func newGuard(config Config) (*guard, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, fmt.Errorf("httpkey: %w", err)
	}
	g := &guard{Config: config}
	if g.keys, err = keys.New(keys.Rules{Name: config.Name}); err != nil {
		return nil, fmt.Errorf("httpkey: Config.%w", err)
	}
	if config.KeyPath != "" {
		if g.keyPath, err = query.Compile(config.KeyPath, query.Key, canon.Normal); err != nil {
			return nil, fmt.Errorf("httpkey: Config.KeyPath: %w", err)
		}
	}
	wrapped, err := idempotency.WrapWith(g.run, config.protocol(), idempotency.Hooks[*exchange, *httpresponse.Response]{
		// Every call brings its identity. The hook only says that no input is hashed.
		Key:   func(context.Context, *exchange) (string, error) { return "", nil },
		Codec: responseCodec{config.Codec},
	})
	if err != nil {
		return nil, err
	}
	g.entry = port.Of(wrapped)
	return g, nil
}

// admit reports whether the request is protected, and with what key, if it has
// one. Any other request goes to the handler untouched.
func (g *guard) admit(r *http.Request) (key clientKey, protected bool) {
	if !hasName(g.Methods, r.Method) {
		return key, false
	}
	key = g.readKey(r.Header)
	if key != (clientKey{}) || g.Mode != Optional {
		return key, true
	}
	if g.Observer != nil {
		g.Observer(r.Context(), idempotency.Event{Name: g.Name, Outcome: idempotency.OutcomeUnprotected, Attempt: 1})
	}
	return key, false
}

// answer returns what to send: the very response that the handler returned, a
// replay or a problem. It returns an error only if a handler did, now or as a
// stored Final error.
func (g *guard) answer(r *http.Request, key clientKey, h handler) (_ *httpresponse.Response, storedKey string, _ error) {
	// A client that hangs up cancels nothing, but the server's deadline holds.
	ctx := context.WithoutCancel(r.Context())
	if deadline, ok := r.Context().Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	e := &exchange{handler: h, request: *r}
	defer e.body.release()
	defer removeUploads(&e.request, r)

	call := port.Call[*exchange]{Input: e.input}
	if call.Identity, e.refusal = g.identify(e, key); key.text == "" {
		call.TTL, call.Recurring = g.DerivedTTL, true
	}
	call.Refusal = e.refusal

	stored, replayed, err := g.entry.Enter(ctx, call)
	switch {
	case err == nil && replayed:
		return g.replay(stored, r.Header), call.Key, nil
	case err == nil:
		return e.response, call.Key, nil
	}
	_, released := errors.AsType[releaseError](err)
	_, final := errors.AsType[*idempotency.FinalError](err)
	switch {
	case e.err != nil, final && e.refusal == nil:
		return nil, call.Key, err
	case released:
		return e.response, call.Key, nil
	}
	return g.refuse(ctx, call.Key, problemFor(err)), call.Key, nil
}

// input is asked for despite a refusal where the environment has switched
// protection off. That waives only the need for a key.
func (e *exchange) input() (*exchange, error) {
	if e.refusal != nil && !errors.Is(e.refusal, idempotency.ErrNoKey) {
		return nil, e.refusal
	}
	return e, nil
}

// run is the wrapped function.
func (g *guard) run(ctx context.Context, e *exchange) (*httpresponse.Response, error) {
	e.request = *e.request.WithContext(ctx)
	e.body.rewind(&e.request)

	answered, err := e.handler.handle(&e.request)
	if err != nil {
		e.err = err
		return nil, err
	}
	e.response = answered.Response
	status := answered.Status
	switch {
	case status == 0 && len(answered.Body) == 0 && ctx.Err() != nil:
		// The handler gave up, which is not the empty 200 that net/http would send.
		return nil, unavailable(context.Cause(ctx))
	case status < http.StatusOK:
		status, e.response.Status = http.StatusOK, http.StatusOK
	}
	if answered.lost != nil {
		*e.response = *g.refuse(ctx, idempotency.AttemptFrom(ctx).Key, answered.lost)
	}
	if status >= http.StatusMultipleChoices && !g.Keep(status) {
		return nil, release(status)
	}
	// A stored 4xx is a result to the protocol, but to the handler it is a Final error.
	if progress, protected := port.ProgressFrom(ctx); protected && status >= http.StatusBadRequest {
		progress.CountAsFinal()
	}
	return storable(e.response, e.request.Header), nil
}

// refuse returns a problem's response, and logs what only the server can mend.
func (g *guard) refuse(ctx context.Context, storedKey string, p *problem) *httpresponse.Response {
	if p.logged {
		cmp.Or(g.Logger, slog.Default()).ErrorContext(ctx, "httpkey: a request failed",
			"name", g.Name, "key", storedKey, "code", p.code, "error", p.cause)
	}
	return p.response()
}
