package main

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/internal/http/headerkey"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func (f *finder) httpKey(deriver *keys.Deriver) (target, error) {
	if strings.TrimSpace(f.scope) == "" {
		return target{}, exitUsage.errorf("--scope is empty, and httpkey refuses such a request")
	}
	if f.given("header-key") == "" {
		return f.requestKey()
	}
	key, err := headerkey.Parse(f.headerKey)
	if err != nil {
		return target{}, exitUsage.errorf("--header-key: %w", err)
	}
	return target{Key: deriver.ClientKey(f.tenant, f.scope, key)}, nil
}

// requestKey sends a saved request through the middleware itself, with no
// handler and a store of its own, and notes the key that it uses.
func (f *finder) requestKey() (target, error) {
	event, err := f.readJSON("event", f.event)
	if err != nil {
		return target{}, err
	}
	var heard idempotency.Event
	protect, err := httpkey.Middleware(httpkey.Config{
		Name: f.rules.Name, KeyPath: f.rules.KeyPath, Mode: httpkey.Hybrid, MaxBodyBytes: canon.MaxSize,
		Methods:  []string{http.MethodPost, http.MethodPatch, http.MethodPut, http.MethodDelete, http.MethodGet},
		Scope:    func(*http.Request) (string, error) { return f.scope, nil },
		Observer: func(_ context.Context, event idempotency.Event) { heard = event },
		Store:    memstore.New(), Logger: slog.New(slog.DiscardHandler),
	})
	if err == nil {
		ctx := lambdacontext.NewContext(context.Background(), &lambdacontext.LambdaContext{TenantID: f.tenant})
		_, err = httpkey.Lambda(protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))).Invoke(ctx, event)
	}
	if err = cmp.Or(err, heard.Err); err == nil && heard.Key == "" {
		return target{}, exitUsage.errorf("the request has no key, because of its method or POWERTOOLS_IDEMPOTENCY_DISABLED: give --header-key")
	}
	return target{Key: heard.Key}, exitUsage.fromLibrary(err)
}
