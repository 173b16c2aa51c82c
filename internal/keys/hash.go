package keys

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
)

// A hash starts with its domain, so that keys of different origins never meet.
const (
	domainValue   = 'v'
	domainBytes   = 'b'
	domainClient  = 'c'
	domainDerived = 'd'
)

// httpMark tells an operator's tools that a key's outcome is an HTTP response.
const httpMark = "http:"

// IsHTTP reports whether a stored key came from ClientKey or DerivedKey.
func IsHTTP(key string) bool { return strings.HasPrefix(key[strings.LastIndex(key, "#")+1:], httpMark) }

// ClientKey returns the stored key for one that an HTTP client sent.
func (d *Deriver) ClientKey(tenant, scope, headerKey string) string {
	return d.stored(httpMark, sha256.Sum256(join(make([]byte, 0, 256), domainClient, tenant, scope, headerKey)))
}

// DerivedKey returns the stored key for the digest of a request that has none.
func (d *Deriver) DerivedKey(tenant, scope string, digest []byte) string {
	return d.stored(httpMark, sha256.Sum256(join(nil, domainDerived, tenant, scope, string(digest))))
}

func (d *Deriver) tokenKey(tenant, token string) (string, error) {
	switch valid := utf8.ValidString(token); {
	case token == "":
		return "", fault.NoKey.Errorf("the key is an empty string; give one that identifies the call")
	case !valid && !d.format.Shared:
		return d.stored("", sha256.Sum256(join(nil, domainBytes, tenant, token))), nil
	case !valid:
		return "", fault.BadInput.Errorf("the key is not UTF-8, so it has no Powertools form")
	}
	key, err := d.hashKey(tenant, token)
	if err != nil {
		return "", fault.BadInput.Errorf("%w", err)
	}
	return key, nil
}

func (d *Deriver) hashKey(tenant string, value any) (string, error) {
	if err := checkKey(value); err != nil {
		return "", err
	}
	if !d.format.Shared {
		var buf [64]byte
		sum, err := canon.SumValue(join(buf[:0], domainValue, tenant), value)
		return d.stored("", sum), err
	}
	if tenant != "" {
		return "", errors.New("the invocation has a tenant ID, which Powertools keys leave out, so tenants would get each other's results: use the native Format")
	}
	digest, err := d.powertoolsDigest(value)
	return d.name + "#" + digest, err
}

func (d *Deriver) hashFingerprint(value any) (string, error) {
	if err := checkFingerprint(value); err != nil {
		return "", err
	}
	if d.format.Shared {
		return d.powertoolsDigest(value)
	}
	sum, err := canon.SumValue(nil, value)
	return hex.EncodeToString(sum[:]), err
}

func (d *Deriver) powertoolsDigest(value any) (string, error) {
	text, err := d.format.Dialect.Append(nil, value)
	sum := md5.Sum(text)
	return d.format.Digest(sum[:]), err
}

func (d *Deriver) stored(mark string, sum [sha256.Size]byte) string {
	var digits [2 * sha256.Size]byte
	hex.Encode(digits[:], sum[:])
	return d.name + "#" + mark + string(digits[:])
}

// join appends a domain, and each part after its length.
func join(dst []byte, domain byte, parts ...string) []byte {
	dst = append(dst, domain)
	for _, part := range parts {
		dst = append(binary.BigEndian.AppendUint64(dst, uint64(len(part))), part...)
	}
	return dst
}
