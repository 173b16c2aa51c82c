package dynamostore

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// DynamoDB's limits on a transaction, less the record's share.
const (
	maxItemBytes   = 400 << 10
	maxWrites      = 100 - 1
	maxWritesBytes = 4<<20 - maxItemBytes
)

// CheckWrites implements [persistence.Transactor]. Each write must be a
// [types.TransactWriteItem] with one action.
func (s *Store) CheckWrites(key string, writes []persistence.Write) error {
	_, err := s.parseWrites(key, writes)
	return err
}

// action is what the four kinds of write have in common.
type action struct {
	write       types.TransactWriteItem
	kind, table string
	target      item // the key or, for a Put, the whole item
	values      item
}

func (a action) String() string { return a.kind + " on " + a.table }

// leastItemSize is how large an item the action needs. Its values count one at a
// time, since some may be for the condition.
func (a action) leastItemSize() int {
	size := itemSize(a.target)
	for _, value := range a.values {
		size = max(size, valueSize(value))
	}
	return size
}

func (s *Store) parseWrites(key string, writes []persistence.Write) ([]action, error) {
	if s.invalid != nil {
		return nil, s.invalid
	}
	if len(writes) > maxWrites {
		return nil, fmt.Errorf("dynamostore: %d writes are attached, and a transaction has room for %d beside the record", len(writes), maxWrites)
	}
	actions := make([]action, len(writes))
	total := 0
	for i, write := range writes {
		a, err := parseWrite(write)
		if err != nil {
			return nil, fmt.Errorf("dynamostore: attached write %d %w", i, err)
		}
		if size := a.leastItemSize(); size > maxItemBytes {
			return nil, fmt.Errorf("dynamostore: attached write %d (%s) has %d bytes, and an item may have %d", i, a, size, maxItemBytes)
		}
		actions[i], total = a, total+itemSize(a.target)+itemSize(a.values)
	}
	if total > maxWritesBytes {
		return nil, fmt.Errorf("dynamostore: the attached writes have %d bytes, and a transaction has room for %d beside the record", total, maxWritesBytes)
	}
	return actions, s.checkDistinct(key, actions)
}

func parseWrite(write persistence.Write) (action, error) {
	w, ok := write.(types.TransactWriteItem)
	if !ok {
		return action{}, fmt.Errorf("is a %T, not a DynamoDB types.TransactWriteItem", write)
	}
	var found []action
	add := func(kind string, table *string, target, values item) {
		found = append(found, action{write: w, kind: kind, table: aws.ToString(table), target: target, values: values})
	}
	if put := w.Put; put != nil {
		add("Put", put.TableName, put.Item, put.ExpressionAttributeValues)
	}
	if update := w.Update; update != nil {
		add("Update", update.TableName, update.Key, update.ExpressionAttributeValues)
	}
	if del := w.Delete; del != nil {
		add("Delete", del.TableName, del.Key, del.ExpressionAttributeValues)
	}
	if check := w.ConditionCheck; check != nil {
		add("ConditionCheck", check.TableName, check.Key, check.ExpressionAttributeValues)
	}
	switch {
	case len(found) != 1:
		return action{}, fmt.Errorf("sets %d of Put, Update, Delete and ConditionCheck, and must set one", len(found))
	case found[0].table == "":
		return action{}, errors.New("has no TableName")
	case len(found[0].target) == 0:
		return action{}, errors.New("has no Item or Key")
	case w.Update != nil && aws.ToString(w.Update.UpdateExpression) == "":
		return action{}, errors.New("has no UpdateExpression")
	case w.ConditionCheck != nil && aws.ToString(w.ConditionCheck.ConditionExpression) == "":
		return action{}, errors.New("has no ConditionExpression")
	}
	return found[0], nil
}

// checkDistinct finds two actions on one item. A Put does not say which of its
// attributes are the key, so it is checked only if something else shows that.
func (s *Store) checkDistinct(key string, actions []action) error {
	keyAttrs := map[string][]string{s.table: s.layout.keyAttrs()}
	for _, a := range actions {
		if a.write.Put == nil && keyAttrs[a.table] == nil {
			keyAttrs[a.table] = slices.Sorted(maps.Keys(a.target))
		}
	}
	own, _ := identity(s.table, keyAttrs[s.table], s.layout.key(key))
	first := map[string]int{}
	for i, a := range actions {
		if keyAttrs[a.table] == nil {
			continue
		}
		id, ok := identity(a.table, keyAttrs[a.table], a.target)
		if !ok {
			return fmt.Errorf("dynamostore: attached write %d (%s) lacks the table's key, %s", i, a, strings.Join(keyAttrs[a.table], " and "))
		}
		if id == own {
			return fmt.Errorf("dynamostore: attached write %d (%s) is on the idempotency record itself", i, a)
		}
		if j, taken := first[id]; taken {
			return fmt.Errorf("dynamostore: attached writes %d and %d (%s) are on the same item, which a transaction forbids: merge them", j, i, a)
		}
		first[id] = i
	}
	return nil
}

// identity is equal for equal primary keys.
func identity(table string, keyAttrs []string, it item) (string, bool) {
	id := []byte(table)
	for _, name := range keyAttrs {
		switch v := it[name].(type) {
		case *types.AttributeValueMemberS:
			id = fmt.Appendf(id, " %q", v.Value)
		case *types.AttributeValueMemberB:
			id = fmt.Appendf(id, " %x", v.Value)
		case *types.AttributeValueMemberN:
			const precision = 256 // bits, ample for 38 digits
			n, _, err := big.ParseFloat(v.Value, 10, precision, big.ToNearestEven)
			if err != nil {
				return "", false
			}
			id = n.Append(append(id, ' '), 'p', 0)
		default:
			return "", false
		}
	}
	return string(id), true
}
