package dynamostore

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// ListInProgress scans one page of the table for records in progress, whichever
// format wrote them. The cursor is empty at first, then the page's Next. The limit
// bounds the items examined, in any status; 0 examines up to 1 MB.
func ListInProgress(ctx context.Context, client dynamodb.ScanAPIClient, table string, options *Options, cursor string, limit int32) (persistence.Page, error) {
	s := &Store{table: table, layout: newLayout(options)}
	if err := s.validate(client); err != nil {
		return persistence.Page{}, err
	}
	input, keyAttr := s.inProgressScan()
	if limit > 0 {
		input.Limit = &limit
	}
	var err error
	if input.ExclusiveStartKey, err = s.layout.parseCursor(cursor); err != nil {
		return persistence.Page{}, err
	}
	got, err := client.Scan(ctx, input)
	if err != nil {
		return persistence.Page{}, s.explain(&exchange{}, "Scan", err)
	}

	var page persistence.Page
	for _, found := range got.Items {
		keys := itemReader{item: found}
		if record, err := s.decode(&exchange{}, keys.text(keyAttr), found); err != nil {
			page.Unreadable = append(page.Unreadable, err)
		} else if !record.Expired(time.Now()) {
			page.Records = append(page.Records, *record)
		}
	}
	page.Next, err = s.layout.cursor(got.LastEvaluatedKey)
	return page, err
}

// inProgressScan also names the attribute that holds a record's key.
func (s *Store) inProgressScan() (input *dynamodb.ScanInput, keyAttr string) {
	l := &s.layout
	keyAttr = l.KeyAttr
	filter := "#status = :status AND attribute_not_exists(#completed)"
	names := map[string]string{"#status": l.StatusAttr, "#completed": completedAttr}
	values := item{":status": text(string(persistence.InProgress))}
	switch {
	case l.StaticPartitionValue != "":
		names["#fixed"], values[":fixed"] = l.KeyAttr, text(l.StaticPartitionValue)
		keyAttr = l.SortKeyAttr
	case l.SortKeyAttr != "":
		names["#fixed"], values[":fixed"] = l.SortKeyAttr, text(l.SortKeyValue)
	}
	if l.SortKeyAttr != "" {
		filter += " AND #fixed = :fixed"
	}
	return &dynamodb.ScanInput{
		TableName:                 &s.table,
		ConsistentRead:            new(true),
		FilterExpression:          &filter,
		ExpressionAttributeNames:  names,
		ExpressionAttributeValues: values,
	}, keyAttr
}

// cursor turns a primary key into text that is safe on a command line.
func (l *layout) cursor(last item) (string, error) {
	if len(last) == 0 {
		return "", nil
	}
	keys := itemReader{item: last}
	var values []string
	for _, name := range l.keyAttrs() {
		values = append(values, keys.text(name))
	}
	if keys.err != nil || len(values) != len(last) || slices.Contains(values, "") {
		return "", errors.New("dynamostore: the table's keys are not the strings named in Options")
	}
	encoded, err := json.Marshal(values)
	return base64.RawURLEncoding.EncodeToString(encoded), err
}

func (l *layout) parseCursor(cursor string) (item, error) {
	if cursor == "" {
		return nil, nil
	}
	var values []string
	names := l.keyAttrs()
	encoded, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || json.Unmarshal(encoded, &values) != nil || len(values) != len(names) {
		return nil, errors.New("dynamostore: the cursor is not from a listing of this table")
	}
	start := item{}
	for i, name := range names {
		start[name] = text(values[i])
	}
	return start, nil
}
