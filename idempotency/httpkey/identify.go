package httpkey

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/http/headerkey"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/keys/query"
)

// clientKey is what a request's headers say. The zero value is no key.
type clientKey struct {
	text    string
	refusal *problem
}

// readKey looks at every header, since a map that was filled by hand may spell
// a name in any way, or in several.
func (p *protector) readKey(header http.Header) (key clientKey) {
	for name, values := range header {
		if !hasName(p.Headers, name) {
			continue
		}
		for _, value := range values {
			text, err := headerkey.Parse(value)
			if err == nil && key.text != "" && key.text != text {
				err = headerkey.ErrConflict
			}
			switch {
			case errors.Is(err, headerkey.ErrConflict):
				return clientKey{refusal: badRequest("key_conflict", "The request cannot be used: %v.", err)}
			case err != nil:
				return clientKey{refusal: badRequest("key_malformed", "The %s header cannot be used: %v.", http.CanonicalHeaderKey(name), err)}
			}
			key.text = text
		}
	}
	return key
}

// identify reads the request, and returns its stored key and fingerprint or a *problem.
func (p *protector) identify(in *protectedRequest, key clientKey) (none keys.Identity, err error) {
	r, limit := &in.request, int64(p.MaxBodyBytes)
	sent, err := in.body.fill(r, limit)
	if err != nil {
		return none, err
	}
	in.body.rewind(r) // A Scope may check a signature of the body.
	scope, err := p.Scope(r)
	if err == nil && strings.TrimSpace(scope) == "" {
		err = errors.New("the name is empty")
	}
	switch {
	case err != nil:
		return none, unknownCaller(err)
	case key.refusal != nil:
		return none, key.refusal
	case key.text == "" && p.Mode != Hybrid:
		return none, keyMissing(fmt.Sprintf("Send the header %s with a new value, such as a UUID, and repeat it on each retry.", p.Headers[0]),
			fault.NoKey("the request has no %s header", p.Headers[0]))
	case mayBeDrained(r, sent) && (key.text == "" || r.Header.Get("Content-Type") != ""):
		return none, lengthRequired()
	}
	body, err := decodeContent(r.Header, sent, limit)
	if err != nil {
		return none, err
	}

	tenant, digest := keys.Tenant(r.Context()), fingerprint(r, body)
	var digits [2 * len(digest)]byte
	id := keys.Identity{Fingerprint: string(hex.AppendEncode(digits[:0], digest[:]))}
	if key.text != "" {
		id.Key = p.keys.ClientKey(tenant, scope, key.text)
		return id, nil
	}
	if p.keyPath != nil {
		if digest, err = selectedDigest(r, body, p.keyPath); err != nil {
			return none, p.underivable(err)
		}
	}
	id.Key = p.keys.DerivedKey(tenant, scope, digest[:])
	return id, nil
}

// mayBeDrained reports a body with no stated length and no bytes. If other middleware
// has read it, all such requests would look the same.
func mayBeDrained(r *http.Request, body []byte) bool {
	return len(body) == 0 && r.ContentLength < 0
}

// selectedDigest covers the method and the path too, so that one order can be
// both paid and refunded.
func selectedDigest(r *http.Request, body []byte, keyPath *query.Expression) (sum digest, err error) {
	doc, err := parseJSON(body)
	if err != nil {
		return sum, err
	}
	defer doc.Release()
	path, _ := target(r)
	err = keyPath.Select(doc.Root(), func(value any) (err error) {
		sum, err = canon.SumValue(append(appendTexts(nil, r.Method, path), kindSelected), value)
		return err
	})
	return sum, err
}

func (p *protector) underivable(err error) *problem {
	cause := fault.BadInput
	if _, missing := errors.AsType[query.MissingError](err); missing {
		cause = fault.NoKey
	}
	return keyMissing(fmt.Sprintf("Send the header %s, or a JSON body with one value for %s.", p.Headers[0], p.keyPath),
		cause("KeyPath %#q: %w", p.keyPath, err))
}
