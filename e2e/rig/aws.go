package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

const (
	region = "us-east-1"
	madeUp = "local" // DynamoDB Local takes only letters and digits.
)

// Config is an SDK configuration for the endpoint, with made-up credentials.
func Config(endpoint string) aws.Config {
	return aws.Config{
		Region:       region,
		Credentials:  credentials.NewStaticCredentialsProvider(madeUp, madeUp, ""),
		BaseEndpoint: &endpoint,
	}
}

// Env is [Config] as environment variables, for a child process. It also hides
// the user's own AWS files.
func Env(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint,
		"AWS_ENDPOINT_URL_DYNAMODB=" + endpoint,
		"AWS_REGION=" + region,
		"AWS_DEFAULT_REGION=" + region,
		"AWS_ACCESS_KEY_ID=" + madeUp,
		"AWS_SECRET_ACCESS_KEY=" + madeUp,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// DynamoDB returns a client for the endpoint.
func DynamoDB(endpoint string) *dynamodb.Client {
	return dynamodb.NewFromConfig(Config(endpoint))
}

// UniqueName returns the prefix with a random ending.
func UniqueName(prefix string) string { return prefix + "-" + rand.Text()[:10] }

// CreateTable makes a table with a string partition key and, if one is named, a
// string sort key. It returns the table's random name. The key of an idempotency
// table is "id".
func CreateTable(ctx context.Context, endpoint, partitionKey string, sortKey ...string) (string, error) {
	name := UniqueName("table")
	input := &dynamodb.CreateTableInput{TableName: &name, BillingMode: types.BillingModePayPerRequest}
	role := types.KeyTypeHash
	for _, key := range append([]string{partitionKey}, sortKey...) {
		input.KeySchema = append(input.KeySchema, types.KeySchemaElement{AttributeName: &key, KeyType: role})
		input.AttributeDefinitions = append(input.AttributeDefinitions,
			types.AttributeDefinition{AttributeName: &key, AttributeType: types.ScalarAttributeTypeS})
		role = types.KeyTypeRange
	}
	client := DynamoDB(endpoint)
	created, err := client.CreateTable(ctx, input)
	if err == nil && created.TableDescription.TableStatus == types.TableStatusCreating {
		waiter := dynamodb.NewTableExistsWaiter(client, func(o *dynamodb.TableExistsWaiterOptions) {
			o.MinDelay, o.MaxDelay = 10*time.Millisecond, time.Second
		})
		err = waiter.Wait(ctx, &dynamodb.DescribeTableInput{TableName: &name}, time.Minute)
	}
	if err != nil {
		return "", fmt.Errorf("create a table: %w", err)
	}
	return name, nil
}
