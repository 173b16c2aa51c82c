package jsonio_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/jsonio"
)

type Embedded struct{ Inner int }

type everything struct {
	Embedded
	Name   string `json:"user_name"`
	Quoted int64  `json:",string"`
	Number json.Number
	Raw    json.RawMessage
	Bytes  []byte
	Time   time.Time
	Wait   time.Duration
	Any    any
	Map    map[int]*float64
	Pair   [2]bool
}

func FuzzDecodeAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		`{"USER_NAME":"a","username":"b","inner":1,"Quoted":"7","number":12345678901234567890.5}`,
		`{"number":"12","raw":{ "a" : 1 },"bytes":"AQI=","time":"2027-01-02T03:04:05+01:00","wait":5}`,
		`{"any":{"a":[1,null,9007199254740993]},"map":{"1":2.5,"2":null},"pair":[true],"inner":1,"INNER":2}`,
		`{"user_name":"\ud800","number":null}`, `null`, `{"inner":1.5}`, `{"number":"x"}`, `{} x`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var want everything
		wantErr := json.Unmarshal(data, &want)
		got, err := jsonio.Decode[everything](data)
		require.Equal(t, wantErr == nil, err == nil, "%v, %v", wantErr, err)
		if err == nil {
			assert.Equal(t, want, got)
		}
		assert.Equal(t, json.Valid(data), jsonio.Valid(data))
	})
}

func TestDecodeErrorsDoNotQuoteTheData(t *testing.T) {
	for data, names := range map[string]string{`{"Inner":4242.5}`: "Inner", `{"Time":"4242"}`: "time", `{"Quoted":"4242x"}`: "Quoted"} {
		_, err := jsonio.Decode[everything]([]byte(data))
		require.ErrorContains(t, err, names)
		assert.NotContains(t, err.Error(), "4242")
	}
}

func TestDecodeExactRoundsNoNumber(t *testing.T) {
	data, err := jsonio.Encode(map[string]any{"n": []any{1, 0.1 + 0.25, 1.0 / 3, int64(1<<53 + 1), json.Number("0.10000000000000000001"), "<&>"}})
	require.NoError(t, err)
	got, err := jsonio.DecodeExact[map[string]any](data)
	require.NoError(t, err)
	assert.Equal(t, []any{1.0, 0.35, 1.0 / 3, json.Number("9007199254740993"), json.Number("0.10000000000000000001"), "<&>"}, got["n"])
}
