package dynamostore_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

var update = flag.Bool("update", false, "rewrite the golden requests; released items must still be read")

func ok(body string) dynamotest.Reply { return dynamotest.Reply{Status: 200, Body: body} }

// Each golden request is what is sent, and its item reads back as the record.
func TestRequestsAndItemsArePinned(t *testing.T) {
	full := running()
	full.Fingerprint, full.Nonce, full.Encoding, full.Released, full.Attempt, full.Data = "print", "nonce", "step", true, 2, []byte("saved")
	held := running()
	held.Expires = time.Time{}
	result, encoded := completed(`{"id":"é","n":[1.5,null,true]}`), completed("packed")
	encoded.Encoding = "packing"

	db := dynamotest.New(t)
	for name, test := range map[string]struct {
		format  persistence.Format
		options dynamostore.Options
		record  persistence.Record
		when    persistence.Condition
	}{
		"claim":            {record: running(), when: absent()},
		"release":          {record: full, when: still(held)},
		"complete":         {record: result, when: still(running())},
		"sort-key":         {options: dynamostore.Options{SortKeyAttr: "sk"}, record: held, when: absent()},
		"static-partition": {options: dynamostore.Options{SortKeyAttr: "sk", StaticPartitionValue: "idempotency#fn"}, record: running(), when: absent()},
		"python":           {format: persistence.PowertoolsPython, record: result, when: still(running())},
		"typescript":       {format: persistence.PowertoolsTypeScript, record: result, when: still(running())},
		"not-replayable":   {format: persistence.PowertoolsTypeScript, record: encoded, when: still(result)},
	} {
		t.Run(name, func(t *testing.T) {
			store := view(t, dynamostore.New(db.Client, "table", &test.options), test.format)
			sent := make(chan []byte, 1)
			db.Intercept(func(_ string, body []byte, _ func() dynamotest.Reply) dynamotest.Reply {
				sent <- body
				return ok("{}")
			})
			require.NoError(t, store.Put(t.Context(), test.record, test.when))
			golden := pinned(t, name, <-sent)

			answer(db, ok(golden)) // A GetItem's answer has an Item too.
			got, err := store.Get(t.Context(), test.record.Key)
			require.NoError(t, err)
			assert.Equal(t, &test.record, got)
		})
	}
}

func pinned(t *testing.T, name string, request []byte) string {
	path := "../../testdata/items/dynamodb-" + name + ".json"
	if *update {
		var members map[string]any
		require.NoError(t, json.Unmarshal(request, &members))
		var sorted bytes.Buffer
		enc := json.NewEncoder(&sorted)
		enc.SetEscapeHTML(false)
		enc.SetIndent("", "  ")
		require.NoError(t, enc.Encode(members))
		require.NoError(t, os.WriteFile(path, sorted.Bytes(), 0o644))
	}
	golden, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.JSONEq(t, string(golden), string(request))
	return string(golden)
}

func TestDamagedItemIsAnErrorThatNamesTheAttribute(t *testing.T) {
	const ours, done = `"version":{"N":"1"},`, `"status":{"S":"COMPLETED"},`
	db, store := open(t)
	for attributes, want := range map[string]string{
		`"version":{"N":"3"}`:                                        "format version 3",
		`"version":{"S":"secret"}`:                                   `"version" is not a number`,
		ours + `"status":{"S":"secret"}`:                             `"status" is neither`,
		ours + `"state":{"S":"COMPLETED"}`:                           `"status" is neither`,
		ours + `"status":{"S":"INPROGRESS"}`:                         `"in_progress_expiration" is missing`,
		ours + done + `"expiration":{"S":"secret"}`:                  `"expiration" is not a number`,
		ours + done + `"expiration":{"N":"9223372036854775807"}`:     `"expiration" is not a whole number`,
		ours + done + `"attempt":{"N":"-1"}`:                         `"attempt" is not a whole number`,
		ours + done + `"validation":{"NULL":true}`:                   `"validation" is not a string`,
		done + `"data":{"S":"secret"}`:                               `"expiration" is missing`,
		done + `"expiration":{"N":"4102444800"},"data":{"S":"\"\""}`: "set the format",
	} {
		item := fmt.Sprintf(`"Item":{"id":{"S":"charge#1"},%s}`, attributes)
		answer(db, ok("{"+item+"}"), dynamotest.Reply{Status: 400, Body: `{"__type":"ConditionalCheckFailedException",` + item + "}"})
		_, fromGet := store.Get(t.Context(), "charge#1")
		for _, err := range []error{fromGet, store.Put(t.Context(), running(), absent())} {
			require.ErrorContains(t, err, want)
			assert.ErrorIs(t, err, persistence.ErrRejected)
			assert.NotContains(t, err.Error(), "secret")
		}
	}
}

func TestAnAttributeUnderAnotherNameIsNotTakenForAbsent(t *testing.T) {
	const (
		done    = `"status":{"S":"COMPLETED"},"expiration":{"N":"4102444800"},`
		running = `"version":{"N":"1"},"status":{"S":"INPROGRESS"},"in_progress_expiration":{"N":"1"},`
	)
	db, store := open(t)
	for attributes, want := range map[string]string{
		done + `"result":{"S":"7"}`:                   `"data" is missing, and "result" is unknown`,
		done + `"data":{"S":"7"},"check":{"S":"abc"}`: `"validation" is missing, and "check" is unknown`,
		running + `"ttl":{"N":"4102444800"}`:          `"expiration" is missing, and "ttl" is unknown`,

		running + `"aws:rep:updateregion":{"S":"eu-west-1"}`:                   "",
		done + `"data":{"S":"7"},"validation":{"S":"abc"},"note":{"S":"paid"}`: "",
	} {
		answer(db, ok(`{"Item":{"id":{"S":"charge#1"},`+attributes+"}}"))
		_, err := view(t, store, persistence.PowertoolsPython).Get(t.Context(), "charge#1")
		if want == "" {
			assert.NoError(t, err, attributes)
		} else {
			assert.ErrorContains(t, err, want)
		}
	}
}
