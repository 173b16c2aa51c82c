package main

import (
	"encoding"
	"encoding/json"
	"fmt"
	"slices"
)

// target is a key, and how it was found.
type target struct {
	Message     string          `json:"message,omitempty"`
	Selected    json.RawMessage `json:"selected,omitzero"`
	Key         string          `json:"key,omitempty"`
	Fingerprint string          `json:"fingerprint,omitempty"`
	// Error is why there is no key.
	Error failure `json:"error,omitzero"`
}

func (t target) print(p *printer) {
	p.field("Message", t.Message)
	p.json("Selected", t.Selected)
	p.field("Key", t.Key)
	p.field("Fingerprint", t.Fingerprint)
	p.field("Error", t.Error.String())
}

// failure is an error inside a report.
type failure struct{ err error }

func (f failure) String() string {
	if f.err == nil {
		return ""
	}
	return f.err.Error()
}

var _ encoding.TextMarshaler = failure{}

func (f failure) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

func (f failure) of(message string) error { return fmt.Errorf("message %s: %w", message, f.err) }

func keyCommand(inv *invocation) func() (report, error) {
	f := newFinder(inv)
	return func() (report, error) {
		targets, err := f.find()
		if err != nil {
			return nil, err
		}
		if f.batch == "" {
			only, err := targets[0], targets[0].Error.err
			only.Error = failure{}
			return only, err
		}
		if i := slices.IndexFunc(targets, func(t target) bool { return t.Error.err != nil }); i >= 0 {
			err = targets[i].Error.of(targets[i].Message)
		}
		return reports[target](targets), err
	}
}
