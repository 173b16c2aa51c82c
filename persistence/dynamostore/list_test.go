package dynamostore_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

func TestListsRecordsInProgressPageByPage(t *testing.T) {
	db := dynamotest.New(t)
	shared := db.CreateTable("id", "sk")
	for _, test := range []struct {
		table   string
		options *dynamostore.Options
	}{
		{db.Table, nil},
		{shared, &dynamostore.Options{SortKeyAttr: "sk"}},
		{shared, &dynamostore.Options{SortKeyAttr: "sk", StaticPartitionValue: "idempotency#fn"}},
	} {
		store := view(t, dynamostore.New(db.Client, test.table, test.options), persistence.PowertoolsPython)
		expired := running()
		expired.Expires = time.Unix(1, 0)
		var want, got []persistence.Record
		for i, record := range []persistence.Record{running(), completed("1"), running(), completed("not JSON"), expired, running()} {
			record.Key = "charge#" + strconv.Itoa(i)
			require.NoError(t, store.Put(t.Context(), record, absent()))
			if record.Status == persistence.InProgress && !record.Expired(time.Now()) {
				want = append(want, record)
			}
		}

		pages := 0
		for cursor := ""; pages == 0 || cursor != ""; pages++ {
			page, err := dynamostore.ListInProgress(t.Context(), db.Client, test.table, test.options, cursor, 2)
			require.NoError(t, err)
			assert.Empty(t, page.Unreadable)
			got, cursor = append(got, page.Records...), page.Next
		}
		assert.ElementsMatch(t, want, got)
		assert.Greater(t, pages, 1)
	}
}

func TestListingGoesOnPastADamagedItem(t *testing.T) {
	db, store := open(t)
	require.NoError(t, store.Put(t.Context(), running(), absent()))
	putItem(t, db, item{"id": s("damaged"), "status": s("INPROGRESS")})

	page, err := dynamostore.ListInProgress(t.Context(), db.Client, db.Table, nil, "", 0)
	require.NoError(t, err)
	assert.Equal(t, []persistence.Record{running()}, page.Records)
	require.Len(t, page.Unreadable, 1)
	assert.ErrorContains(t, page.Unreadable[0], `item "damaged"`)

	_, err = dynamostore.ListInProgress(t.Context(), db.Client, db.Table, nil, "nonsense", 0)
	assert.ErrorContains(t, err, "cursor")
}
