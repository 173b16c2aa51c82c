package dynamostore

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// conditionalPut says in DynamoDB's terms what [persistence.Condition.Holds]
// says in Go.
func (s *Store) conditionalPut(record persistence.Record, when persistence.Condition) *types.Put {
	put := &types.Put{
		TableName:                           &s.table,
		Item:                                s.layout.encode(record),
		ReturnValuesOnConditionCheckFailure: types.ReturnValuesOnConditionCheckFailureAllOld,
	}
	if when.Seen == nil {
		put.ConditionExpression = new("attribute_not_exists(#key) OR #expiry <= :now")
		put.ExpressionAttributeNames = map[string]string{"#key": s.layout.KeyAttr, "#expiry": s.layout.ExpiryAttr}
		put.ExpressionAttributeValues = item{":now": number(when.Now.Unix())}
	} else {
		s.layout.requireUnchanged(put, when.Seen)
	}
	return put
}

func (l *layout) requireUnchanged(put *types.Put, seen *persistence.Record) {
	names := map[string]string{"#revision": revisionAttr, "#expiry": l.ExpiryAttr, "#status": l.StatusAttr, "#completed": completedAttr}
	values := item{":status": text(string(seen.Status))}

	revision := "attribute_not_exists(#revision)" // as in Powertools' items
	if seen.Revision != "" {
		revision, values[":revision"] = "#revision = :revision", text(seen.Revision)
	}
	expiry := "attribute_not_exists(#expiry)"
	if !seen.Expires.IsZero() {
		expiry, values[":expiry"] = "#expiry = :expiry", number(seen.Expires.Unix())
	}
	tests := []string{revision, expiry}

	if seen.Status == persistence.Completed {
		// A lease that Powertools left in a completed item means nothing.
		tests = append(tests, "(#status = :status OR attribute_exists(#completed))")
	} else {
		names["#lease"], values[":lease"] = l.LeaseAttr, leaseMillis(seen.LeaseEnd)
		lease := "#lease = :lease"
		if seen.LeaseEnd.Equal(seen.Expires) {
			lease = "(#lease = :lease OR attribute_not_exists(#lease))"
		}
		tests = append(tests, "#status = :status", "attribute_not_exists(#completed)", lease)
	}
	put.ConditionExpression = new(strings.Join(tests, " AND "))
	put.ExpressionAttributeNames, put.ExpressionAttributeValues = names, values
}
