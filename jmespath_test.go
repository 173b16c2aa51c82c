package lambdaonce_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce"
	"github.com/lambdaonce/lambdaonce/internal/testing/jsontest"
)

func TestCompliance(t *testing.T) {
	cases := 0
	for _, file := range jsontest.ModuleFiles(t, "github.com/jmespath/go-jmespath", "compliance/*.json") {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		var suites []struct {
			Given json.RawMessage
			Cases []struct {
				Expression, Error string
				Result            json.RawMessage
			}
		}
		require.NoError(t, json.Unmarshal(text, &suites))
		for _, suite := range suites {
			for _, c := range suite.Cases {
				cases++
				result, err := lambdaonce.Search(c.Expression, suite.Given)
				if c.Error != "" {
					assert.Error(t, err, c.Expression)
				} else if assert.NoError(t, err, c.Expression) {
					assert.JSONEq(t, string(c.Result), result.String(), c.Expression)
				}
			}
		}
	}
	assert.Equal(t, 862, cases)
}

func TestCompileRefusesWhatCannotRun(t *testing.T) {
	for expression, want := range map[string]string{
		"":                            "Incomplete expression",
		"a..b":                        "offset 2",
		"[0":                          "syntax error",
		"a\u0080":                     "syntax error",
		"length()":                    "takes 1 argument(s), not 0",
		"a || join(b)":                "takes 2 argument(s), not 1",
		"merge()":                     "not 0",
		"powertools_jsn(a)":           "unknown function powertools_jsn()",
		"sort_by(a, b)":               "must start with &",
		"to_string(&a)":               "must not start with &",
		"&a":                          "& is only for",
		"[&a]":                        "& is only for",
		"a[::0]":                      "step cannot be 0",
		"a == `[9007199254740993]`":   "float64 would change",
		"a == `0.10000000000000001`":  "float64 would change",
		string(make([]byte, 8<<10+1)): "limit",
	} {
		_, err := lambdaonce.Compile(expression)
		assert.ErrorContains(t, err, want)
	}
	assert.Panics(t, func() { lambdaonce.MustCompile("[0") })
}

func TestSearch(t *testing.T) {
	const data = `{"big":123456789012345678901234567890,"a":[{"n":2},{"n":1}],"ids":[9007199254740992,9007199254740993],"id":9007199254740993,"ID":1}`
	for expression, want := range map[string]string{
		"[big, id, ID]":                       `[123456789012345678901234567890,9007199254740993,1]`,
		"[ids[0] == id, ids[1] == id]":        `[false,true]`,
		"[contains(ids, id), type(big)]":      `[true,"number"]`,
		"contains(a, {n: `1.0`})":             `true`,
		"to_string(id)":                       `"9007199254740993"`,
		"to_string(missing)":                  `"null"`,
		"a[*].n | [sort_by(@, &@), @]":        `[[1,2],[2,1]]`,
		"[avg(`[]`), to_number('007')]":       `[null,7]`,
		"[to_number('NaN'), to_number('0x')]": `[null,null]`,
		"powertools_json(missing)":            `null`,
		"'`1e400`'":                           "\"`1e400`\"",
	} {
		result, err := lambdaonce.Search(expression, []byte(data))
		require.NoError(t, err, expression)
		assert.Equal(t, want, result.String(), expression)
	}
}

func TestResultIsIndependentExactJSON(t *testing.T) {
	data := []byte(`{"a":{"n":123456789012345678901234567890}}`)
	result, err := lambdaonce.Search("a", data)
	require.NoError(t, err)
	clear(data)

	var typed struct{ N big.Int }
	require.NoError(t, result.Decode(&typed))
	assert.Equal(t, "123456789012345678901234567890", typed.N.String())
	var untyped map[string]any
	require.NoError(t, result.Decode(&untyped))
	assert.Equal(t, json.Number(typed.N.String()), untyped["n"])
	nested, err := json.Marshal([]lambdaonce.Result{result})
	require.NoError(t, err)
	assert.Equal(t, "["+result.String()+"]", string(nested))
	assert.False(t, result.IsNull())
}

func TestEnvelopes(t *testing.T) {
	const payload = `{"id":9007199254740993}`
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(`{"logEvents":[` + payload + `]}`))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	q, b64 := strconv.Quote, base64.StdEncoding.EncodeToString
	records := func(record string) string { return `{"Records":[` + record + `]}` }

	for _, c := range []struct{ expression, event, want string }{
		{lambdaonce.EnvelopeAPIGateway, `{"body":` + q(payload) + `}`, payload},
		{lambdaonce.EnvelopeAPIGateway, `{"isBase64Encoded":true,"body":"` + b64([]byte(payload)) + `"}`, payload},
		{lambdaonce.EnvelopeSNS, records(`{"Sns":{"Message":` + q(payload) + `}}`), payload},
		{lambdaonce.EnvelopeEventBridge, `{"detail":` + payload + `}`, payload},
		{lambdaonce.EnvelopeSQS, records(`{"body":` + q(payload) + `}`), "[" + payload + "]"},
		{lambdaonce.EnvelopeSNSInSQS, records(`{"body":` + q(`{"Message":`+q(payload)+`}`) + `}`), "[" + payload + "]"},
		{lambdaonce.EnvelopeKinesis, records(`{"kinesis":{"data":"` + b64([]byte(payload)) + `"}}`), "[" + payload + "]"},
		{lambdaonce.EnvelopeS3, records(`{"s3":` + payload + `}`), "[" + payload + "]"},
		{lambdaonce.EnvelopeS3InSQS, records(`{"body":` + q(records(`{"s3":`+payload+`}`)) + `}`), "[" + payload + "]"},
		{lambdaonce.EnvelopeCloudWatchLogs, `{"awslogs":{"data":"` + b64(packed.Bytes()) + `"}}`, "[" + payload + "]"},
	} {
		result, err := lambdaonce.Search(c.expression, []byte(c.event))
		require.NoError(t, err, c.expression)
		assert.Equal(t, c.want, result.String(), c.expression)
	}
}

func TestResultSurvivesJSON(t *testing.T) {
	want := []lambdaonce.Result{[]byte(`"abcd"`), []byte(`{"id":9007199254740993}`)}
	data, err := json.Marshal(want)
	require.NoError(t, err)
	var got []lambdaonce.Result
	require.NoError(t, json.Unmarshal(data, &got))
	assert.Equal(t, want, got)
}

func TestSearchSkipsAByteOrderMarkAsKeysDo(t *testing.T) {
	result, err := lambdaonce.Search("id", []byte("\ufeff{\"id\":1}\r\n"))
	require.NoError(t, err)
	assert.Equal(t, "1", result.String())
}
