package dynamostore

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// DynamoDB's limits on a value.
const (
	maxNesting       = 31 // 32 levels, of which the item is one
	maxMemberName    = 64<<10 - 1
	maxDigits        = 38
	minExponent      = -130
	maxExponent      = 125
	maxExponentWidth = 16 // bits; anything wider is far out of range
)

// powertoolsResult returns a completed record's result as Powertools stores
// it, unless Powertools could not replay it.
func powertoolsResult(format persistence.Format, record persistence.Record) (types.AttributeValue, bool) {
	if record.Encoding != "" || !jsontext.Value(record.Data).IsValid() {
		return nil, false
	}
	if format == persistence.PowertoolsPython {
		return text(string(record.Data)), true
	}
	value, ok := readAttribute(jsontext.NewDecoder(bytes.NewBuffer(record.Data)))
	return value, ok && valueSize(value) <= persistence.MaxData
}

// readAttribute converts the next value of valid JSON, if DynamoDB can hold it.
func readAttribute(dec *jsontext.Decoder) (types.AttributeValue, bool) {
	token, err := dec.ReadToken()
	if err != nil || dec.StackDepth() > maxNesting {
		return nil, false
	}
	switch token.Kind() {
	case 'n':
		return &types.AttributeValueMemberNULL{Value: true}, true
	case 't', 'f':
		return &types.AttributeValueMemberBOOL{Value: token.Bool()}, true
	case '"':
		return text(token.String()), true
	case '0':
		literal := token.String()
		return &types.AttributeValueMemberN{Value: literal}, numberFits(literal)
	case '[':
		elements := []types.AttributeValue{}
		for dec.PeekKind() != ']' {
			element, ok := readAttribute(dec)
			if !ok {
				return nil, false
			}
			elements = append(elements, element)
		}
		_, err = dec.ReadToken()
		return &types.AttributeValueMemberL{Value: elements}, err == nil
	}
	members := item{}
	for dec.PeekKind() != '}' {
		if token, err = dec.ReadToken(); err != nil {
			return nil, false
		}
		name := token.String()
		member, ok := readAttribute(dec)
		if !ok || name == "" || len(name) > maxMemberName {
			return nil, false
		}
		members[name] = member
	}
	_, err = dec.ReadToken()
	return &types.AttributeValueMemberM{Value: members}, err == nil
}

// numberFits reports whether DynamoDB keeps a JSON number exactly.
func numberFits(literal string) bool {
	mantissa, power, scaled := strings.Cut(strings.ToLower(strings.TrimPrefix(literal, "-")), "e")
	var exponent int64
	if scaled {
		var err error
		if exponent, err = strconv.ParseInt(power, 10, maxExponentWidth); err != nil {
			return false
		}
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return exponent == 0
	}
	exponent += int64(len(digits) - len(fraction) - 1)
	return len(strings.TrimRight(digits, "0")) <= maxDigits && minExponent <= exponent && exponent <= maxExponent
}

// powertoolsResult reads a result that Powertools could have stored, as JSON.
func (r *itemReader) powertoolsResult(format persistence.Format, name string) []byte {
	switch {
	case r.item[name] == nil:
		return []byte("null")
	case format == persistence.PowertoolsPython:
		return []byte(r.text(name))
	}
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	if enc.Encode(plainValue(r.item[name])) != nil {
		r.fail(name, "has no JSON form")
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// plainValue converts an attribute for encoding/json, which fails on a kind
// that this SDK does not know.
func plainValue(value types.AttributeValue) any {
	switch v := value.(type) {
	case *types.AttributeValueMemberNULL:
		return nil
	case *types.AttributeValueMemberBOOL:
		return v.Value
	case *types.AttributeValueMemberS:
		return v.Value
	case *types.AttributeValueMemberN:
		return json.Number(v.Value)
	case *types.AttributeValueMemberB:
		return v.Value
	case *types.AttributeValueMemberSS:
		return v.Value
	case *types.AttributeValueMemberBS:
		return v.Value
	case *types.AttributeValueMemberNS:
		numbers := make([]json.Number, len(v.Value))
		for i, n := range v.Value {
			numbers[i] = json.Number(n)
		}
		return numbers
	case *types.AttributeValueMemberL:
		elements := make([]any, len(v.Value))
		for i, element := range v.Value {
			elements[i] = plainValue(element)
		}
		return elements
	case *types.AttributeValueMemberM:
		members := make(map[string]any, len(v.Value))
		for name, member := range v.Value {
			members[name] = plainValue(member)
		}
		return members
	}
	return json.RawMessage{}
}
