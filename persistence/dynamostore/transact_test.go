package dynamostore_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/persistence"
)

func insert(table string, it item) types.TransactWriteItem {
	return types.TransactWriteItem{Put: &types.Put{TableName: &table, Item: it, ConditionExpression: new("attribute_not_exists(id)")}}
}

func remove(table string, key item) types.TransactWriteItem {
	return types.TransactWriteItem{Delete: &types.Delete{TableName: &table, Key: key}}
}

func entries(table string, ids ...string) (writes []persistence.Write) {
	for _, id := range ids {
		writes = append(writes, insert(table, item{"id": s(id)}))
	}
	return writes
}

func cancelled(codes ...string) dynamotest.Reply {
	return dynamotest.Reply{Status: 400, Body: `{"__type":"TransactionCanceledException","CancellationReasons":[{"Code":"` + strings.Join(codes, `"},{"Code":"`) + `"}]}`}
}

func TestCommitAppliesAllOrNothing(t *testing.T) {
	db, store := open(t)
	db.NeedTransactions()
	require.NoError(t, store.Put(t.Context(), running(), absent()))
	putItem(t, db, item{"id": s("taken")})

	var failed *persistence.WriteError
	require.ErrorAs(t, store.Commit(t.Context(), completed("1"), still(running()), entries(db.Table, "new", "taken")), &failed)
	assert.EqualError(t, failed, "attached write 1 (Put on "+db.Table+") failed with ConditionalCheckFailed, so none was committed")
	assert.Equal(t, running(), get(t, store))
	assert.Empty(t, getItem(t, db, "new"))

	require.NoError(t, store.Commit(t.Context(), completed("1"), still(running()), entries(db.Table, "new")))
	assert.Equal(t, completed("1"), get(t, store))
	assert.NotEmpty(t, getItem(t, db, "new"))

	late := completed("2")
	late.Revision = "r3"
	assert.Equal(t, new(completed("1")), refusedBy(t, store.Commit(t.Context(), late, still(running()), entries(db.Table, "late", "taken"))))
	assert.Empty(t, getItem(t, db, "late"))
}

func TestCommitAfterALostReplyFindsItsOwnRecord(t *testing.T) {
	db, store := open(t)
	db.NeedTransactions()
	require.NoError(t, store.Put(t.Context(), running(), absent()))
	db.Intercept(func() dynamotest.Interceptor {
		tries := 0
		return func(_ string, _ []byte, forward func() dynamotest.Reply) dynamotest.Reply {
			reply := forward()
			if tries++; tries == 1 {
				return serverError()
			}
			return reply
		}
	}())
	// A server that honours the token answers success; the others refuse.
	if err := store.Commit(t.Context(), completed("1"), still(running()), entries(db.Table, "new")); err != nil {
		assert.Equal(t, new(completed("1")), refusedBy(t, err))
	}
	assert.NotEmpty(t, getItem(t, db, "new"))
}

func TestCommitActsOnTheDecidingReason(t *testing.T) {
	for want, replies := range map[string][]dynamotest.Reply{
		"": {
			cancelled("TransactionConflict", "ConditionalCheckFailed", "None"), cancelled("", "", "TransactionConflict"),
			cancelled("None", "ThrottlingError", "None"), failure("TransactionInProgressException"), ok("{}"),
		},
		"not the expected one":                                       {cancelled("ConditionalCheckFailed", "ConditionalCheckFailed", "None"), ok("{}")},
		"write 1 (Put on ledger) failed with ValidationError":        {cancelled("", "TransactionConflict", "ValidationError"), ok("{}")},
		"write 0 (Put on ledger) failed with TransactionConflict":    {cancelled("None", "TransactionConflict", "None")},
		"or a table of the attached writes does not exist":           {failure("ResourceNotFoundException")},
		"TransactWriteItems on table payments or a table of the att": {cancelled("None")},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, store := scripted(replies...)
			err := store.Commit(t.Context(), completed("1"), still(running()), entries("ledger", "a", "b"))
			if want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, want)
			}
		})
	}
}

func TestTokenChangesOnlyWithTheRequest(t *testing.T) {
	server, store := scripted(serverError(), ok("{}"))
	renewed, other := running(), completed("1")
	renewed.Revision, other.Revision = "renewed", "other"
	for _, err := range []error{
		store.Commit(t.Context(), completed("1"), still(running()), entries("ledger", "a")),
		store.Commit(t.Context(), completed("1"), still(running()), entries("ledger", "a")),
		store.Commit(t.Context(), completed("1"), still(renewed), entries("ledger", "a")),
		store.Commit(t.Context(), other, still(running()), entries("ledger", "a")),
	} {
		require.NoError(t, err)
	}
	var tokens []string
	for _, body := range server.bodies {
		var request struct{ ClientRequestToken string }
		require.NoError(t, json.Unmarshal([]byte(body), &request))
		assert.Len(t, request.ClientRequestToken, 36)
		tokens = append(tokens, request.ClientRequestToken)
	}
	assert.Equal(t, []string{tokens[0], tokens[0]}, tokens[1:3])
	assert.NotContains(t, tokens[3:], tokens[0])
}

func TestCheckWritesNamesTheBadWrite(t *testing.T) {
	many := func(count, size int) (writes []persistence.Write) {
		for i := range count {
			writes = append(writes, insert("ledger", item{"id": s(strconv.Itoa(i)), "body": s(strings.Repeat("x", size))}))
		}
		return writes
	}
	one := item{"id": n("1")}
	swapBody := func(size int) types.TransactWriteItem {
		return types.TransactWriteItem{Update: &types.Update{
			TableName: new("ledger"), Key: one, UpdateExpression: new("SET body = :new"), ConditionExpression: new("body = :old"),
			ExpressionAttributeValues: item{":old": s(strings.Repeat("x", size)), ":new": s(strings.Repeat("y", size))},
		}}
	}
	server, store := scripted()
	for want, writes := range map[string][]persistence.Write{
		"has 410624 bytes":          {swapBody(401 << 10)},
		"write 0 is a string":       {"SET x"},
		"write 1 sets 0 of":         {remove("ledger", one), types.TransactWriteItem{}},
		"sets 2 of":                 {types.TransactWriteItem{Put: &types.Put{}, Delete: &types.Delete{}}},
		"has no TableName":          {remove("", one)},
		"has no Item or Key":        {remove("ledger", nil)},
		"has no UpdateExpression":   {types.TransactWriteItem{Update: &types.Update{TableName: new("ledger"), Key: one}}},
		"room for 99":               many(100, 1),
		"an item may have 409600":   many(1, 400<<10),
		"room for 3784704":          many(10, 390<<10),
		"the idempotency record":    entries("payments", "charge#1"),
		"writes 0 and 2":            entries("payments", "a", "b", "a"),
		"writes 0 and 1 (Delete":    {insert("ledger", item{"id": n("1.0"), "more": s("x")}), remove("ledger", one)},
		"lacks the table's key, id": {insert("payments", item{"pk": s("a")})},
	} {
		assert.ErrorContains(t, store.CheckWrites("charge#1", writes), want)
		assert.ErrorIs(t, store.Commit(t.Context(), completed("1"), absent(), writes), persistence.ErrRejected)
	}
	assert.Empty(t, server.bodies)

	for _, writes := range [][]persistence.Write{
		nil, many(99, 1), many(9, 399<<10), entries("ledger", "charge#1"), {swapBody(399 << 10)},
		{remove("ledger", one), remove("audit", one), remove("ledger", item{"id": n("1.0000000000000000000000000000000000001")})},
	} {
		assert.NoError(t, store.CheckWrites("charge#1", writes))
	}
}
