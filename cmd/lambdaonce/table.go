package main

import (
	"context"
	"net/url"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go/logging"

	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

// table holds the flags that lead to a DynamoDB table.
type table struct {
	name, region, profile, endpoint string
	layout                          dynamostore.Options
	timeout                         time.Duration
}

func newTable(inv *invocation) *table {
	t := new(table)
	flags := inv.group("The table")
	flags.StringVar(&t.name, "table", "", "its `name` or ARN (default $IDEMPOTENCY_TABLE)")
	flags.StringVar(&t.region, "region", "", "the AWS `Region`, as for the AWS CLI")
	flags.StringVar(&t.profile, "profile", "", "the `name` of an AWS profile, as for the AWS CLI")
	flags.StringVar(&t.endpoint, "endpoint-url", "", "DynamoDB's `URL`, as for the AWS CLI")
	flags.DurationVar(&t.timeout, "timeout", time.Minute, "how long all the requests may take; for list, each page")

	flags = inv.group("Its layout, as in dynamostore.Options")
	flags.StringVar(&t.layout.KeyAttr, "key-attr", "id", "the partition key's `name`")
	flags.StringVar(&t.layout.SortKeyAttr, "sort-key-attr", "", "the sort key's `name`")
	flags.StringVar(&t.layout.SortKeyValue, "sort-key-value", "", "the sort key of every record, as `text` (default \"idempotency\")")
	flags.StringVar(&t.layout.StaticPartitionValue, "static-partition-value", "", "the partition key of every record, as `text`")
	flags.StringVar(&t.layout.StatusAttr, "status-attr", "status", "the status attribute's `name`")
	flags.StringVar(&t.layout.ExpiryAttr, "expiry-attr", "expiration", "the TTL attribute's `name`")
	flags.StringVar(&t.layout.LeaseAttr, "lease-attr", "in_progress_expiration", "the lease attribute's `name`")
	flags.StringVar(&t.layout.FingerprintAttr, "fingerprint-attr", "validation", "the fingerprint attribute's `name`")
	flags.StringVar(&t.layout.DataAttr, "data-attr", "data", "the result attribute's `name`")
	return t
}

func (t *table) context() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), t.timeout)
}

// connect checks the flags and makes no request.
func (t *table) connect(ctx context.Context) (*dynamodb.Client, error) {
	if t.name == "" {
		t.name = os.Getenv("IDEMPOTENCY_TABLE")
	}
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(t.region), config.WithSharedConfigProfile(t.profile), config.WithLogger(logging.Nop{}))
	switch {
	case t.name == "":
		return nil, exitUsage.errorf("name the table with --table or IDEMPOTENCY_TABLE")
	case t.endpoint != "" && !isHTTP(t.endpoint):
		return nil, exitUsage.errorf("--endpoint-url must start with http:// or https:// and a host")
	case err != nil:
		return nil, exitUsage.errorf("reading the AWS configuration: %w", err)
	case cfg.Region == "":
		return nil, exitUsage.errorf("name the Region with --region, AWS_REGION or the profile")
	}
	client := dynamodb.NewFromConfig(cfg, func(o *dynamodb.Options) {
		if t.endpoint != "" {
			o.BaseEndpoint = &t.endpoint
		}
	})
	return client, exitUsage.fromLibrary(dynamostore.New(client, t.name, &t.layout).Validate())
}

func isHTTP(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}
