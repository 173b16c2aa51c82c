package keys

import (
	"cmp"
	"errors"
	"strings"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/json/govalue"
	"github.com/lambdaonce/lambdaonce/internal/keys/query"
)

// FromValue derives an identity from a Go value. Zero struct fields are absent
// for the key, and present for the fingerprint.
func (d *Deriver) FromValue(tenant string, in any) (Identity, error) {
	var tested []string // A zero that only chooses elements cannot become a key.
	if d.keyPath != nil && !d.format.Shared {
		tested = d.keyPath.Tested()
	}
	encoded, err := d.encode(in, d.keyPath == nil && d.fingerprintPath == nil, tested...)
	if err != nil {
		return Identity{}, badValue(err)
	}
	defer encoded.Release()
	if err := checkEvent(encoded.Root()); err != nil {
		return Identity{}, err
	}
	key, err := d.selectKey(tenant, encoded.Root())
	switch {
	case err != nil:
	case d.format.Shared:
		if other, err := d.keyAs("", in, govalue.OtherSpelling); err != nil || other != key {
			return Identity{}, fault.BadInput.Errorf("the Powertools key depends on how the event was written, which this Go value no longer shows " +
				"(whether a zero field was absent, or a float was 1 or 1.0): pass the raw event, or use pointers with omitempty and json.Number")
		}
	case encoded.Omitted && d.keyPath != nil && len(d.keyPath.Sifted()) > 0:
		// Otherwise items[*].quantity would give (0, 5) and (5, 0) one key.
		key, err = d.keyAs(tenant, in, govalue.DropZeros, d.keyPath.Sifted()...)
	}
	switch {
	case err != nil && encoded.Omitted:
		return Identity{}, d.keyError(err, d.zeroHint(err))
	case err != nil:
		return Identity{}, d.keyError(err, "")
	case encoded.Omitted, len(tested) > 0:
		return d.withValue(key, in)
	}
	encoded.AllowRounded()
	return d.withNode(key, encoded.Root())
}

// encode is told whether the value will only be hashed whole.
func (d *Deriver) encode(in any, whole bool, keep ...string) (*govalue.Encoded, error) {
	if whole && !d.format.Shared {
		return govalue.EncodeToSum(in)
	}
	return govalue.Encode(in, govalue.DropZeros, keep...)
}

// zeroHint offers a path first, as the type may not be the user's to change.
func (d *Deriver) zeroHint(err error) string {
	remedy := "use a pointer"
	if missing, ok := errors.AsType[query.MissingError](err); ok {
		parts := missing.Parts
		if len(parts) == 0 {
			parts = []string{d.keyPath.String()}
		}
		remedy = "write " + strings.Join(parts, " || `0` and ") + " || `0`, or " + remedy
	}
	return " (a struct field with its zero value counts as absent: where zero is a real key, " + remedy + ")"
}

// FromToken derives an identity from the caller's own key. Without a
// FingerprintPath, the whole input is the fingerprint.
func (d *Deriver) FromToken(tenant, token string, in any) (Identity, error) {
	id, err := d.TokenWithValue(tenant, token, in)
	if err != nil || d.fingerprintPath != nil {
		return id, err
	}
	encoded, err := d.encode(in, true)
	if err != nil {
		return Identity{}, badValue(err)
	}
	defer encoded.Release()
	encoded.AllowRounded()
	if id.Fingerprint, err = d.hashFingerprint(encoded.Root()); err != nil {
		return Identity{}, fault.BadInput.Errorf("the whole input cannot be the fingerprint: %w", err)
	}
	return id, nil
}

// TokenWithValue is TokenWithNode for a Go value.
func (d *Deriver) TokenWithValue(tenant, token string, in any) (Identity, error) {
	key, err := d.tokenKey(tenant, token)
	if err = cmp.Or(checkValue(in), err); err != nil {
		return Identity{}, err
	}
	return d.withValue(key, in)
}

// withValue adds the fingerprint that in would have as an event. If omitempty
// has left nothing of it, the zeros themselves are the fingerprint.
func (d *Deriver) withValue(key string, in any) (Identity, error) {
	if d.fingerprintPath == nil {
		return Identity{Key: key}, nil
	}
	fingerprint, err := d.fingerprintAs(in, govalue.TaggedZeros)
	if err != nil {
		fingerprint, err = d.fingerprintAs(in, govalue.KeepZeros)
	}
	return d.identity(key, fingerprint, err)
}

func (d *Deriver) keyAs(tenant string, in any, zeros govalue.Zeros, keep ...string) (string, error) {
	encoded, err := govalue.Encode(in, zeros, keep...)
	if err != nil {
		return "", err
	}
	defer encoded.Release()
	return d.selectKey(tenant, encoded.Root())
}

func (d *Deriver) fingerprintAs(in any, zeros govalue.Zeros) (string, error) {
	encoded, err := govalue.Encode(in, zeros, d.fingerprintPath.Sifted()...)
	if err != nil {
		return "", err
	}
	defer encoded.Release()
	encoded.AllowRounded()
	return d.selectFingerprint(encoded.Root())
}

func badValue(err error) error { return fault.BadInput.Errorf("cannot encode the input: %w", err) }
