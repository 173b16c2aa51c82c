package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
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

type tableReport struct {
	Table string `json:"table"`
	// Index is the status of the index of unfinished work, or empty if there is none.
	Index    string    `json:"index,omitempty"`
	Findings []finding `json:"findings"`
}

type finding struct {
	Check   string `json:"check"`
	Severe  bool   `json:"severe"`
	Message string `json:"message"`
}

func (r tableReport) print(p *printer) {
	r.printFindings(p, "it has the right keys and TTL attribute, and no replicas")
	p.field("Index", cmp.Or(r.Index, "none, so a sweep scans the table: if you sweep, run create-table --add-index"))
}

func (r tableReport) printFindings(p *printer, ready string) {
	if len(r.Findings) == 0 {
		p.line(fmt.Sprintf("Table %s is ready: %s.", r.Table, ready))
	}
	for _, f := range r.Findings {
		if f.Severe {
			p.field("Problem", f.Message)
		} else {
			p.field("Warning", f.Message)
		}
	}
}

// err has the exit code of the worst finding.
func (r tableReport) err() (err error) {
	for _, f := range r.Findings {
		if f.Severe {
			return exitUnsafeTable.errorf("calls on table %s fail or can run twice", r.Table)
		}
		err = exitTableWarning.errorf("table %s has warnings", r.Table)
	}
	return err
}

func createTableCommand(inv *invocation) func() (report, error) {
	t := newTable(inv)
	addIndex := inv.group("An existing table").Bool("add-index", false, "give it the index of unfinished work, which a new table always has")
	return newPostgres(inv, t).or(true, func() (report, error) {
		return t.check(func(ctx context.Context, client *dynamodb.Client) error {
			if err := dynamostore.CreateTable(ctx, client, t.name, &t.layout); err != nil || !*addIndex {
				return err
			}
			return dynamostore.AddIndex(ctx, client, t.name)
		})
	})
}

func checkTableCommand(inv *invocation) func() (report, error) {
	t := newTable(inv)
	return newPostgres(inv, t).or(false, func() (report, error) { return t.check(nil) })
}

func (t *table) check(prepare func(context.Context, *dynamodb.Client) error) (report, error) {
	ctx, cancel := t.context()
	defer cancel()
	client, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	if prepare != nil {
		if err := prepare(ctx, client); err != nil {
			return nil, exitFailed.fromLibrary(err)
		}
	}
	findings, err := dynamostore.CheckTable(ctx, client, t.name, &t.layout)
	if err != nil {
		return nil, exitFailed.fromLibrary(err)
	}
	described, err := client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &t.name})
	if err != nil {
		return nil, err
	}
	checked := tableReport{Table: t.name, Findings: []finding{}}
	for _, index := range described.Table.GlobalSecondaryIndexes {
		if *index.IndexName == dynamostore.IndexName {
			checked.Index = strings.ToLower(string(index.IndexStatus))
		}
	}
	for _, f := range findings {
		checked.Findings = append(checked.Findings, finding{f.Check, f.Severe, flagNames.Replace(f.Message)})
	}
	return checked, checked.err()
}
