package dynamostore_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

// script is an HTTP client that needs no socket, and so works in virtual time.
// It repeats its last reply. The zero reply is a failure to connect.
type script struct {
	replies []dynamotest.Reply
	bodies  []string
}

func (s *script) Do(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	reply := s.replies[min(len(s.bodies), len(s.replies)-1)]
	s.bodies = append(s.bodies, string(body))
	if reply.Status == 0 {
		return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	}
	return &http.Response{StatusCode: reply.Status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(reply.Body))}, err
}

func (s *script) client() *dynamodb.Client {
	return dynamodb.New(dynamodb.Options{Region: "us-east-1", BaseEndpoint: new("http://127.0.0.1"), HTTPClient: s})
}

func scripted(replies ...dynamotest.Reply) (*script, *dynamostore.Store) {
	server := &script{replies: replies}
	return server, dynamostore.New(server.client(), "payments", nil)
}

func TestPassingFaultsAreRetriedQuickly(t *testing.T) {
	for _, fault := range []dynamotest.Reply{
		{}, serverError(), failure("ThrottlingException"), failure("ProvisionedThroughputExceededException"),
		failure("TransactionConflictException"), failure("ReplicatedWriteConflictException"),
	} {
		synctest.Test(t, func(t *testing.T) {
			server, store := scripted(append(slices.Repeat([]dynamotest.Reply{fault}, 5), ok("{}"))...)
			start := time.Now()
			assert.NoError(t, store.Put(t.Context(), running(), absent()))
			assert.Len(t, server.bodies, 6)
			assert.Less(t, time.Since(start), 600*time.Millisecond)
		})
	}
}

func TestRetriesEndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, store := scripted(failure("TransactionConflictException"))
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		start := time.Now()
		assert.ErrorIs(t, store.Put(ctx, running(), absent()), context.DeadlineExceeded)
		assert.Equal(t, 100*time.Millisecond, time.Since(start))
	})
}

// slowStore answers its nth request with the reply, after the nth delay.
func slowStore(reply dynamotest.Reply, delays ...time.Duration) (*dynamostore.Store, *atomic.Int32) {
	var requests atomic.Int32
	options := new(script).client().Options()
	options.HTTPClient = smithyhttp.ClientDoFunc(func(r *http.Request) (*http.Response, error) {
		select {
		case <-time.After(delays[requests.Add(1)-1]):
			return (&script{replies: []dynamotest.Reply{reply}}).Do(r)
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	})
	return dynamostore.New(dynamodb.New(options), "payments", nil), &requests
}

func TestASilentRequestIsSentAgainAndTheFirstAnswerCounts(t *testing.T) {
	const never = time.Hour
	for _, test := range []struct {
		name   string
		reply  dynamotest.Reply
		delays []time.Duration
		took   time.Duration
		want   string
	}{
		{"prompt", ok("{}"), []time.Duration{900 * time.Millisecond}, 900 * time.Millisecond, ""},
		{"dead connection", ok("{}"), []time.Duration{never, 0}, time.Second, ""},
		{"slow server", ok("{}"), []time.Duration{2500 * time.Millisecond, 2500 * time.Millisecond}, 2500 * time.Millisecond, ""},
		{"the first may still land", failure("AccessDeniedException"), []time.Duration{never, 0}, time.Second, "access is denied"},
		{"no answer", ok("{}"), []time.Duration{never, never}, 3 * time.Second, "did not answer in time: check the endpoint"},
	} {
		synctest.Test(t, func(t *testing.T) {
			store, requests := slowStore(test.reply, test.delays...)
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			start := time.Now()
			if err := store.Put(ctx, running(), absent()); test.want == "" {
				assert.NoError(t, err, test.name)
			} else {
				assert.ErrorContains(t, err, test.want, test.name)
				assert.NotErrorIs(t, err, persistence.ErrRejected, test.name)
			}
			assert.Equal(t, test.took, time.Since(start), test.name)
			assert.EqualValues(t, len(test.delays), requests.Load(), test.name)
		})
	}
}

func TestErrorsGiveARemedyAndAreRejectionsOnlyWhenDefinite(t *testing.T) {
	denied := failure("AccessDeniedException")
	for _, test := range []struct {
		replies  []dynamotest.Reply
		want     string
		rejected bool
		requests int
	}{
		{[]dynamotest.Reply{denied}, "allow dynamodb:PutItem on table payments", true, 1},
		{[]dynamotest.Reply{failure("UnrecognizedClientException")}, "credentials", true, 1},
		{[]dynamotest.Reply{failure("ThrottlingException"), denied}, "access is denied", true, 2},
		{[]dynamotest.Reply{serverError(), denied}, "access is denied", false, 2},
		{[]dynamotest.Reply{{}, failure("ConditionalCheckFailedException"), denied}, "allow dynamodb:GetItem", false, 3},
		{[]dynamotest.Reply{failure("ThrottlingException")}, "raise its capacity", false, 8},
		{[]dynamotest.Reply{serverError()}, "server's side: try again later", false, 8},
		{[]dynamotest.Reply{{Status: 503, Body: "<html>"}}, "server's side: try again later", false, 8},
		{[]dynamotest.Reply{ok("<html>")}, "check the client's credentials, Region and endpoint", false, 1},
		{[]dynamotest.Reply{{}}, "check the endpoint", false, 8},
		{[]dynamotest.Reply{failure("TransactionConflictException")}, "TransactionConflict", false, 40},
	} {
		synctest.Test(t, func(t *testing.T) {
			server, store := scripted(test.replies...)
			err := store.Put(t.Context(), running(), absent())
			assert.ErrorContains(t, err, test.want)
			assert.Equal(t, test.rejected, errors.Is(err, persistence.ErrRejected), err)
			assert.Len(t, server.bodies, test.requests, err)
		})
	}
}

func TestWrongTableIsRejected(t *testing.T) {
	db := dynamotest.New(t)
	for table, want := range map[string]string{db.TableName(): "does not exist", db.CreateTable("pk"): "are the strings id"} {
		err := dynamostore.New(db.Client, table, nil).Put(t.Context(), running(), absent())
		require.ErrorContains(t, err, want)
		assert.ErrorIs(t, err, persistence.ErrRejected)
	}
}

func TestOnlyAnErrorAboutKeysBlamesTheKeys(t *testing.T) {
	const invalid = "One or more parameter values were invalid: "
	for message, want := range map[string]string{
		"Item size has exceeded the maximum allowed size":                            "too large for table payments",
		invalid + "Size of hashkey has exceeded the maximum size limit of2048 bytes": "too large for table payments",
		invalid + "Missing the key pk in the item":                                   "are the strings id",
		"The provided key element does not match the schema":                         "are the strings id",
		"Nesting Levels have exceeded supported limits":                              "invalid: operation error",
	} {
		_, store := scripted(dynamotest.Reply{Status: 400, Body: `{"__type":"ValidationException","message":"` + message + `"}`})
		err := store.Put(t.Context(), running(), absent())
		assert.ErrorContains(t, err, want)
		assert.ErrorIs(t, err, persistence.ErrRejected)
	}
}

func TestAReplyThatOvertakesTheEndOfItsRequestKeepsTheConnection(t *testing.T) {
	db := dynamotest.New(t)
	options := db.Client.Options()
	var body io.Reader
	options.HTTPClient = smithyhttp.ClientDoFunc(func(request *http.Request) (*http.Response, error) {
		body = request.Body
		return db.Client.Options().HTTPClient.Do(request)
	})
	require.NoError(t, dynamostore.New(dynamodb.New(options), db.Table, nil).Put(t.Context(), running(), absent()))

	_, err := io.Copy(io.Discard, body) // as net/http does, which hangs up on an error
	assert.NoError(t, err)
}
