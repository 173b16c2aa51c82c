package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/persistence"
)

func TestFindsTheKeyOfEveryKindOfCall(t *testing.T) {
	w := newWorld(t)
	paid, ctx := returning(`"paid"`), t.Context()
	tenant := lambdacontext.NewContext(ctx, &lambdacontext.LambdaContext{TenantID: "acme"})
	for flags, call := range map[string]func() (json.RawMessage, error){
		"--key-path id":               func() (json.RawMessage, error) { return w.wrap(paid).Invoke(ctx, []byte(order)) },
		"--key-path id --tenant acme": func() (json.RawMessage, error) { return w.wrap(paid).Call(tenant, []byte(order)) },
		"--token t-1":                 func() (json.RawMessage, error) { return w.wrap(paid).CallWithKey(ctx, "t-1", []byte(order)) },
		"--token t-1 --tenant acme":   func() (json.RawMessage, error) { return w.wrap(paid).CallWithKey(tenant, "t-1", []byte(order)) },
	} {
		args := strings.Fields("--json --name charge " + flags)
		require.Equal(t, exitNotFound, w.run("show", args...).code, flags)
		_, err := call()
		require.NoError(t, err)
		assert.Equal(t, `"paid"`, string(decode[shown](t, w.run("show", args...)).Result.JSON), flags)
	}
}

func TestAKeyThatCannotBeMadeStillShowsTheSelection(t *testing.T) {
	out := cli(order, "key", "--name", "n", "--key-path", "[id, user]")
	assert.Equal(t, exitUsage, out.code)
	assert.Equal(t, "Selected     [\"order-1\",null]\n", out.stdout)
	assert.Contains(t, out.stderr, "nothing for")
}

func TestEventFilesAsPeopleSaveThem(t *testing.T) {
	const event = `{"id": "café 😀", "amount": 100}`
	key := func(content string) output {
		return cli("", slices.Concat([]string{"key", "--event", tempFile(t, content)}, byOrder)...)
	}
	want := key(event)
	require.Contains(t, want.stdout, `"café 😀"`)

	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(event + "\r\n")
		require.NoError(t, err)
		assert.Equal(t, want, key(wide))
	}
	assert.Equal(t, want, key("\ufeff"+event))
	assert.Equal(t, want, key("\r\n{\r\n\t\"amount\": 1e2,\r\n\t\"id\": \"café 😀\"\r\n}\r\n"))

	for content, cause := range map[string]string{
		" \n":                                "is empty",
		"{\n\"id\": \"caf\xe9\"}":            "line 2",
		"{\n\"id\": 1,\n}":                   "line 3",
		`{"requestPayload": {"id": 1}}`:      "failure destination",
		`"{\"id\": 1}"`:                      "string with JSON inside",
		"{'id': 1}":                          "line 1, column 2",
		event + "\n" + event:                 "line 2",
		strings.Repeat(" ", canon.MaxSize+1): "32 MiB",
	} {
		out := key(content)
		assert.Equal(t, exitUsage, out.code)
		assert.Contains(t, out.stderr, cause)
	}
}

func sqsRecord(id, body string) string {
	return fmt.Sprintf(`{"eventSource": "aws:sqs", "messageId": %q, "receiptHandle": "r", "body": %q}`, id, body)
}

func batchOf(records ...string) string { return `{"Records": [` + strings.Join(records, ",") + `]}` }

func consume[R batch.Record](w *world, event string) {
	handler, err := batch.WrapNoResult(batch.Whole[R], func(context.Context, R) error { return nil }, batch.Config{Config: w.config})
	require.NoError(w.t, err)
	_, err = handler.Invoke(w.t.Context(), []byte(event))
	require.NoError(w.t, err)
}

func TestFindsTheDefaultKeysOfEachSource(t *testing.T) {
	w := newWorld(t)
	w.config.KeyPath = ""
	for source, c := range map[string]struct {
		consume func(*world, string)
		record  string
	}{
		"sqs":      {consume[events.SQSMessage], sqsRecord("m", "")},
		"kinesis":  {consume[events.KinesisEventRecord], `{"eventSource": "aws:kinesis", "eventID": "k", "eventSourceARN": "arn", "kinesis": {"sequenceNumber": "1"}}`},
		"dynamodb": {consume[events.DynamoDBEventRecord], `{"eventSource": "aws:dynamodb", "eventID": "d", "dynamodb": {"SequenceNumber": "1"}}`},
	} {
		args := []string{"show", "--endpoint-url", w.db.URL, "--name", "charge", "--json", "--batch", source}
		assert.Equal(t, exitNotFound, cli(batchOf(c.record), args...).code)
		c.consume(w, batchOf(c.record))
		assert.Equal(t, completed, decode[[]shown](t, cli(batchOf(c.record), args...))[0].State, source)
		assert.Equal(t, completed, decode[[]shown](t, cli(c.record, args...))[0].State, "a record by itself")
		assert.Contains(t, cli(batchOf(c.record), "key", "--name", "charge").stderr, "add --batch "+source)
	}
}

func TestFindsTheDefaultKeysOfKafkaNotificationsAndPipes(t *testing.T) {
	w := newWorld(t)
	w.config.KeyPath = ""
	const kafkaRecord = `{"topic": "t", "partition": 0, "offset": 7, "timestamp": 1, "value": "e30="}`
	for _, c := range []struct {
		consume           func(*world, string)
		source, id, event string
	}{
		{consume[events.KafkaRecord], "kafka", "t-0:7", `{"eventSource": "aws:kafka", "eventSourceArn": "a", "records": {"t-0": [` + kafkaRecord + `]}}`},
		{consume[events.KafkaRecord], "kafka", "t-0:7", `[{"eventSource": "SelfManagedKafka", ` + kafkaRecord[1:] + `]`},
		{consume[events.KinesisEventRecord], "kinesis", "k", `[{"eventSource": "aws:kinesis", "eventID": "k", "sequenceNumber": "1"}]`},
		{consume[events.SNSEventRecord], "sns", "m", batchOf(`{"EventSource": "aws:sns", "Sns": {"MessageId": "m"}}`)},
		{consume[events.S3EventRecord], "s3", "b/k@2026-01-01T00:00:00Z", batchOf(`{"eventSource": "aws:s3", "eventTime": "2026-01-01T00:00:00Z",
			"s3": {"bucket": {"name": "b"}, "object": {"key": "k"}}}`)},
	} {
		args := []string{"show", "--endpoint-url", w.db.URL, "--name", "charge", "--json", "--batch", c.source, "--message", c.id}
		assert.Equal(t, exitNotFound, cli(c.event, args...).code)
		c.consume(w, c.event)
		assert.Equal(t, completed, decode[[]shown](t, cli(c.event, args...))[0].State, c.event)
		assert.Contains(t, cli(c.event, "key", "--name", "charge", "--batch", "sqs").stderr, "from "+c.source)
	}
	assert.Equal(t, exitUsage, cli(kafkaRecord, "key", "--name", "charge", "--batch", "kafka").code, "by itself it lacks its cluster")
	tombstone := `{"records": {"t-0": [{"topic": "t", "partition": 0, "offset": 8}]}}`
	consume[events.KafkaRecord](w, tombstone)
	byValue := cli(tombstone, "show", "--endpoint-url", w.db.URL, "--name", "charge", "--json", "--batch", "kafka", "--key-path", "value")
	assert.Equal(t, completed, decode[[]shown](t, byValue)[0].State, "a tombstone has the default key")
	textOffset := `{"records": {"t-0": [` + strings.Replace(kafkaRecord, "7", `"7"`, 1) + `]}}`
	assert.Contains(t, cli(textOffset, "key", "--name", "charge", "--batch", "kafka").stderr, "no offset that is a whole number")
}

func TestBatchMessagesAreShownTogetherAndChangedOneAtATime(t *testing.T) {
	w := newWorld(t)
	w.config.KeyPath = "powertools_json(body).id"
	w.abandon(sqsRecord("first", order))
	run := func(event string, args ...string) output {
		return cli(event, slices.Concat(args, w.flags, []string{"--json", "--name", "charge", "--batch", "sqs", "--key-path", w.config.KeyPath})...)
	}
	event := batchOf(sqsRecord("a", `{"id": "other"}`), sqsRecord("b", "not JSON"), sqsRecord("c", order))

	out := run(event, "show")
	records := decode[[]shown](t, out)
	require.Len(t, records, 3)
	assert.Equal(t, []state{absent, "", abandoned}, []state{records[0].State, records[1].State, records[2].State})
	assert.Contains(t, records[1].Error, "powertools_json")
	assert.Equal(t, exitUsage, out.code)

	received := fmt.Sprintf(`{"Messages": [{"MessageId": "c", "ReceiptHandle": "r", "MD5OfBody": "0", "Body": %q}]}`, order)
	assert.Equal(t, records[2:], decode[[]shown](t, run(received, "show")))

	assert.Contains(t, run(event, "release").stderr, "pick one with --message")
	assert.Contains(t, run(event, "release", "--message", "z").stderr, `has the ID "z"`)
	assert.Contains(t, run(batchOf(), "release").stderr, "empty")
	assert.Contains(t, run(`{"eventSource": "aws:kinesis"}`, "show").stderr, "Kinesis")
	assert.Equal(t, released, decode[shown](t, run(event, "release", "--message", "c")).State)
}

func TestPowertoolsKeysTellTheirFormat(t *testing.T) {
	for _, format := range []persistence.Format{idempotency.PowertoolsPython, idempotency.PowertoolsTypeScript} {
		w := newWorld(t)
		w.config.Format = format
		w.abandon(order)
		key := w.mustOnOrder("show", "--format", string(format)).Key

		assert.Equal(t, exitUsage, w.run("complete", key, "--raw", "--result", "-").code)
		require.Equal(t, exitOK, w.run("complete", key, "--result", "-").code)
		assert.JSONEq(t, order, w.mustInvoke(order, returning(`"again"`)))
		assert.JSONEq(t, order, string(decode[shown](t, w.run("show", key, "--json")).Result.JSON))
	}
}
