package dynamostore_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
	"github.com/lambdaonce/lambdaonce/persistence/storetest"
)

var (
	_ persistence.Transactor = (*dynamostore.Store)(nil)
	_ persistence.Formatter  = (*dynamostore.Store)(nil)
	_ persistence.Pooled     = (*dynamostore.Store)(nil)
	_ persistence.Validator  = (*dynamostore.Store)(nil)
)

func open(t *testing.T) (*dynamotest.DB, *dynamostore.Store) {
	db := dynamotest.New(t)
	return db, dynamostore.New(db.Client, db.Table, nil)
}

func view(t *testing.T, store *dynamostore.Store, format persistence.Format) persistence.Store {
	formatted, err := store.WithFormat(format)
	require.NoError(t, err)
	return formatted
}

func running() persistence.Record {
	return persistence.Record{
		Key: "charge#1", Status: persistence.InProgress, Expires: time.Unix(4102444800, 0), LeaseEnd: time.UnixMilli(4102358400123),
		Attempt: 1, Owner: "owner", Revision: "r1",
	}
}

func completed(result string) persistence.Record {
	record := running()
	record.Status, record.LeaseEnd, record.Revision, record.Data = persistence.Completed, time.Time{}, "r2", []byte(result)
	return record
}

func absent() persistence.Condition { return persistence.Condition{Now: time.Unix(1700000000, 0)} }

func still(seen persistence.Record) persistence.Condition { return persistence.Condition{Seen: &seen} }

func refusedBy(t *testing.T, err error) *persistence.Record {
	t.Helper()
	var refused *persistence.RefusedError
	require.ErrorAs(t, err, &refused)
	return refused.Stored
}

// answer gives the replies in turn, and then lets the server answer.
func answer(db *dynamotest.DB, replies ...dynamotest.Reply) {
	db.Intercept(func(_ string, _ []byte, forward func() dynamotest.Reply) dynamotest.Reply {
		if len(replies) == 0 {
			return forward()
		}
		next := replies[0]
		replies = replies[1:]
		return next
	})
}

func failure(code string) dynamotest.Reply { return dynamotest.Failure(http.StatusBadRequest, code) }

func serverError() dynamotest.Reply {
	return dynamotest.Failure(http.StatusInternalServerError, "InternalServerError")
}

func TestContract(t *testing.T) {
	for _, format := range []persistence.Format{persistence.Native, persistence.PowertoolsPython, persistence.PowertoolsTypeScript} {
		t.Run("format "+string(format), func(t *testing.T) {
			db, store := open(t)
			db.ReturnRefusedItems()
			storetest.Run(t, view(t, store, format))
		})
	}
	for name, options := range map[string]*dynamostore.Options{
		"sort key": {KeyAttr: "pk", SortKeyAttr: "sk"},
		"static partition and other names": {
			KeyAttr: "pk", SortKeyAttr: "sk", StaticPartitionValue: "idempotency#fn",
			StatusAttr: "state", ExpiryAttr: "ttl", LeaseAttr: "lease end", FingerprintAttr: "hash", DataAttr: "result",
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := dynamotest.New(t)
			storetest.Run(t, dynamostore.New(db.Client, db.CreateTable("pk", "sk"), options))
		})
	}
}

func TestRefusalIsReadOnlyWhenTheServerLeavesTheItemOut(t *testing.T) {
	db, store := open(t)
	db.ReturnRefusedItems()
	require.NoError(t, store.Put(t.Context(), running(), absent()))
	assert.Equal(t, new(running()), refusedBy(t, store.Put(t.Context(), running(), absent())))
	assert.Equal(t, map[string]int{"PutItem": 2}, db.TakeRequests())

	answer(db, failure("ConditionalCheckFailedException"))
	assert.Equal(t, new(running()), refusedBy(t, store.Put(t.Context(), running(), absent())))
	assert.Equal(t, map[string]int{"PutItem": 1, "GetItem": 1}, db.TakeRequests())
}

func TestReadsAreConsistent(t *testing.T) {
	server, store := scripted(ok("{}"), failure("ConditionalCheckFailedException"), ok("{}"))
	_, err := store.Get(t.Context(), "charge#1")
	require.NoError(t, err)
	assert.Nil(t, refusedBy(t, store.Put(t.Context(), running(), absent())))
	assert.Contains(t, server.bodies[0], `"ConsistentRead":true`)
	assert.Contains(t, server.bodies[2], `"ConsistentRead":true`)
}

func TestBadArgumentsAreNamed(t *testing.T) {
	client := &dynamodb.Client{}
	for want, store := range map[string]*dynamostore.Store{
		"client is nil":                 dynamostore.New(nil, "table", nil),
		"the client is nil":             dynamostore.New((*dynamodb.Client)(nil), "table", nil),
		"table name is empty":           dynamostore.New(client, "", nil),
		`"table\n"`:                     dynamostore.New(client, "table\n", nil),
		"SortKeyValue needs":            dynamostore.New(client, "table", &dynamostore.Options{SortKeyValue: "x"}),
		"StaticPartitionValue needs":    dynamostore.New(client, "table", &dynamostore.Options{StaticPartitionValue: "x"}),
		"exclude each other":            dynamostore.New(client, "table", &dynamostore.Options{SortKeyAttr: "sk", SortKeyValue: "x", StaticPartitionValue: "x"}),
		"which Options.KeyAttr uses":    dynamostore.New(client, "table", &dynamostore.Options{SortKeyAttr: "id"}),
		"which the library itself uses": dynamostore.New(client, "table", &dynamostore.Options{DataAttr: "owner"}),
		"LeaseAttr is longer":           dynamostore.New(client, "table", &dynamostore.Options{LeaseAttr: strings.Repeat("x", 256)}),
	} {
		assert.ErrorContains(t, store.Validate(), want)
		assert.ErrorIs(t, store.Put(t.Context(), running(), absent()), persistence.ErrRejected)
	}
	store := dynamostore.New(client, "arn:aws:dynamodb:eu-west-1:123456789012:table/my.table-1", nil)
	assert.NoError(t, store.Validate())
	_, err := store.WithFormat("java")
	assert.ErrorContains(t, err, `unknown format "java"`)
}
