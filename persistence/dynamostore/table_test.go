package dynamostore_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

func described(status, keyType, more string) dynamotest.Reply {
	return ok(fmt.Sprintf(`{"Table":{"TableStatus":%q,"KeySchema":[{"AttributeName":"id","KeyType":"HASH"}],
		"AttributeDefinitions":[{"AttributeName":"id","AttributeType":%q}]%s}}`, status, keyType, more))
}

func ttl(status, attr string) dynamotest.Reply {
	return ok(fmt.Sprintf(`{"TimeToLiveDescription":{"TimeToLiveStatus":%q,"AttributeName":%q}}`, status, attr))
}

func TestCreatedTableIsUsableAndPassesTheCheck(t *testing.T) {
	db := dynamotest.New(t)
	table, options := db.TableName(), &dynamostore.Options{KeyAttr: "pk", SortKeyAttr: "sk", ExpiryAttr: "ttl"}
	err := dynamostore.CreateTable(t.Context(), db.Client, table, options)
	require.NoError(t, dynamostore.New(db.Client, table, options).Put(t.Context(), running(), absent()))
	assert.ErrorContains(t, dynamostore.CreateTable(t.Context(), db.Client, table, nil), "its key is pk (S) and sk (S) where id (S) is expected")
	if err != nil {
		require.ErrorContains(t, err, "is ready, but its TTL could not be turned on")
		return // Some emulators have no TTL.
	}

	require.NoError(t, dynamostore.CreateTable(t.Context(), db.Client, table, options))
	findings, err := dynamostore.CheckTable(t.Context(), db.Client, table, options)
	require.NoError(t, err)
	assert.Empty(t, findings)
}

func TestCreateTableWaitsAndThenTurnsOnTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &script{replies: []dynamotest.Reply{
			ok("{}"), failure("ResourceNotFoundException"), described("CREATING", "S", ""), described("ACTIVE", "S", ""), ttl("DISABLED", ""), ok("{}"),
		}}
		require.NoError(t, dynamostore.CreateTable(t.Context(), server.client(), "payments", nil))
		require.Len(t, server.bodies, 6)
		assert.Contains(t, server.bodies[0], "PAY_PER_REQUEST")
		assert.JSONEq(t, `{"TableName":"payments","TimeToLiveSpecification":{"AttributeName":"expiration","Enabled":true}}`, server.bodies[5])
	})
}

func TestCreateTableLeavesAnExistingTTLAlone(t *testing.T) {
	for attr, sound := range map[string]bool{"expiration": true, "other": false} {
		server := &script{replies: []dynamotest.Reply{failure("ResourceInUseException"), described("ACTIVE", "S", ""), ttl("ENABLED", attr)}}
		err := dynamostore.CreateTable(t.Context(), server.client(), "payments", nil)
		assert.Equal(t, sound, err == nil, err)
		assert.Len(t, server.bodies, 3)
	}
}

func TestAStronglyConsistentGlobalTableIsNotAskedForATTL(t *testing.T) {
	global := described("ACTIVE", "S", `,"Replicas":[{"RegionName":"eu-west-1"}],"MultiRegionConsistency":"STRONG"`)
	server := &script{replies: []dynamotest.Reply{failure("ResourceInUseException"), global, global, ttl("DISABLED", "")}}
	require.NoError(t, dynamostore.CreateTable(t.Context(), server.client(), "payments", nil))
	findings, err := dynamostore.CheckTable(t.Context(), server.client(), "payments", nil)
	require.NoError(t, err)
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Message, "neither transactions nor TTL")
}

func TestAddIndexGivesItTheTablesCapacityAndIsSafeToRepeat(t *testing.T) {
	for units, provisioned := range map[int]bool{0: false, 25: true} {
		capacity := fmt.Sprintf(`,"ProvisionedThroughput":{"ReadCapacityUnits":%d,"WriteCapacityUnits":%[1]d}`, units)
		server := &script{replies: []dynamotest.Reply{described("ACTIVE", "S", capacity), ok("{}"), withIndex("N", "KEYS_ONLY")}}
		for range 2 {
			require.NoError(t, dynamostore.AddIndex(t.Context(), server.client(), "payments"))
		}
		require.Len(t, server.bodies, 3)
		assert.Contains(t, server.bodies[1], `"IndexName":"unfinished"`)
		assert.Equal(t, provisioned, strings.Contains(server.bodies[1], "WriteCapacityUnits"))
	}
}

func withIndex(sinceType, projection string) dynamotest.Reply {
	return ok(fmt.Sprintf(`{"Table":{"KeySchema":[{"AttributeName":"id"}],"AttributeDefinitions":[{"AttributeName":"unfinished_since","AttributeType":%q}],
		"GlobalSecondaryIndexes":[{"IndexName":"unfinished","Projection":{"ProjectionType":%q},
		"KeySchema":[{"AttributeName":"unfinished_shard"},{"AttributeName":"unfinished_since"}]}]}}`, sinceType, projection))
}

func TestCheckTableFindsEachProblem(t *testing.T) {
	const replica = `,"Replicas":[{"RegionName":"eu-west-1"}]`
	sound, expiring := described("ACTIVE", "S", ""), ttl("ENABLING", "expiration")
	for want, replies := range map[string][]dynamotest.Reply{
		"[]":                              {sound, expiring},
		"[{keys true its key is id (N)":   {described("ACTIVE", "N", ""), expiring},
		"[{index true the key of":         {withIndex("S", "KEYS_ONLY"), expiring},
		"[{index false its index":         {withIndex("N", "ALL"), expiring},
		"[{ttl false TTL is off":          {sound, ttl("DISABLING", "expiration")},
		`[{ttl false TTL is on "ttl"`:     {sound, ttl("ENABLED", "ttl")},
		"[{ttl false the TTL setting":     {sound, failure("AccessDeniedException")},
		"[{replicas true the table is":    {described("ACTIVE", "S", replica), expiring},
		"[{replicas false a strongly con": {described("ACTIVE", "S", replica+`,"MultiRegionConsistency":"STRONG"`), expiring},
	} {
		findings, err := dynamostore.CheckTable(t.Context(), (&script{replies: replies}).client(), "payments", nil)
		require.NoError(t, err)
		assert.Contains(t, fmt.Sprint(findings), want)
	}
}
