package dynamostore_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

// defaultEndpoint points the default configuration at a server that gives every
// request one answer, and returns the requests that it gets.
func defaultEndpoint(t *testing.T, status int, answer string) <-chan *http.Request {
	requests := make(chan *http.Request, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r
		w.WriteHeader(status)
		_, _ = io.WriteString(w, answer)
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_DYNAMODB": server.URL, "AWS_REGION": "us-east-1", "AWS_PROFILE": "",
		"AWS_ACCESS_KEY_ID": "local", "AWS_SECRET_ACCESS_KEY": "local", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	return requests
}

func TestOpenLeavesAConnectionForTheFirstCall(t *testing.T) {
	requests := defaultEndpoint(t, http.StatusOK, "{}")
	store, err := dynamostore.Open(t.Context(), "records", nil)
	require.NoError(t, err)
	require.Len(t, requests, 1)
	warming := <-requests
	assert.Equal(t, "DynamoDB_20120810.GetItem", warming.Header.Get("X-Amz-Target"))

	_, err = store.Get(t.Context(), "key")
	require.NoError(t, err)
	assert.Equal(t, warming.RemoteAddr, (<-requests).RemoteAddr)
}

func TestOpenSurvivesARefusedRead(t *testing.T) {
	requests := defaultEndpoint(t, http.StatusBadRequest, `{"__type":"AccessDeniedException"}`)
	store, err := dynamostore.Open(t.Context(), "records", nil)
	require.NoError(t, err)
	assert.Len(t, requests, 1)
	_, err = store.Get(t.Context(), "key")
	assert.ErrorContains(t, err, "AccessDeniedException")
}

func TestOpenReportsBadArgumentsAndConfiguration(t *testing.T) {
	requests := defaultEndpoint(t, http.StatusOK, "{}")
	_, err := dynamostore.Open(t.Context(), "", nil)
	assert.ErrorContains(t, err, "the table name is empty")
	_, err = dynamostore.Open(t.Context(), "records", &dynamostore.Options{SortKeyValue: "v"})
	assert.ErrorContains(t, err, "Options.SortKeyAttr")
	t.Setenv("AWS_PROFILE", "absent")
	_, err = dynamostore.Open(t.Context(), "records", nil)
	assert.ErrorContains(t, err, "loading the AWS configuration")
	assert.Empty(t, requests)
}

// muteClient never answers a read.
type muteClient struct{ dynamostore.Client }

func (muteClient) GetItem(ctx context.Context, _ *dynamodb.GetItemInput, _ ...func(*dynamodb.Options)) (*dynamodb.GetItemOutput, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestWarmGivesUpAfterASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		dynamostore.New(muteClient{}, "records", nil).Warm(t.Context())
		assert.Equal(t, time.Second, time.Since(began))
	})
}
