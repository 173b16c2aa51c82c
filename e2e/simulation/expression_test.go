package simulation

import (
	"reflect"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// condition reads as much of DynamoDB's condition language as dynamostore writes.
type condition struct {
	put    *types.Put
	stored item
	words  []string
}

var brackets = strings.NewReplacer("(", " ( ", ")", " ) ")

// holds reports whether the put's condition is true of the stored item.
func holds(put *types.Put, stored item) bool {
	c := condition{put, stored, strings.Fields(brackets.Replace(*put.ConditionExpression))}
	result := c.or()
	if len(c.words) > 0 {
		panic("cannot read the condition " + *put.ConditionExpression)
	}
	return result
}

func (c *condition) next() (word string) {
	word, c.words = c.words[0], c.words[1:]
	return word
}

func (c *condition) skip(word string) bool {
	return len(c.words) > 0 && c.words[0] == word && c.next() == word
}

func (c *condition) or() bool {
	result := c.and()
	for c.skip("OR") {
		result = c.and() || result
	}
	return result
}

func (c *condition) and() bool {
	result := c.test()
	for c.skip("AND") {
		result = c.test() && result
	}
	return result
}

func (c *condition) test() bool {
	attribute := func(name string) types.AttributeValue { return c.stored[c.put.ExpressionAttributeNames[name]] }
	switch word := c.next(); word {
	case "(":
		defer c.skip(")")
		return c.or()
	case "attribute_exists", "attribute_not_exists":
		c.skip("(")
		defer c.skip(")")
		return (attribute(c.next()) != nil) == (word == "attribute_exists")
	default:
		switch left, operator, right := attribute(word), c.next(), c.put.ExpressionAttributeValues[c.next()]; operator {
		case "=":
			return reflect.DeepEqual(left, right)
		case "<=":
			return left != nil && numberIn(left) <= numberIn(right)
		}
		panic("cannot read the condition " + *c.put.ConditionExpression)
	}
}

func numberIn(value types.AttributeValue) int {
	return must(strconv.Atoi(value.(*types.AttributeValueMemberN).Value))
}
