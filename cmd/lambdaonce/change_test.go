package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

var changes = [][]string{{"release"}, {"complete", "--no-result"}, {"forget"}}

func noise(size int) string {
	data := make([]byte, size*3/4)
	_, _ = rand.Read(data) // It never fails.
	return `"` + base64.StdEncoding.EncodeToString(data) + `"`
}

func TestReleaseFreesAHeldKeyAndKeepsItsHistory(t *testing.T) {
	w := newWorld(t)
	w.config.HoldAbandoned, w.config.FingerprintPath = true, "amount"
	w.abandon(order)
	w.rewrite(func(r *persistence.Record) { r.Nonce = "nonce" })
	downstream := w.mustOnOrder("show", "--downstream", "charge").DownstreamKey

	assert.Contains(t, w.onOrder("release").stderr, "--ttl 24h")
	assert.Equal(t, exitUsage, w.onOrder("release", "--ttl", "-1h").code)
	assert.WithinDuration(t, time.Now().Add(time.Hour), w.mustOnOrder("release", "--ttl", "1h").Expires, time.Minute)

	_, err := w.invoke(`{"id": "order-1", "amount": 5}`, returning("1"))
	assert.ErrorIs(t, err, idempotency.ErrMismatch)
	attempt := w.nextAttempt()
	assert.Equal(t, 2, attempt.Number)
	assert.Equal(t, downstream, attempt.DownstreamKey("charge"))
}

func TestUnfinishedWorkIsListedAndOutlivesItsRelease(t *testing.T) {
	w := newWorld(t)
	_, err := w.invoke(order, failing(assert.AnError))
	require.Error(t, err)
	assert.Empty(t, decode[listed](t, w.run("list", "--json")).Records, "a plain failure left nothing to finish")

	w.rewrite(func(r *persistence.Record) { r.Encoding, r.Data = "state", []byte(`{"step":1}`) })
	assert.Len(t, decode[listed](t, w.run("list", "--json")).Records, 1)
	assert.Zero(t, w.mustOnOrder("release", "--ttl", "1h").Expires)
	assert.Zero(t, w.mustOnOrder("release").Expires)
	assert.Regexp(t, `(?s)Expires +never, while its work is unfinished.*Saved +{"step":1}`, w.onOrder("show").stdout)
}

// storedBytes is the size of all the binary data in the table, expired or not.
func (w *world) storedBytes() (size int) {
	for pages := dynamodb.NewScanPaginator(w.db.Client, &dynamodb.ScanInput{TableName: &w.db.Table}); pages.HasMorePages(); {
		page, err := pages.NextPage(w.t.Context())
		require.NoError(w.t, err)
		for _, item := range page.Items {
			for _, value := range item {
				if data, ok := value.(*types.AttributeValueMemberB); ok {
					size += len(data.Value)
				}
			}
		}
	}
	return size
}

func TestADiscardedResultLeavesNoParts(t *testing.T) {
	large := noise(3 * persistence.MaxData / 2)
	for name, discard := range map[string]func(*world){
		"forgotten": func(w *world) { w.mustOnOrder("forget", "--discard-outcome") },
		"replaced":  func(w *world) { w.mustOnOrder("complete", "--discard-outcome", "--no-result") },
		"forgotten after its expiry": func(w *world) {
			w.rewrite(func(r *persistence.Record) { r.Expires = time.Now().Add(-time.Minute).Truncate(time.Second) })
			w.mustOnOrder("forget")
		},
		"forgotten at the second try": func(w *world) {
			w.db.Intercept(func(operation string, body []byte, forward func() dynamotest.Reply) dynamotest.Reply {
				if operation == "PutItem" && strings.Contains(string(body), `#1"`) {
					return dynamotest.Failure(http.StatusBadRequest, "ExpiredTokenException")
				}
				return forward()
			})
			assert.Contains(t, w.onOrder("forget", "--discard-outcome").stderr, "is not erased")
			w.db.Intercept(nil)
			w.mustOnOrder("forget", "--discard-outcome")
		},
	} {
		w := newWorld(t)
		w.mustInvoke(order, returning(large))
		require.Greater(t, w.storedBytes(), persistence.MaxData)
		discard(w)
		assert.LessOrEqual(t, w.storedBytes(), len("null"), name)
	}
}

func TestCompletedOutcomesReplayForTheFunctionsTTL(t *testing.T) {
	large, repetitive := noise(2*persistence.MaxData), `"`+strings.Repeat("a", 5000)+`"`
	for _, c := range []struct{ file, want, encoding string }{
		{"\ufeff{\r\n \"id\": 9007199254740993, \"note\": \"<é>\"\r\n}\r\n", `{"id":9007199254740993,"note":"<é>"}`, ""},
		{repetitive, repetitive, "gzip"},
		{large, large, "parts"},
	} {
		w := newWorld(t)
		w.abandon(order)
		w.rewrite(func(r *persistence.Record) {
			r.LeaseEnd, r.Expires = r.LeaseEnd.Add(-time.Hour), r.Expires.Add(-time.Hour)
		})
		done := w.mustOnOrder("complete", "--result", tempFile(t, c.file))

		assert.WithinDuration(t, time.Now().Add(ttl), done.Expires, time.Minute)
		assert.True(t, strings.HasSuffix(done.Encoding, c.encoding), done.Encoding)
		assert.Equal(t, c.want, w.mustInvoke(order, returning(`"again"`)))
		assert.Equal(t, c.want, string(w.mustOnOrder("show").Result.JSON))
	}
}

func TestABadResultChangesNothing(t *testing.T) {
	w := newWorld(t)
	w.abandon(order)
	before := w.mustOnOrder("show")
	for _, content := range []string{"", "paid", `{"a": 1, "a": 2}`} {
		assert.Equal(t, exitUsage, w.onOrder("complete", "--result", tempFile(t, content)).code, content)
	}
	assert.Equal(t, before, w.mustOnOrder("show"))
}

func TestCompleteWithAFinalError(t *testing.T) {
	w := newWorld(t)
	w.abandon(order)
	w.mustOnOrder("complete", "--error", "declined", "--error-type", "DeclinedError")
	_, err := w.invoke(order, returning("1"))
	assert.Equal(t, messages.InvokeResponse_Error{Type: "DeclinedError", Message: "declined"}, err)
}

func TestACompletedRecordChangesOnlyWhenAsked(t *testing.T) {
	w := newWorld(t)
	w.mustInvoke(order, returning(`"paid"`))
	before := w.mustOnOrder("show")
	for _, args := range changes {
		assert.Equal(t, exitRefused, w.onOrder(args[0], append(args[1:], "--force")...).code, args)
	}
	assert.Equal(t, before, w.mustOnOrder("show"))

	assert.Equal(t, before.Expires, w.mustOnOrder("complete", "--no-result", "--discard-outcome").Expires)
	assert.Equal(t, "null", w.mustInvoke(order, returning("1")))

	assert.Equal(t, expired, w.mustOnOrder("forget", "--discard-outcome").State)
	assert.Equal(t, exitNotFound, w.onOrder("forget").code)
	assert.Equal(t, 1, w.nextAttempt().Number)
}

func TestALiveLeaseNeedsForceAndItsHolderIsFenced(t *testing.T) {
	for i, want := range []state{released, completed, expired} {
		w, args := newWorld(t), changes[i]
		var changed shown
		result, err := w.invoke(order, func(context.Context) (string, error) {
			refused := w.onOrder(args[0], args[1:]...)
			assert.Equal(t, exitRefused, refused.code)
			assert.Contains(t, refused.stderr, "--force")
			assert.Equal(t, running, w.mustOnOrder("show").State)
			changed = w.mustOnOrder(args[0], append(args[1:], "--force")...)
			return `"late"`, nil
		})

		if want == completed {
			assert.Equal(t, "null", result)
		} else {
			assert.ErrorIs(t, err, idempotency.ErrLeaseLost)
		}
		after := decode[shown](t, w.onOrder("show", "--json"))
		assert.Equal(t, want, after.State)
		assert.Equal(t, changed.Revision, after.Revision)
	}
}

func TestAChangeLosesToARetryThatCameFirst(t *testing.T) {
	for _, args := range changes {
		w := newWorld(t)
		w.abandon(order)
		before := w.mustOnOrder("show")

		// The command is given the record as it was before the retry.
		var stale dynamotest.Reply
		w.db.Intercept(func(_ string, _ []byte, forward func() dynamotest.Reply) dynamotest.Reply {
			stale = forward()
			return stale
		})
		w.mustOnOrder("show")
		w.db.Intercept(nil)
		w.nextAttempt()
		assert.Contains(t, w.onOrder(args[0], append(args[1:], "--if-revision", before.Revision)...).stderr, "no longer has that revision")
		w.db.Intercept(func(_ string, _ []byte, forward func() dynamotest.Reply) (reply dynamotest.Reply) {
			if reply, stale = stale, reply; reply.Status == 0 {
				return forward()
			}
			return reply
		})

		out := w.onOrder(args[0], append(args[1:], "--if-revision", before.Revision)...)
		assert.Equal(t, exitRefused, out.code)
		assert.Contains(t, out.stderr, "meanwhile, and it is now completed")
		assert.Equal(t, `"ran"`, w.mustInvoke(order, returning("1")))
	}
}

func TestALostReplyIsSuccessAndAnUnansweredWriteIsInDoubt(t *testing.T) {
	w := newWorld(t)
	w.abandon(order)
	losses := 1
	w.db.Intercept(func(operation string, _ []byte, forward func() dynamotest.Reply) dynamotest.Reply {
		reply := forward()
		if operation == "PutItem" && losses > 0 {
			losses--
			return dynamotest.Failure(http.StatusInternalServerError, "InternalServerError")
		}
		return reply
	})
	assert.Equal(t, released, w.mustOnOrder("release").State)

	losses = 100
	out := w.onOrder("forget", "--timeout", "6s")
	assert.Equal(t, exitFailed, out.code)
	assert.Contains(t, out.stderr, "may or may not be stored")
}

func TestReleasesAPowertoolsClaimThatHasNoLease(t *testing.T) {
	w := newWorld(t)
	w.config.Format = idempotency.PowertoolsPython
	otherHash := "charge#" + strings.Repeat("a", 64)
	key := decode[shown](t, w.onOrder("show", "--json", "--format", "powertools-python")).Key
	for _, id := range []string{key, otherHash} {
		_, err := w.db.Client.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &w.db.Table, Item: map[string]types.AttributeValue{
			"id": &types.AttributeValueMemberS{Value: id}, "status": &types.AttributeValueMemberS{Value: "INPROGRESS"},
			"expiration": &types.AttributeValueMemberN{Value: "4102444800"},
		}})
		require.NoError(t, err)
	}

	assert.Contains(t, w.run("release", otherHash, "--force").stderr, "format is unknown")
	assert.Equal(t, exitRefused, w.run("release", key).code)
	assert.Equal(t, int64(4102444800), decode[shown](t, w.run("release", key, "--force", "--json")).Expires.Unix())
	assert.True(t, w.nextAttempt().Uncertain)
}

func TestAForgottenLayoutFlagDoesNotDropTheFingerprint(t *testing.T) {
	w := newWorld(t)
	w.config.Store, w.config.FingerprintPath = dynamostore.New(w.db.Client, w.db.Table, &dynamostore.Options{FingerprintAttr: "f"}), "amount"
	w.abandon(order)

	assert.Contains(t, w.onOrder("release").stderr, "layout flags")
	_, err := w.invoke(`{"id": "order-1", "amount": 5}`, returning("1"))
	assert.ErrorIs(t, err, idempotency.ErrMismatch)
}

func TestChangedLayouts(t *testing.T) {
	for flags, options := range map[string]dynamostore.Options{
		"--sort-key-value v":         {SortKeyValue: "v"},
		"--static-partition-value p": {StaticPartitionValue: "p"},
		"--status-attr s --expiry-attr e --lease-attr l --fingerprint-attr f --data-attr d": {
			StatusAttr: "s", ExpiryAttr: "e", LeaseAttr: "l", FingerprintAttr: "f", DataAttr: "d",
		},
	} {
		w := newWorld(t)
		table := w.db.CreateTable("pk", "sk")
		options.KeyAttr, options.SortKeyAttr = "pk", "sk"
		w.config.Store, w.config.FingerprintPath = dynamostore.New(w.db.Client, table, &options), "amount"
		w.flags = append(w.flags, strings.Fields("--table "+table+" --key-attr pk --sort-key-attr sk "+flags)...)
		w.abandon(order)

		assert.True(t, w.mustOnOrder("show", "--fingerprint-path", "id").Mismatch, flags)
		assert.False(t, w.mustOnOrder("show", "--fingerprint-path", "amount").Mismatch, flags)
		assert.Len(t, decode[struct{ Records []json.RawMessage }](t, w.run("list", "--json")).Records, 1, flags)
		w.mustOnOrder("complete", "--result", tempFile(t, "7"))
		assert.Equal(t, "7", w.mustInvoke(order, returning("1")), flags)
	}
}
