package dynamostore

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

// warmLimit is a tenth of the time that Lambda gives a function to start.
const warmLimit = time.Second

// Open returns a store on the table, with a client made from the default AWS
// configuration, and [Store.Warm] done. Call it in main, before lambda.Start.
// Nil options are the defaults. Its error is about the configuration or the
// arguments, never about reaching DynamoDB.
//
// For a client of your own, as with tracing, use [New].
func Open(ctx context.Context, table string, options *Options) (*Store, error) {
	settings, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("dynamostore: loading the AWS configuration: %w", err)
	}
	store := New(dynamodb.NewFromConfig(settings), table, options)
	if err := store.Validate(); err != nil {
		return nil, err
	}
	store.Warm(ctx)
	return store, nil
}

// Warm connects to DynamoDB by reading a key that no record has. Call it in
// main: Lambda gives a starting function more CPU than it gives an invocation,
// which would otherwise read the root certificates and set up TLS.
//
// It costs one read unit and waits a second at most. It reports no failure,
// since the first call does that if the fault lasts.
func (s *Store) Warm(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, warmLimit)
	defer cancel()
	// With one fixed key, a burst of cold starts would all read from one partition.
	_, _ = s.Get(ctx, "warm#"+rand.Text())
}
