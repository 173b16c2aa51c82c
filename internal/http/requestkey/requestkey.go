// Package requestkey derives an HTTP request's stored key and fingerprint, for
// package httpkey and the command.
package requestkey

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/format"
	"github.com/lambdaonce/lambdaonce/internal/gunzip"
	"github.com/lambdaonce/lambdaonce/internal/http/headerkey"
	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/keys/query"
)

// The names under which a key comes by default.
const (
	Header    = "Idempotency-Key"
	OldHeader = "X-Idempotency-Key"
)

// Rules are the fields of httpkey.Config that decide keys.
type Rules struct {
	Name, KeyPath string
	Headers       []string
	MaxBodyBytes  int
}

// Deriver applies Rules. It is safe for concurrent use.
type Deriver struct {
	Rules
	keys    *keys.Deriver
	keyPath *query.Expression // nil for the whole request
}

// New checks rules. An error starts with the name of the field at fault.
func New(rules Rules) (d *Deriver, err error) {
	d = &Deriver{Rules: rules}
	if d.Headers = slices.Clone(d.Headers); len(d.Headers) == 0 {
		d.Headers = []string{Header, OldHeader}
	}
	if d.keys, err = keys.New(keys.Rules{Name: rules.Name}); err != nil {
		return nil, err
	}
	if rules.KeyPath != "" {
		if d.keyPath, err = query.Compile(rules.KeyPath, query.Key, format.Rules{}); err != nil {
			return nil, fmt.Errorf("KeyPath: %w", err)
		}
	}
	return d, nil
}

// SentKey returns the key in a request's headers, or "". It looks at every header,
// since a map that was filled by hand may spell a name in any way, or in several.
func (d *Deriver) SentKey(header http.Header) (key string, _ error) {
	for name, values := range header {
		if !slices.ContainsFunc(d.Headers, func(known string) bool { return len(known) == len(name) && strings.EqualFold(known, name) }) {
			continue
		}
		for _, value := range values {
			text, err := headerkey.Parse(value)
			if err == nil && key != "" && key != text {
				err = headerkey.ErrConflict
			}
			if err != nil {
				return "", fmt.Errorf("%s header cannot be used: %w", http.CanonicalHeaderKey(name), err)
			}
			key = text
		}
	}
	return key, nil
}

// Caller is whose keys a request uses.
type Caller struct{ Tenant, Scope string }

// FromSentKey returns the stored key for one that a request's header had.
func (d *Deriver) FromSentKey(caller Caller, sentKey string) string {
	return d.keys.ClientKey(caller.Tenant, caller.Scope, sentKey)
}

// RedirectKey returns the key under which a redirect of this very request is kept.
func (d *Deriver) RedirectKey(id keys.Identity) string {
	return d.keys.DerivedKey("", "", appendTexts(nil, id.Key, id.Fingerprint))
}

// FromRequest returns the identity of a request with this body, as it was sent. Without
// a sentKey it derives one. Its error is gunzip.ErrTooLarge, or that of the KeyPath.
func (d *Deriver) FromRequest(caller Caller, sentKey string, r *http.Request, body []byte) (id keys.Identity, err error) {
	// The bytes of gzip may differ from one retry to the next. What does not inflate
	// is for the handler to judge.
	if httpresponse.IsGzip(r.Header["Content-Encoding"]) {
		if inflated, err := gunzip.Bytes(body, int64(d.MaxBodyBytes)); err == nil {
			body = inflated
		} else if errors.Is(err, gunzip.ErrTooLarge) {
			return id, err
		}
	}
	sum := fingerprint(r, body)
	var digits [2 * len(sum)]byte
	id.Fingerprint = string(hex.AppendEncode(digits[:0], sum[:]))
	if sentKey != "" {
		id.Key = d.FromSentKey(caller, sentKey)
		return id, nil
	}
	if d.keyPath != nil {
		// The method and the path count too, so that one order can be both paid and refunded.
		path, _ := target(r)
		if sum, err = sumSelected(append(appendTexts(nil, r.Method, path), kindSelected), body, d.keyPath); err != nil {
			cause := fault.BadInput
			if _, missing := errors.AsType[query.MissingError](err); missing {
				cause = fault.NoKey
			}
			return keys.Identity{}, cause("KeyPath %#q: %w", d.keyPath, err)
		}
	}
	id.Key = d.keys.DerivedKey(caller.Tenant, caller.Scope, sum[:])
	return id, nil
}

func sumSelected(head, body []byte, path *query.Expression) (sum digest, err error) {
	doc, err := parseJSON(body)
	if err != nil {
		return sum, err
	}
	defer doc.Release()
	err = path.Select(doc.Root(), func(value any) (err error) {
		sum, err = canon.SumValue(head, value)
		return err
	})
	return sum, err
}
