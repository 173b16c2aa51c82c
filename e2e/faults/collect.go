package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/idempotency"
)

// attempt is the line that examples/sqs logs before it charges.
type attempt struct {
	Msg, Key  string
	Uncertain bool
}

func (t *trial) readLog(log string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for line := range strings.Lines(log) {
		if a := (attempt{}); json.Unmarshal([]byte(line), &a) == nil && a.Msg == "shipping" {
			t.logged = append(t.logged, a)
		}
	}
}

// collect adds to the messages what the provider, the logs and the tables hold.
func (t *trial) collect(ctx context.Context) error {
	// A delayed request may yet do harm, and these wait for theirs.
	t.proxy.Close()
	t.front.Close()

	for _, charge := range t.provider.Charges() {
		t.messages[charge.Amount-1].charges++
	}
	if err := t.collectAttempts(ctx); err != nil {
		return err
	}
	err := scan(ctx, t.server, t.shipments, func(shipment item) {
		t.messages[shipment.number("orderId")-1].commits = shipment.number("parcels")
	})
	if err != nil {
		return err
	}
	return scan(ctx, t.server, t.entries, func(entry item) {
		switch m := t.messages[entry.number("userId")-1]; {
		case strings.HasPrefix(entry.text("entry"), "balance#"):
			m.commits += entry.number("amount") / m.number
		case entry.text("status") == "declined":
			m.commits++
		}
	})
}

// collectAttempts reads Attempt.Uncertain from the log of examples/sqs. The other
// examples do not log it, so there it follows from the record's attempt number.
func (t *trial) collectAttempts(ctx context.Context) error {
	byDownstreamKey := map[string]*message{}
	for _, m := range t.messages {
		for _, key := range m.requests {
			byDownstreamKey[key] = m
		}
	}
	byKey := func(key string) *message {
		return byDownstreamKey[idempotency.Attempt{Key: key}.DownstreamKey("charge")]
	}

	for _, a := range t.logged {
		if m := byKey(a.Key); m != nil && a.Uncertain {
			m.uncertain++
		} else if m != nil {
			m.certain++
		}
	}
	return scan(ctx, t.server, t.records, func(record item) {
		if m := byKey(record.text("id")); m != nil && m.example != sqs {
			m.certain, m.uncertain = 1, record.number("attempt")-1
		}
	})
}

type item map[string]types.AttributeValue

func (i item) text(name string) string {
	switch value := i[name].(type) {
	case *types.AttributeValueMemberS:
		return value.Value
	case *types.AttributeValueMemberN:
		return value.Value
	default:
		return ""
	}
}

// number is 0 for a missing attribute, which no check takes for success.
func (i item) number(name string) int {
	n, _ := strconv.Atoi(i.text(name))
	return n
}

func scan(ctx context.Context, server *rig.Server, table string, each func(item)) error {
	pages := dynamodb.NewScanPaginator(rig.DynamoDB(server.URL), &dynamodb.ScanInput{TableName: &table})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return fmt.Errorf("read %s: %w", table, err)
		}
		for _, found := range page.Items {
			each(found)
		}
	}
	return nil
}
