package batch

import (
	"errors"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/json/govalue"
	"github.com/lambdaonce/lambdaonce/internal/source"
)

// decodeChange reads the items itself: aws-lambda-go builds each twice, with a
// map for every value, which would be most of the time that a batch takes.
func decodeChange(node canon.Node) (events.DynamoDBEventRecord, error) {
	type change struct {
		events.DynamoDBStreamRecord
		Keys, NewImage, OldImage item
	}
	type record struct {
		events.DynamoDBEventRecord
		Change change `json:"dynamodb"`
	}
	read, err := govalue.Decode[record](node, govalue.Floats)
	whole := read.DynamoDBEventRecord
	whole.Change = read.Change.DynamoDBStreamRecord
	whole.Change.Keys, whole.Change.NewImage, whole.Change.OldImage = read.Change.Keys, read.Change.NewImage, read.Change.OldImage
	return whole, err
}

type item map[string]events.DynamoDBAttributeValue

func (i *item) UnmarshalJSON(data []byte) error {
	doc, err := canon.Parse(data)
	if err != nil {
		return err
	}
	defer doc.Release()
	switch doc.Root().Kind() {
	case canon.Object:
		*i, err = readItem(doc.Root())
	case canon.Null:
	default:
		err = errors.New("an item is not an object")
	}
	return err
}

func readItem(object canon.Node) (item, error) {
	read := item{}
	for name, value := range object.Members() {
		attribute, err := readAttribute(value)
		if err != nil {
			return nil, err
		}
		read[source.Text(name)] = attribute
	}
	return read, nil
}

// readAttribute leaves binary values, sets and all mistakes to aws-lambda-go.
func readAttribute(node canon.Node) (attribute events.DynamoDBAttributeValue, _ error) {
	switch label, value := onlyMember(node); {
	case label == "S" && value.Kind() == canon.String:
		return events.NewStringAttribute(source.Text(value)), nil
	case label == "N" && value.Kind() == canon.String:
		return events.NewNumberAttribute(source.Text(value)), nil
	case label == "BOOL" && (value.Kind() == canon.True || value.Kind() == canon.False):
		return events.NewBooleanAttribute(value.Kind() == canon.True), nil
	case label == "NULL":
		return events.NewNullAttribute(), nil
	case label == "M" && value.Kind() == canon.Object:
		members, err := readItem(value)
		return events.NewMapAttribute(members), err
	case label == "L" && value.Kind() == canon.Array:
		list := []events.DynamoDBAttributeValue{}
		for element := range value.Elements() {
			read, err := readAttribute(element)
			if err != nil {
				return read, err
			}
			list = append(list, read)
		}
		return events.NewListAttribute(list), nil
	}
	err := attribute.UnmarshalJSON(node.Raw())
	return attribute, err
}

// onlyMember returns "" unless the node is an object with one member.
func onlyMember(node canon.Node) (label string, value canon.Node) {
	if node.Kind() == canon.Object && node.Len() == 2 {
		for name, member := range node.Members() {
			return string(name.Text()), member
		}
	}
	return "", value
}
