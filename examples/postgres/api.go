package main

import (
	"encoding/json"
	"errors"
	"log"
	"net/http"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence"
)

func newAPI(store persistence.Store, scope func(*http.Request) (string, error)) (http.Handler, error) {
	once, err := httpkey.Middleware(httpkey.Config{Name: "transfers", Store: store, Scope: scope})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /transfers", once(http.HandlerFunc(serveTransfer)))
	return mux, nil
}

func serveTransfer(w http.ResponseWriter, r *http.Request) {
	var t transfer
	if err := json.NewDecoder(r.Body).Decode(&t); err != nil || t.From == t.To || t.Amount <= 0 {
		http.Error(w, `send JSON with two accounts, "from" and "to", and a positive "amount" in minor units`, http.StatusBadRequest)
		return
	}
	switch done, err := post(r.Context(), t); {
	case errors.Is(err, errOverdraft), errors.Is(err, errNoAccount):
		// A stored 4xx is HTTP's form of a Final error: retries get it, and nothing commits.
		http.Error(w, err.Error(), http.StatusPaymentRequired)
	case err != nil:
		log.Print(err)
		http.Error(w, "the transfer was not made; try again", http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		_ = json.NewEncoder(w).Encode(done)
	}
}
