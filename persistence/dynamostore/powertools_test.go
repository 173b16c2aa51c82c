package dynamostore_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

type item = map[string]types.AttributeValue

func s(value string) types.AttributeValue { return &types.AttributeValueMemberS{Value: value} }
func n(value string) types.AttributeValue { return &types.AttributeValueMemberN{Value: value} }

func putItem(t *testing.T, db *dynamotest.DB, it item) {
	_, err := db.Client.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &db.Table, Item: it})
	require.NoError(t, err)
}

func getItem(t *testing.T, db *dynamotest.DB, id string) item {
	got, err := db.Client.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: &db.Table, Key: item{"id": s(id)}, ConsistentRead: new(true)})
	require.NoError(t, err)
	return got.Item
}

func get(t *testing.T, store persistence.Store) persistence.Record {
	record, err := store.Get(t.Context(), running().Key)
	require.NoError(t, err)
	require.NotNil(t, record)
	return *record
}

func TestReadsItemsThatPowertoolsWrote(t *testing.T) {
	var written struct {
		Result json.RawMessage
		Cases  []struct {
			Name                  string
			Format                persistence.Format
			InProgress, Completed json.RawMessage
		}
	}
	file, err := os.ReadFile("../../testdata/items/written-by-powertools.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(file, &written))
	require.NotEmpty(t, written.Cases)

	db, native := open(t)
	for _, test := range written.Cases {
		answer(db, ok(`{"Item":`+string(test.InProgress)+"}"), ok(`{"Item":`+string(test.Completed)+"}"))
		store := view(t, native, test.Format)
		before, after := get(t, store), get(t, store)

		assert.Equal(t, persistence.InProgress, before.Status, test.Name)
		assert.Equal(t, 1, before.Attempt)
		assert.InDelta(t, 3570, before.Expires.Sub(before.LeaseEnd).Seconds(), 1, "an hour's expiry, 30 s of lease")
		assert.Equal(t, persistence.Completed, after.Status, test.Name)
		assert.Zero(t, after.LeaseEnd)
		assert.JSONEq(t, string(written.Result), string(after.Data))
		assert.Equal(t, strings.HasSuffix(test.Name, "validation"), after.Fingerprint != "")
	}
}

func TestReplacesAPowertoolsItemOnlyAsItWasSeen(t *testing.T) {
	db, native := open(t)
	store := view(t, native, persistence.PowertoolsTypeScript)
	theirs := item{"id": s("charge#1"), "status": s("INPROGRESS"), "expiration": n("4102444800")}
	putItem(t, db, theirs)
	unleased := get(t, store)
	assert.Equal(t, unleased.Expires, unleased.LeaseEnd, "without a lease it is held until it expires")
	require.NoError(t, store.Put(t.Context(), running(), still(unleased)))

	theirs["in_progress_expiration"] = n("1000")
	putItem(t, db, theirs)
	leased := *refusedBy(t, store.Put(t.Context(), running(), still(unleased)))

	theirs["status"] = s("COMPLETED")
	putItem(t, db, theirs)
	done := *refusedBy(t, store.Put(t.Context(), running(), still(leased)))
	assert.Equal(t, "null", string(done.Data), "no data is the result null")
	assert.NoError(t, store.Put(t.Context(), running(), still(done)))
}

func TestPowertoolsCompletingOurItemIsNotOurWrite(t *testing.T) {
	db, native := open(t)
	store := view(t, native, persistence.PowertoolsPython)
	ours := running()
	ours.Encoding, ours.Data = "step", []byte("saved")
	require.NoError(t, store.Put(t.Context(), ours, absent()))

	updated := getItem(t, db, ours.Key)
	assert.NotContains(t, updated, "data")
	updated["status"], updated["data"] = s("COMPLETED"), s(`"theirs"`)
	putItem(t, db, updated)

	want := completed(`"theirs"`)
	want.Owner, want.Revision = "", ours.Revision
	assert.Equal(t, &want, refusedBy(t, store.Put(t.Context(), completed(`"ours"`), still(ours))))
}

func TestResultThatTypeScriptCannotHoldKeepsItOut(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth) }
	for result, replayable := range map[string]bool{
		nested(31): true, nested(32): false,
		strings.Repeat("9", 38): true, strings.Repeat("9", 39): false,
		"9.9e125": true, "10e125": false, "0.1e-129": true, "1e-131": false, "1e99999999999999999999": false,
		`{"a":null}`: true, `{"":1}`: false, `{"a":1,"a":2}`: false, `"\ud800"`: false, "not JSON": false,
		"[" + strings.Repeat("1,", 150_000) + "1]": false,
	} {
		db, native := open(t)
		store := view(t, native, persistence.PowertoolsTypeScript)
		require.NoError(t, store.Put(t.Context(), completed(result), absent()))
		stored, name := getItem(t, db, "charge#1"), result[:min(len(result), 70)]
		if replayable {
			assert.Equal(t, s("COMPLETED"), stored["status"], name)
			continue
		}
		assert.Equal(t, s("INPROGRESS"), stored["status"], name)
		assert.NotContains(t, stored, "in_progress_expiration")
		assert.NotContains(t, stored, "data")
		assert.Equal(t, completed(result), get(t, store))
	}
}

func TestTypeScriptSetsAndLargeNumbersReadExactly(t *testing.T) {
	db := dynamotest.New(t)
	answer(db, ok(`{"Item":{"status":{"S":"COMPLETED"},"expiration":{"N":"1"},"data":{"L":[
		{"N":"9007199254740993"},{"SS":["<a>"]},{"NS":["1.5"]},{"B":"AQ=="},{"L":[]},{"M":{}}]}}}`))
	got := get(t, view(t, dynamostore.New(db.Client, db.Table, nil), persistence.PowertoolsTypeScript))
	assert.Equal(t, `[9007199254740993,["<a>"],[1.5],"AQ==",[],{}]`, string(got.Data))
}
