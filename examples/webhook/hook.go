package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence"
)

type hook struct {
	signer   *standardwebhooks.Webhook
	provider provider.Client
}

// handler takes each event's key from its Webhook-Id header, which the signature covers.
func (h hook) handler(store persistence.Store) (http.Handler, error) {
	once, err := httpkey.Middleware(httpkey.Config{Name: "billing-hook", Store: store, Mode: httpkey.Webhook, Scope: h.verify})
	if err != nil {
		return nil, err
	}
	return once(http.HandlerFunc(h.receive)), nil
}

// verify runs on every delivery, before any request to the store.
func (h hook) verify(r *http.Request) (sender string, err error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return "", err
	}
	return "billing", h.signer.Verify(body, r.Header)
}

func (h hook) receive(w http.ResponseWriter, r *http.Request) {
	var event struct {
		Type string          `json:"type"`
		Data json.RawMessage `json:"data"`
	}
	if err := json.NewDecoder(r.Body).Decode(&event); err != nil {
		http.Error(w, "send JSON with a type and data", http.StatusBadRequest)
		return
	}
	if event.Type != "invoice.due" {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	var invoice provider.Request
	if err := json.Unmarshal(event.Data, &invoice); err != nil {
		http.Error(w, "an invoice has a card, an amount and a currency", http.StatusBadRequest)
		return
	}

	charge, err := h.provider.Charge(r.Context(), idempotency.AttemptFrom(r.Context()).DownstreamKey("charge"), invoice)
	switch declined, isDeclined := errors.AsType[*provider.DeclinedError](err); {
	case isDeclined:
		fmt.Fprintln(w, declined) // A 2xx, since sending the event again cannot help.
	case err != nil:
		log.Print(err)
		http.Error(w, "the payment provider did not answer", http.StatusBadGateway) // The sender tries again.
	default:
		fmt.Fprintln(w, "charged as", charge.ID)
	}
}
