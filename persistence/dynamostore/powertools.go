package dynamostore

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/internal/format"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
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
func powertoolsResult(rules format.Rules, record persistence.Record) (types.AttributeValue, bool) {
	if record.Encoding != "" {
		return nil, false
	}
	doc, err := canon.Parse(record.Data)
	if err != nil {
		return nil, false
	}
	defer doc.Release()
	if rules.ResultAsText {
		return text(string(record.Data)), true
	}
	value, ok := attributeOf(doc.Root(), 1)
	return value, ok && valueSize(value) <= persistence.MaxData
}

// attributeOf converts a JSON value, if DynamoDB can hold it.
func attributeOf(n canon.Node, depth int) (types.AttributeValue, bool) {
	switch kind := n.Kind(); {
	case kind == canon.Null:
		return &types.AttributeValueMemberNULL{Value: true}, true
	case kind == canon.True, kind == canon.False:
		return &types.AttributeValueMemberBOOL{Value: kind == canon.True}, true
	case kind == canon.String:
		content := string(n.Text())
		return text(content), utf8.ValidString(content)
	case kind == canon.Numeric:
		literal := string(n.Raw())
		return &types.AttributeValueMemberN{Value: literal}, numberFits(literal)
	case depth > maxNesting:
		return nil, false
	case kind == canon.Array:
		elements := []types.AttributeValue{}
		for element := range n.Elements() {
			value, ok := attributeOf(element, depth+1)
			if !ok {
				return nil, false
			}
			elements = append(elements, value)
		}
		return &types.AttributeValueMemberL{Value: elements}, true
	}
	members := item{}
	for spelling, member := range n.Members() {
		name := string(spelling.Text())
		value, ok := attributeOf(member, depth+1)
		if !ok || name == "" || len(name) > maxMemberName || !utf8.ValidString(name) || members[name] != nil {
			return nil, false
		}
		members[name] = value
	}
	return &types.AttributeValueMemberM{Value: members}, true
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
func (r *itemReader) powertoolsResult(rules format.Rules, name string) []byte {
	switch {
	case r.item[name] == nil:
		return []byte("null")
	case rules.ResultAsText:
		return []byte(r.text(name))
	}
	data, err := jsonio.Encode(plainValue(r.item[name]))
	if err != nil {
		r.fail(name, "has no JSON form")
	}
	return data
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
		return convert(v.Value, func(n string) json.Number { return json.Number(n) })
	case *types.AttributeValueMemberL:
		return convert(v.Value, plainValue)
	case *types.AttributeValueMemberM:
		members := make(map[string]any, len(v.Value))
		for name, member := range v.Value {
			members[name] = plainValue(member)
		}
		return members
	}
	return json.RawMessage{}
}

func convert[From, To any](list []From, one func(From) To) []To {
	converted := make([]To, len(list))
	for i, element := range list {
		converted[i] = one(element)
	}
	return converted
}
