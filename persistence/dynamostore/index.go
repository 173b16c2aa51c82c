package dynamostore

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// IndexName is the optional global secondary index of unfinished work. Its
// partition key is the string "unfinished_shard", its sort key is the number
// "unfinished_since", and it projects only keys, so that an item costs one write
// to enter it and one to leave, however often it changes between.
const IndexName = "unfinished"

const (
	// indexShards is part of the stored format. A shard takes 1,000 writes a second.
	indexShards = 16
	// indexPageSize bounds a page's memory, as a record can hold 288 KB.
	indexPageSize = 10
)

func indexAttrs() []types.AttributeDefinition {
	return []types.AttributeDefinition{
		{AttributeName: new(shardAttr), AttributeType: types.ScalarAttributeTypeS},
		{AttributeName: new(startedAttr), AttributeType: types.ScalarAttributeTypeN},
	}
}

func indexKeys() []types.KeySchemaElement {
	return []types.KeySchemaElement{{AttributeName: new(shardAttr), KeyType: types.KeyTypeHash}, {AttributeName: new(startedAttr), KeyType: types.KeyTypeRange}}
}

func keysOnly() *types.Projection {
	return &types.Projection{ProjectionType: types.ProjectionTypeKeysOnly}
}

func shardName(name string, shard int32) string { return fmt.Sprintf("%s#%x", name, shard) }

// enterIndex gives the item the index's keys, which stay the same until it leaves.
func enterIndex(it item, record *persistence.Record) {
	it[shardAttr] = text(shardName(record.Name(), int32(crc32.ChecksumIEEE([]byte(record.Key))%indexShards)))
	it[startedAttr] = number(record.Started.Unix())
}

func (s *Store) shardReader(client dynamodb.QueryAPIClient, query persistence.Query) sectionReader {
	return func(ctx context.Context, shard int32, after item) (sectionPage, error) {
		got, err := client.Query(ctx, &dynamodb.QueryInput{
			TableName: &s.table, IndexName: new(IndexName), Limit: new(int32(indexPageSize)), ExclusiveStartKey: after,
			KeyConditionExpression:    new("#shard = :shard"),
			ExpressionAttributeNames:  map[string]string{"#shard": shardAttr},
			ExpressionAttributeValues: item{":shard": text(shardName(query.Name, shard))},
		})
		if err != nil {
			return sectionPage{}, s.explain("Query", fmt.Errorf("reading its index %s: %w", IndexName, err))
		}
		page := sectionPage{persistence.Page{Examined: len(got.Items)}, got.LastEvaluatedKey}
		for _, entry := range got.Items {
			record, err := s.Get(ctx, s.layout.recordKey(entry))
			if err != nil && !errors.Is(err, persistence.ErrRejected) {
				return sectionPage{}, err
			}
			page.add(query, record, err)
		}
		return page, nil
	}
}
