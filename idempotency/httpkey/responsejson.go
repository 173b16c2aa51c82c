package httpkey

import (
	"bytes"
	"encoding/base64"
	"unicode/utf8"
	"unsafe"

	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
)

// encode returns a response as Lambda's JSON. encoding/json writes all but the body,
// which it would copy three times.
func (f front[E, R]) encode(event *E, response *httpresponse.Response) ([]byte, error) {
	head, body := *response, response.Body
	head.Body, head.Base64 = []byte("placeholder"), response.Base64 || !utf8.Valid(body)
	envelope, err := jsonio.Encode(f.write(event, &head))
	if err != nil {
		return nil, err
	}
	// A header may have the same name, but the headers come first.
	const member = `"body":"`
	start := bytes.LastIndex(envelope, []byte(member)) + len(member)
	end := start + bytes.IndexByte(envelope[start:], '"')

	if head.Base64 {
		out := append(make([]byte, 0, len(envelope)+base64.StdEncoding.EncodedLen(len(body))), envelope[:start]...)
		return append(base64.StdEncoding.AppendEncode(out, body), envelope[end:]...), nil
	}
	size := len(envelope) + len(body)
	for _, escaped := range []string{`"`, `\`, "\n", "\r", "\t"} {
		size += bytes.Count(body, []byte(escaped))
	}
	out := append(make([]byte, 0, size), envelope[:start-1]...)
	return append(canon.AppendQuoted(out, unsafe.String(unsafe.SliceData(body), len(body))), envelope[end+1:]...), nil
}
