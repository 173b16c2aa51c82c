package dynamostore

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/internal/fault"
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
		return rejected(err)
	}
	// The record goes first: some emulators report only the first failure.
	items := []types.TransactWriteItem{{Put: s.conditionalPut(record, when)}}
	for _, action := range actions {
		items = append(items, action.write)
	}
	// The SDK gives each send a token of its own. The record's condition is what
	// stops a repeat, and unlike a token it does not need the same bytes again.
	_, err = s.client.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: items}, s.pool.configure)
	if err == nil {
		return nil
	}
	if cancelled, ok := errors.AsType[*types.TransactionCanceledException](err); ok {
		switch i, code := decidingReason(cancelled); {
		case i == 0 && code == "ConditionalCheckFailed":
			return s.refusal(ctx, record.Key, cancelled.CancellationReasons[0].Item)
		case i > 0 && i <= len(actions):
			if passes(code) {
				err = fault.Tag(err, persistence.ErrUnavailable)
			}
			return &persistence.WriteError{Index: i - 1, Target: actions[i-1].String(), Reason: code, Err: err}
		}
	}
	return s.explain(commitOperation, err)
}

// decidingReason picks the reason to act on: the record's own, else the first
// that a repeat would not cure, else the first. The index is -1 if there is none.
func decidingReason(cancelled *types.TransactionCanceledException) (index int, code string) {
	index = -1
	for i, reason := range cancelled.CancellationReasons {
		switch this := aws.ToString(reason.Code); {
		case this == "" || this == "None":
		case i == 0 || !passes(this):
			return i, this
		case index < 0:
			index, code = i, this
		}
	}
	return index, code
}
