// Package dynamotest gives a test a DynamoDB client and a fresh table. The
// server is minidyn, in process, or the emulator that AWS_ENDPOINT_URL_DYNAMODB
// names.
package dynamotest

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/require"
)

// DB is a test's own way to a server. It lasts until the test ends.
type DB struct {
	// Client talks to URL with made-up credentials.
	Client *dynamodb.Client
	// Table is empty, and has the string key "id".
	Table string
	// URL is the loopback endpoint, for other clients.
	URL string

	t      testing.TB
	server http.Handler

	mu           sync.Mutex // held for a whole request, which moto needs; guards all below
	keyAttrs     map[string][]string
	requests     map[string]int
	refusedItems bool
	intercept    Interceptor
}

// New connects to a server and creates a table.
func New(t testing.TB) *DB {
	t.Helper()
	db := &DB{t: t, server: Minidyn(), keyAttrs: map[string][]string{}, requests: map[string]int{}}
	if endpoint := os.Getenv("AWS_ENDPOINT_URL_DYNAMODB"); endpoint != "" {
		target, err := url.Parse(endpoint)
		require.NoError(t, err, "AWS_ENDPOINT_URL_DYNAMODB")
		db.server = &httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
			Transport: &http.Transport{DisableKeepAlives: true},
		}
	}
	front := httptest.NewServer(http.HandlerFunc(db.serve))
	t.Cleanup(front.Close)

	db.URL = front.URL
	db.Client = dynamodb.New(dynamodb.Options{
		Region:       "us-east-1",
		BaseEndpoint: &db.URL,
		Credentials:  credentials.NewStaticCredentialsProvider("test", "test", ""),
		HTTPClient:   front.Client(),
	})
	db.Table = db.CreateTable("id")
	return db
}

// TableName returns a name that no table has. A table that gets it is deleted
// when the test ends.
func (db *DB) TableName() string {
	name := "test-" + rand.Text()
	db.t.Cleanup(func() {
		db.Intercept(nil)
		// The table may never have been made.
		_, _ = db.Client.DeleteTable(context.WithoutCancel(db.t.Context()), &dynamodb.DeleteTableInput{TableName: &name})
	})
	return name
}

// CreateTable creates another table, with a string partition key and perhaps a
// string sort key, and returns its name. It resets the count of requests.
func (db *DB) CreateTable(keyAttrs ...string) string {
	db.t.Helper()
	name := db.TableName()
	input := &dynamodb.CreateTableInput{TableName: &name, BillingMode: types.BillingModePayPerRequest}
	for i, attr := range keyAttrs {
		input.AttributeDefinitions = append(input.AttributeDefinitions, types.AttributeDefinition{AttributeName: aws.String(attr), AttributeType: "S"})
		input.KeySchema = append(input.KeySchema, types.KeySchemaElement{AttributeName: aws.String(attr), KeyType: types.KeyType("").Values()[i]})
	}
	created, err := db.Client.CreateTable(db.t.Context(), input)
	require.NoError(db.t, err, "creating a table")
	if created.TableDescription.TableStatus == types.TableStatusCreating {
		waiter := dynamodb.NewTableExistsWaiter(db.Client, func(o *dynamodb.TableExistsWaiterOptions) {
			o.MinDelay, o.MaxDelay = 10*time.Millisecond, 100*time.Millisecond
		})
		require.NoError(db.t, waiter.Wait(db.t.Context(), &dynamodb.DescribeTableInput{TableName: &name}, time.Minute))
	}

	db.mu.Lock()
	defer db.mu.Unlock()
	db.keyAttrs[name] = keyAttrs
	clear(db.requests)
	return name
}

// NeedTransactions skips the test on a server without them, such as dynalite.
// It resets the count of requests.
func (db *DB) NeedTransactions() {
	db.t.Helper()
	key := map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "absent"}}
	_, err := db.Client.TransactWriteItems(db.t.Context(), &dynamodb.TransactWriteItemsInput{
		TransactItems: []types.TransactWriteItem{{Delete: &types.Delete{TableName: &db.Table, Key: key}}},
	})
	if err != nil {
		require.ErrorContains(db.t, err, "UnknownOperation")
		db.t.Skip("the server has no transactions")
	}
	db.TakeRequests()
}

// TakeRequests returns how many requests of each operation, such as "PutItem",
// have come since it was last called.
func (db *DB) TakeRequests() map[string]int {
	db.mu.Lock()
	defer db.mu.Unlock()
	taken := db.requests
	db.requests = map[string]int{}
	return taken
}

// ReturnRefusedItems makes a refused PutItem carry the stored item, as it does
// on DynamoDB but not on most emulators.
func (db *DB) ReturnRefusedItems() {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.refusedItems = true
}

// Intercept sends each later request through f, or through nothing if f is nil.
func (db *DB) Intercept(f Interceptor) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.intercept = f
}
