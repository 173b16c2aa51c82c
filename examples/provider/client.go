// Package provider stands in for a payment provider in the examples: [Client]
// for its SDK, and [Fake] for its servers.
package provider

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// Request asks for a charge.
type Request struct {
	Card     string `json:"card"`   // a token, never a card number
	Amount   int64  `json:"amount"` // in minor units, such as cents
	Currency string `json:"currency"`
}

// Charge is money that has moved.
type Charge struct {
	ID string `json:"id"`
	Request
}

// DeclinedError says that the bank refused the card. Asking again will not help.
type DeclinedError struct {
	Reason string `json:"reason"`
}

func (e *DeclinedError) Error() string { return "card declined: " + e.Reason }

// ErrNotFound says that no request with the key has been accepted.
var ErrNotFound = errors.New("the provider has no charge with this key")

// Client calls the provider.
type Client struct {
	// URL is the provider's base address. Required.
	URL string
}

// Charge charges a card, or returns a *DeclinedError. A request that repeats a
// key gets the first answer and moves no more money.
func (c Client) Charge(ctx context.Context, key string, request Request) (Charge, error) {
	return c.post(ctx, "/charges", key, request)
}

// Lookup returns what Charge answered for the key, or ErrNotFound.
func (c Client) Lookup(ctx context.Context, key string) (Charge, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+"/charges?key="+url.QueryEscape(key), nil)
	if err != nil {
		return Charge{}, err
	}
	return send(r)
}

func send(r *http.Request) (Charge, error) {
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return Charge{}, err
	}
	defer response.Body.Close()

	var charge Charge
	switch status := response.StatusCode; {
	case status == http.StatusOK:
		err = json.NewDecoder(response.Body).Decode(&charge)
	case status == http.StatusPaymentRequired:
		declined := new(DeclinedError)
		if err = json.NewDecoder(response.Body).Decode(declined); err == nil {
			err = declined
		}
	case status == http.StatusNotFound && r.Method == http.MethodGet:
		err = ErrNotFound
	default:
		why, _ := io.ReadAll(io.LimitReader(response.Body, 200)) // The status alone will do.
		err = fmt.Errorf("the provider answered %s: %s", response.Status, bytes.TrimSpace(why))
	}
	return charge, err
}
