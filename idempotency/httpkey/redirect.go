package httpkey

import (
	"context"
	"net/http"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/typed"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// A 307 or 308 asks for the same request at another address, so the key is left free
// for that. It then belongs to the new address, while a client that retries starts
// again at the old one. A record of its own remembers the redirect for that retry.

func movesRequest(status int) bool {
	return status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
}

// storeRedirect is heard by the Observer and the log only if it fails.
func (p *protector) storeRedirect(ctx context.Context, id keys.Identity, redirect *httpresponse.Response) error {
	call := p.beginRedirect(ctx, id)
	err := call.Acquire(ctx)
	if err == nil {
		_, err = call.Answer(ctx, func(context.Context) (*httpresponse.Response, error) { return redirect, nil })
	}
	if err != nil {
		call.End(ctx, err)
	}
	return err
}

// wasRedirected only reads, so that a key that is really misused costs no write.
func (p *protector) wasRedirected(ctx context.Context, id keys.Identity) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, p.runner.Engine.Config().StoreTimeout)
	defer cancel()
	record, err := p.Store.Get(ctx, p.keys.RedirectKey(id))
	if err != nil {
		return false, fault.Store("looking for an earlier redirect of %s: %w", id.Key, err)
	}
	return record != nil && record.Status == persistence.Completed && !record.Expired(time.Now()), nil
}

func (p *protector) beginRedirect(ctx context.Context, id keys.Identity) *typed.Call[*httpresponse.Response] {
	return p.runner.Begin(ctx, typed.Request{Request: engine.Request{Key: p.keys.RedirectKey(id)}})
}
