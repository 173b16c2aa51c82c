package httpresponse_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
)

// Stored records hold these bytes. Never change them: add a version.
const version1 = "\x00http1" + "\x03" + "\xc9\x01" + "\x03" +
	"=\x08Location\x01\x02/a" +
	"+\x04Vary\x02\x06Accept\x00" +
	"-\x06Server\x00" +
	"\x03o\xffk"

func sample() *httpresponse.Response {
	return &httpresponse.Response{Status: 201, Base64: true, Negotiated: true, Body: []byte("o\xffk"), Fields: []httpresponse.Field{
		{Action: httpresponse.Set, Name: "Location", Values: []string{"/a"}},
		{Action: httpresponse.Add, Name: "Vary", Values: []string{"Accept", ""}},
		{Action: httpresponse.Delete, Name: "Server"},
	}}
}

func TestVersion1IsPinned(t *testing.T) {
	assert.Equal(t, version1, string(sample().Encode()))

	decoded, err := httpresponse.Decode([]byte(version1))
	require.NoError(t, err)
	assert.Equal(t, sample(), decoded)
}

func TestLongHeadersSurvive(t *testing.T) {
	for size := range 1000 {
		long := sample()
		long.Fields[0].Values = []string{strings.Repeat("x", size)}
		decoded, err := httpresponse.Decode(long.Encode())
		require.NoError(t, err)
		require.Equal(t, long, decoded)
	}
}

func TestDamageIsAnError(t *testing.T) {
	damaged := []string{
		version1 + "x", `{"status":200}`,
		strings.Replace(version1, "http1", "http2", 1),
		strings.Replace(version1, "http1\x03", "http1\x04", 1),
		strings.Replace(version1, "\xc9\x01", "\x64", 1),
		strings.Replace(version1, "=", "?", 1),
	}
	for size := range len(version1) {
		damaged = append(damaged, version1[:size])
	}
	for _, data := range damaged {
		_, err := httpresponse.Decode([]byte(data))
		assert.Error(t, err, "%q", data)
	}
}

func TestApplyKeepsWhatOthersSet(t *testing.T) {
	header := http.Header{"Location": {"/old"}, "Vary": {"Origin"}, "Server": {"x"}, "X-Request-Id": {"2"}}

	sample().Apply(header)

	assert.Equal(t, http.Header{"Location": {"/a"}, "Vary": {"Origin", "Accept", ""}, "X-Request-Id": {"2"}}, header)
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(version1))
	f.Fuzz(func(t *testing.T, data []byte) {
		if first, err := httpresponse.Decode(data); err == nil {
			second, err := httpresponse.Decode(first.Encode())
			require.NoError(t, err)
			assert.Equal(t, first, second)
		}
	})
}
