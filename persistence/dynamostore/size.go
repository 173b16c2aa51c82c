package dynamostore

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// itemSize counts bytes as DynamoDB does against its limits.
func itemSize(it item) int {
	size := 0
	for name, value := range it {
		size += len(name) + valueSize(value)
	}
	return size
}

func valueSize(value types.AttributeValue) int {
	const container = 3 // and one byte for each element
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return len(v.Value)
	case *types.AttributeValueMemberB:
		return len(v.Value)
	case *types.AttributeValueMemberN:
		return numberSize(v.Value)
	case *types.AttributeValueMemberSS:
		return sum(v.Value, func(s string) int { return len(s) })
	case *types.AttributeValueMemberBS:
		return sum(v.Value, func(b []byte) int { return len(b) })
	case *types.AttributeValueMemberNS:
		return sum(v.Value, numberSize)
	case *types.AttributeValueMemberL:
		return container + len(v.Value) + sum(v.Value, valueSize)
	case *types.AttributeValueMemberM:
		return container + len(v.Value) + itemSize(v.Value)
	}
	return 1
}

// numberSize is an upper bound: DynamoDB packs digits in pairs on each side of
// the point, with a byte for the exponent and one for a minus sign.
func numberSize(literal string) int {
	return len(strings.Trim(literal, "-0."))/2 + 2 + strings.Count(literal, "-")
}

func sum[T any](values []T, size func(T) int) int {
	total := 0
	for _, value := range values {
		total += size(value)
	}
	return total
}
