package dynamostore_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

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

func TestARepeatedCommitFindsItsOwnRecord(t *testing.T) {
	db, store := open(t)
	db.NeedTransactions()
	require.NoError(t, store.Put(t.Context(), running(), absent()))
	// A server may refuse a known token even on an equal request, whose maps the
	// SDK writes in any order.
	known := map[string]bool{}
	db.Intercept(func(_ string, body []byte, forward func() dynamotest.Reply) dynamotest.Reply {
		var request struct{ ClientRequestToken string }
		if assert.NoError(t, json.Unmarshal(body, &request)) && request.ClientRequestToken != "" && known[request.ClientRequestToken] {
			return failure("IdempotentParameterMismatchException")
		}
		known[request.ClientRequestToken] = true
		return forward()
	})
	commit := func() error {
		return store.Commit(t.Context(), completed("1"), still(running()), entries(db.Table, "new"))
	}
	require.NoError(t, commit())
	assert.Equal(t, new(completed("1")), refusedBy(t, commit()))
}

func TestCommitActsOnTheDecidingReason(t *testing.T) {
	rejected, unavailable := persistence.ErrRejected, persistence.ErrUnavailable
	for _, test := range []struct {
		reply dynamotest.Reply
		want  string
		kind  error
	}{
		{cancelled("ConditionalCheckFailed", "ConditionalCheckFailed", "None"), "not the expected one", nil},
		{cancelled("TransactionConflict", "ConditionalCheckFailed", "None"), "TransactWriteItems on table payments", unavailable},
		{cancelled("ThrottlingError", "None", "None"), "is throttled", unavailable},
		{cancelled("ValidationError", "None", "None"), "TransactWriteItems on table payments", rejected},
		{cancelled("", "TransactionConflict", "ValidationError"), "write 1 (Put on ledger) failed with ValidationError", nil},
		{cancelled("None", "TransactionConflict", "None"), "write 0 (Put on ledger) failed with TransactionConflict", unavailable},
		{cancelled("None", "None", "ThrottlingError"), "write 1 (Put on ledger) failed with ThrottlingError", unavailable},
		{cancelled("None"), "TransactWriteItems on table payments", unavailable},
		{failure("TransactionInProgressException"), "TransactionInProgress", nil},
		{failure("ResourceNotFoundException"), "or a table of the attached writes does not exist", rejected},
	} {
		_, store := scripted(test.reply, ok("{}"))
		err := store.Commit(t.Context(), completed("1"), still(running()), entries("ledger", "a", "b"))
		assert.ErrorContains(t, err, test.want)
		assert.Equal(t, test.kind, kindOf(err), err)
	}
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
