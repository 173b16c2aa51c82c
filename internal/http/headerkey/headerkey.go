// Package headerkey reads the value of an Idempotency-Key header.
package headerkey

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// MaxLength is the most characters in a key.
	MaxLength = 255
	// maxValue has room for two copies of a key that is all escapes, and more.
	maxValue = 4096
)

// ErrConflict reports a value that lists different keys.
var ErrConflict = errors.New("it holds more than one key; send one, and quote a key that has a comma")

var (
	errEmpty   = errors.New("the key is empty")
	errTooLong = fmt.Errorf("the key is longer than %d characters", MaxLength)
)

// Parse returns the key in a header's value: an RFC 9651 string, whose parameters
// mean nothing, or the same characters bare. Proxies join repeated headers with
// commas, so a list of one key, repeated, is that key. No error quotes the value.
func Parse(value string) (string, error) {
	if len(value) > maxValue {
		return "", errTooLong
	}
	var key string
	for more := true; more; {
		next, rest, err := cutKey(trim(value))
		switch {
		case err != nil:
			return "", err
		case key != "" && next != key:
			return "", ErrConflict
		}
		key = next
		if value, more = strings.CutPrefix(trim(rest), ","); !more && value != "" {
			return "", errors.New("text follows the key's closing quote")
		}
	}
	return key, nil
}

func cutKey(value string) (key, rest string, err error) {
	if quoted, ok := strings.CutPrefix(value, `"`); ok {
		key, rest, err = cutQuoted(quoted)
		for err == nil && strings.HasPrefix(trim(rest), ";") {
			rest, err = skipParameter(trim(rest)[1:])
		}
	} else {
		key, _, _ = strings.Cut(value, ",")
		key, rest = trim(key), value[len(key):]
	}
	switch {
	case err != nil:
	case trim(key) == "":
		err = errEmpty
	case slices.ContainsFunc([]byte(key), func(c byte) bool { return c < ' ' || c > '~' }):
		err = errors.New("the key has a character that is not printable ASCII")
	case len(key) > MaxLength:
		err = errTooLong
	}
	return key, rest, err
}

// cutQuoted reads a string from after its opening quote.
func cutQuoted(value string) (key, rest string, err error) {
	for {
		at := strings.IndexAny(value, `"\`)
		switch {
		case at < 0:
			return "", "", errors.New("the key's quote is not closed")
		case value[at] == '"':
			return key + value[:at], value[at+1:], nil
		case at+1 == len(value) || value[at+1] != '"' && value[at+1] != '\\':
			return "", "", errors.New("in a quoted key, a backslash may precede only a quote or a backslash")
		}
		key, value = key+value[:at]+value[at+1:at+2], value[at+2:]
	}
}

// skipParameter reads a name and perhaps a value, from after their semicolon. Only
// a string can hold a comma or a semicolon.
func skipParameter(value string) (rest string, err error) {
	switch at := strings.IndexAny(value, `;,"`); {
	case at < 0:
		return "", nil
	case value[at] == '"':
		_, rest, err = cutQuoted(value[at+1:])
		return rest, err
	default:
		return value[at:], nil
	}
}

func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return r == ' ' || r == '\t' })
}
