package dynamostore

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/persistence"
)

const commitOperation = "TransactWriteItems"

// Commit implements [persistence.Transactor] with one TransactWriteItems. Each
// write is a [types.TransactWriteItem].
func (s *Store) Commit(ctx context.Context, record persistence.Record, when persistence.Condition, writes []persistence.Write) error {
	if len(writes) == 0 {
		return s.Put(ctx, record, when) // half the price
	}
	actions, err := s.parseWrites(record.Key, writes)
	if err != nil {
		return rejectedError{err}
	}
	// The record goes first: some emulators report only the first failure.
	items := []types.TransactWriteItem{{Put: s.conditionalPut(record, when)}}
	for _, action := range actions {
		items = append(items, action.write)
	}
	token := s.requestToken(record, when)

	var sent exchange
	_, err = retry(ctx, &sent, func(ctx context.Context) (*dynamodb.TransactWriteItemsOutput, error) {
		input := &dynamodb.TransactWriteItemsInput{TransactItems: items, ClientRequestToken: &token}
		return s.client.TransactWriteItems(ctx, input, s.perRequest)
	})
	if err == nil {
		return nil
	}
	if cancelled, ok := errors.AsType[*types.TransactionCanceledException](err); ok {
		switch i, code := decidingReason(cancelled); {
		case i == 0 && code == "ConditionalCheckFailed":
			return s.refusal(ctx, &sent, record.Key, cancelled.CancellationReasons[0].Item)
		case i > 0 && i <= len(actions):
			return &persistence.WriteError{Index: i - 1, Target: actions[i-1].String(), Reason: code, Err: err}
		}
	}
	return s.explain(&sent, commitOperation, err)
}

// decidingReason picks the reason to act on: the record's own, else the first
// that a repeat would not cure, else the first. The index is -1 if there is none.
func decidingReason(cancelled *types.TransactionCanceledException) (index int, code string) {
	index = -1
	for i, reason := range cancelled.CancellationReasons {
		switch this := aws.ToString(reason.Code); {
		case this == "" || this == "None":
		case i == 0 || !isConflict(this) && !isThrottle(this):
			return i, this
		case index < 0:
			index, code = i, this
		}
	}
	return index, code
}

// requestToken is the same for repeats of a request, so that DynamoDB applies
// it once, and differs with the condition, since DynamoDB refuses a known token
// on a changed request.
func (s *Store) requestToken(record persistence.Record, when persistence.Condition) string {
	request := fmt.Appendf(nil, "%q %q %q ", s.table, record.Key, record.Revision)
	if seen := when.Seen; seen != nil {
		request = fmt.Appendf(request, "%q %s %d %d", seen.Revision, seen.Status, seen.LeaseEnd.UnixMilli(), seen.Expires.Unix())
	} else {
		request = fmt.Append(request, when.Now.Unix())
	}
	digest := sha256.Sum256(request)
	return hex.EncodeToString(digest[:18]) // 36 characters, the most allowed
}
