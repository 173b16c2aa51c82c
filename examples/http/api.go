package main

import (
	"encoding/json"
	"errors"
	"log"
	"net/http"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence"
)

type api struct{ provider provider.Client }

func newAPI(store persistence.Store, scope func(*http.Request) (string, error), client provider.Client) (http.Handler, error) {
	once, err := httpkey.Middleware(httpkey.Config{Name: "payments-api", Store: store, Scope: scope})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /payments", once(http.HandlerFunc(api{client}.pay)))
	return mux, nil
}

func (a api) pay(w http.ResponseWriter, r *http.Request) {
	var payment provider.Request
	if err := json.NewDecoder(r.Body).Decode(&payment); err != nil || payment.Card == "" || payment.Amount <= 0 || payment.Currency == "" {
		http.Error(w, "send JSON with a card, a currency and a positive amount in minor units", http.StatusBadRequest)
		return
	}

	// If this process dies before its response is stored, the retry sends the
	// same key, and the provider answers with the charge that it already made.
	key := idempotency.AttemptFrom(r.Context()).DownstreamKey("charge")

	charge, err := a.provider.Charge(r.Context(), key, payment)
	if declined, ok := errors.AsType[*provider.DeclinedError](err); ok {
		http.Error(w, declined.Error(), http.StatusPaymentRequired) // Retries get this answer.
		return
	}
	if err != nil {
		log.Print(err)
		http.Error(w, "the payment provider did not answer", http.StatusBadGateway) // A retry runs again.
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(receipt{charge.ID, charge.Amount, charge.Currency})
}

type receipt struct {
	ChargeID string `json:"chargeId"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
}
