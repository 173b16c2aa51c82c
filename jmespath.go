package lambdaonce

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/lambdaonce/lambdaonce/internal/format"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/keys/query"
)

// Expressions that take the JSON payload out of a common event. Those for
// batches give a list, with one payload for each record.
//
// They compose with a pipe: EnvelopeAPIGateway + " | orderId".
const (
	// EnvelopeAPIGateway is the body of a request from API Gateway, a load
	// balancer or a Function URL, whether or not it is base64-encoded.
	EnvelopeAPIGateway = "powertools_json(isBase64Encoded && powertools_base64(body) || body)"
	// EnvelopeSQS is the bodies of an SQS batch.
	EnvelopeSQS = "Records[*].powertools_json(body)"
	// EnvelopeSNS is the message of an SNS event, which has only one.
	EnvelopeSNS = "Records[0].Sns.Message | powertools_json(@)"
	// EnvelopeSNSInSQS is the SNS messages in an SQS batch, without raw delivery.
	EnvelopeSNSInSQS = "Records[*].powertools_json(powertools_json(body).Message)"
	// EnvelopeEventBridge is the detail of an EventBridge event.
	EnvelopeEventBridge = "detail"
	// EnvelopeKinesis is the data of a Kinesis batch.
	EnvelopeKinesis = "Records[*].powertools_json(powertools_base64(kinesis.data))"
	// EnvelopeS3 is the bucket and object of each record of an S3 notification.
	EnvelopeS3 = "Records[*].s3"
	// EnvelopeS3InSQS is EnvelopeS3 for notifications in an SQS batch.
	EnvelopeS3InSQS = "Records[*].powertools_json(body).Records[].s3"
	// EnvelopeCloudWatchLogs is the log events of a subscription.
	EnvelopeCloudWatchLogs = "powertools_json(powertools_base64_gzip(awslogs.data)).logEvents"
)

// Expression is a compiled JMESPath expression. It is safe for concurrent use.
type Expression struct{ query *query.Expression }

// Compile checks an expression's syntax, function names and argument counts.
// Besides JMESPath's own functions, it knows powertools_json, powertools_base64
// and powertools_base64_gzip.
func Compile(expression string) (*Expression, error) {
	compiled, err := query.Compile(expression, query.Search, format.Rules{})
	if err != nil {
		return nil, fmt.Errorf("jmespath: %w", err)
	}
	return &Expression{compiled}, nil
}

// MustCompile is like Compile, but panics on an error.
func MustCompile(expression string) *Expression {
	e, err := Compile(expression)
	if err != nil {
		panic(err)
	}
	return e
}

// Search compiles an expression and runs it once.
func Search(expression string, data []byte) (Result, error) {
	e, err := Compile(expression)
	if err != nil {
		return nil, err
	}
	return e.Search(data)
}

// Search returns what the expression selects from JSON data, which is null if
// nothing matches. Numbers keep every digit. The result shares no memory with
// data, and errors do not quote it.
func (e *Expression) Search(data []byte) (Result, error) {
	doc, err := canon.Parse(canon.TrimBOM(data))
	if err != nil {
		return nil, fmt.Errorf("jmespath: cannot read the data: %w", err)
	}
	defer doc.Release()
	var result Result
	err = e.query.Select(doc.Root(), func(value any) (err error) {
		result, err = canon.AppendJSON(nil, value)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("jmespath: %#q: %w", e, err)
	}
	return result, nil
}

// String returns the expression as it was written.
func (e *Expression) String() string { return e.query.String() }

// Result is the JSON text of a selected value.
type Result []byte

// Decode stores the result in the value that v points to, as json.Unmarshal
// does, except that a number in an interface becomes an exact json.Number.
func (r Result) Decode(v any) error {
	decoder := json.NewDecoder(bytes.NewReader(r))
	decoder.UseNumber()
	return decoder.Decode(v)
}

// IsNull reports whether the expression matched nothing, or null.
func (r Result) IsNull() bool { return string(r) == "null" }

// String returns the JSON text.
func (r Result) String() string { return string(r) }

// MarshalJSON lets a Result stand in a larger value as JSON, not as base64.
func (r Result) MarshalJSON() ([]byte, error) { return json.RawMessage(r).MarshalJSON() }

// UnmarshalJSON keeps a copy of the JSON text.
func (r *Result) UnmarshalJSON(data []byte) error { return (*json.RawMessage)(r).UnmarshalJSON(data) }
