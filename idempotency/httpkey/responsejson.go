package httpkey

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"unicode/utf8"

	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
)

// encode returns a response as Lambda's JSON. encoding/json writes all but the body,
// which it would copy three times and escape at half the speed.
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
	before, after := envelope[:start], envelope[start+bytes.IndexByte(envelope[start:], '"'):]

	appendBody, size := base64.StdEncoding.AppendEncode, base64.StdEncoding.EncodedLen(len(body))
	if !head.Base64 {
		appendBody, size = appendEscaped, len(body)
		for _, common := range []string{`"`, `\`, "\n", "\r", "\t"} {
			size += bytes.Count(body, []byte(common))
		}
	}
	return append(appendBody(append(make([]byte, 0, len(envelope)+size), before...), body), after...), nil
}

// An escape is what stands for one byte in a JSON string: up to six bytes, and above
// them their count.
type escape uint64

var escapes = func() (table [256]escape) {
	for c := range table {
		text := []byte{byte(c)}
		if c < ' ' || c == '"' || c == '\\' {
			quoted := canon.AppendQuoted(nil, string(text))
			text = quoted[1 : len(quoted)-1]
		}
		word := [8]byte{7: byte(len(text))}
		copy(word[:], text)
		table[c] = escape(binary.LittleEndian.Uint64(word[:]))
	}
	return table
}()

// appendEscaped appends UTF-8 text as the content of a JSON string. It does not branch
// on a quote, since a JSON body has one every few bytes.
func appendEscaped(dst, text []byte) []byte {
	const room = 1 << 10
	var buffer [room + 8]byte
	for len(text) > 0 {
		chunk, n := text[:min(len(text), room/8)], escape(0)
		for _, c := range chunk {
			e := escapes[c]
			binary.LittleEndian.PutUint64(buffer[n%room:][:8], uint64(e)) // The remainder only spares a bounds check.
			n += e >> 56
		}
		dst, text = append(dst, buffer[:n]...), text[len(chunk):]
	}
	return dst
}
