// Package dynamostore keeps idempotency records in a DynamoDB table, laid out
// like the one that AWS Powertools uses.
//
//	store, err := dynamostore.Open(ctx, "idempotency", nil)
//	store = dynamostore.New(client, "idempotency", nil) // or on your own client
//
// A handler's role needs dynamodb:PutItem and dynamodb:GetItem on the table.
package dynamostore

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/internal/format"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// Client is the part of [*dynamodb.Client] that a Store uses. To list, it also
// needs Query and Scan.
type Client interface {
	GetItem(context.Context, *dynamodb.GetItemInput, ...func(*dynamodb.Options)) (*dynamodb.GetItemOutput, error)
	PutItem(context.Context, *dynamodb.PutItemInput, ...func(*dynamodb.Options)) (*dynamodb.PutItemOutput, error)
	TransactWriteItems(context.Context, *dynamodb.TransactWriteItemsInput, ...func(*dynamodb.Options)) (*dynamodb.TransactWriteItemsOutput, error)
}

// Store is a [persistence.Store] on one table. It is also a
// [persistence.Transactor], a [persistence.Lister] and a [persistence.Formatter].
//
// It sends each request once, with the SDK's retries turned off. A wrapped
// function does the repeating.
type Store struct {
	client  Client
	pool    *pool
	table   string
	layout  layout
	invalid error
}

// New returns a store on the table, given by name or ARN. Nil options are the
// defaults. It makes no request; a bad argument is reported by
// [Store.Validate], and so when a function is wrapped.
func New(client Client, table string, options *Options) *Store {
	s := &Store{client: client, pool: new(pool), table: table, layout: newLayout(options)}
	err := s.layout.validate()
	switch value := reflect.ValueOf(client); {
	case client == nil, value.Kind() == reflect.Pointer && value.IsNil():
		err = errors.New("the client is nil")
	case s.table == "":
		err = errors.New("the table name is empty: is the variable that holds it set?")
	case !tableName.MatchString(s.table):
		err = fmt.Errorf("the table name %q is neither an ARN nor made of letters, digits, '_', '-' and '.'", s.table)
	}
	if err != nil {
		s.invalid = rejected(fmt.Errorf("dynamostore: %w", err))
	}
	return s
}

// Validate implements [persistence.Validator].
func (s *Store) Validate() error { return s.invalid }

// CloseIdleConnections implements [persistence.Pooled].
func (s *Store) CloseIdleConnections() { s.pool.closeIdle() }

// WithFormat implements [persistence.Formatter].
func (s *Store) WithFormat(wanted persistence.Format) (persistence.Store, error) {
	if !format.Known(wanted) {
		return nil, fmt.Errorf("dynamostore: unknown format %q", wanted)
	} else if wanted == s.layout.format {
		return s, nil
	}
	view := *s
	view.layout.format, view.layout.rules = wanted, format.Of(wanted)
	return &view, nil
}

// Get implements [persistence.Store] with one consistent read.
func (s *Store) Get(ctx context.Context, key string) (*persistence.Record, error) {
	if s.invalid != nil {
		return nil, s.invalid
	}
	found, err := s.getItem(ctx, key, s.pool.configure)
	if len(found) == 0 {
		return nil, err
	}
	return s.decode(key, found)
}

func (s *Store) getItem(ctx context.Context, key string, options ...func(*dynamodb.Options)) (item, error) {
	got, err := s.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: &s.table, Key: s.layout.key(key), ConsistentRead: new(true)}, options...)
	if err != nil {
		return nil, s.explain("GetItem", err)
	}
	return got.Item, nil
}

// Put implements [persistence.Store] with one PutItem, whose refusal carries
// the stored item.
func (s *Store) Put(ctx context.Context, record persistence.Record, when persistence.Condition) error {
	if s.invalid != nil {
		return s.invalid
	}
	put := s.conditionalPut(record, when)
	_, err := s.client.PutItem(ctx, &dynamodb.PutItemInput{
		TableName:                           put.TableName,
		Item:                                put.Item,
		ConditionExpression:                 put.ConditionExpression,
		ExpressionAttributeNames:            put.ExpressionAttributeNames,
		ExpressionAttributeValues:           put.ExpressionAttributeValues,
		ReturnValuesOnConditionCheckFailure: put.ReturnValuesOnConditionCheckFailure,
	}, s.pool.configure)
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*types.ConditionalCheckFailedException](err); ok {
		return s.refusal(ctx, record.Key, failed.Item)
	}
	return s.explain("PutItem", err)
}

// refusal reports a failed condition. Some emulators leave the item out of
// their answer, which looks the same as there being none.
func (s *Store) refusal(ctx context.Context, key string, found item) error {
	var stored *persistence.Record
	var err error
	if len(found) > 0 {
		stored, err = s.decode(key, found)
	} else {
		stored, err = s.Get(ctx, key)
	}
	if err != nil {
		return err
	}
	return &persistence.RefusedError{Stored: stored}
}

func (s *Store) decode(key string, found item) (*persistence.Record, error) {
	record, err := s.layout.decode(key, found)
	if err != nil {
		return nil, rejected(fmt.Errorf("dynamostore: cannot read item %q in table %s: %w", key, s.table, err))
	}
	return record, nil
}
