package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	"github.com/lambdaonce/lambdaonce/examples/provider"
)

// The steps of a checkout, in order.
const (
	reserving = iota
	charging
	shipping
)

// shop is the remote services of examples/checkout, and what they and the tables
// know of each order. An order's ID is also its SKU and its card.
type shop struct {
	chaos               chaos
	provider            provider.Fake
	claimed, unfinished int

	mu        sync.Mutex // guards the rest
	purchases map[string]*purchase
	// owners has the order of each reservation.
	owners map[string]string
}

type purchase struct {
	// keys has the downstream keys that each step sent. Each key has an effect.
	keys [3]map[string]bool
	// wentBack says that a step ran after a later one, and so after it was stored.
	wentBack bool
	rows     int
}

func (s *shop) purchase(order string) *purchase {
	if s.purchases[order] == nil {
		s.purchases[order] = &purchase{keys: [3]map[string]bool{{}, {}, {}}}
	}
	return s.purchases[order]
}

// ServeHTTP sometimes acts and then reports a failure.
func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler) // Its sender was killed.
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	answer := httptest.NewRecorder()
	s.provider.ServeHTTP(answer, r)
	if err := s.note(r, body, answer.Body.Bytes()); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else if s.chaos.strikes(providerFaultRate) {
		s.chaos.count("provider requests applied, then answered 500")
		http.Error(w, "injected", http.StatusInternalServerError)
	} else {
		_, _ = answer.Body.WriteTo(w) // The sender may have gone.
	}
}

func (s *shop) note(r *http.Request, body, answer []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var made provider.Charge
	var order string
	step := slices.Index([]string{"/reservations", "/charges", "/shipments"}, r.URL.Path)
	if err := json.Unmarshal(answer, &made); err != nil || step < 0 || step != charging && json.Unmarshal(body, &order) != nil {
		return fmt.Errorf("no checkout sends %s to %s", body, r.URL.Path)
	}
	switch step {
	case reserving:
		s.owners[made.ID] = order
	case charging:
		order = made.Card
	case shipping:
		order = s.owners[order]
	}
	p, key := s.purchase(order), r.Header.Get("Idempotency-Key")
	if p.keys[step][key] {
		s.chaos.count("steps repeated under the same key")
	}
	p.keys[step][key] = true
	p.wentBack = p.wentBack || step < shipping && len(p.keys[step+1]) > 0
	return nil
}

func (s *shop) violations() (found []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unfinished > 0 {
		found = append(found, fmt.Sprintf("%d claimed orders are unfinished", s.unfinished))
	}
	if s.claimed != len(s.purchases) {
		found = append(found, fmt.Sprintf("%d orders were claimed, and %d had effects", s.claimed, len(s.purchases)))
	}
	for order, p := range s.purchases {
		if n := [4]int{len(p.keys[reserving]), len(p.keys[charging]), len(p.keys[shipping]), p.rows}; n != [4]int{1, 1, 1, 1} {
			found = append(found, fmt.Sprintf("order %q has reservations %d, charges %d, shipments %d and outbox rows %d", order, n[0], n[1], n[2], n[3]))
		}
		if p.wentBack {
			found = append(found, fmt.Sprintf("order %q ran a step again after a later step began", order))
		}
	}
	return found
}
