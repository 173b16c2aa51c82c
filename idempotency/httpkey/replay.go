package httpkey

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/lambdaonce/lambdaonce/internal/gunzip"
	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
	"github.com/lambdaonce/lambdaonce/internal/http/requestkey"
)

// unstored are the headers that belong to one session or one connection.
var unstored = []string{
	"Set-Cookie", "Set-Cookie2", "Authentication-Info", replayedHeader,
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authentication-Info", "Proxy-Authorization", "Proxy-Connection",
	"TE", "Transfer-Encoding", "Upgrade",
}

// storable returns what is kept of a response to a request with these headers.
func storable(response *httpresponse.Response, request http.Header) *httpresponse.Response {
	connection := response.Values("Connection")
	dropped := func(field httpresponse.Field) bool {
		name := strings.TrimPrefix(field.Name, http.TrailerPrefix)
		return requestkey.HasName(unstored, name) || lists(connection, name)
	}
	negotiated := httpresponse.IsGzip(response.Values("Content-Encoding")) && acceptsGzip(request)
	if !negotiated && !slices.ContainsFunc(response.Fields, dropped) {
		return response
	}
	kept := *response
	kept.Negotiated, kept.Fields = negotiated, slices.DeleteFunc(slices.Clone(response.Fields), dropped)
	return &kept
}

// replay turns a stored response into the answer to a request with these headers.
func (p *protector) replay(stored *httpresponse.Response, request http.Header) *httpresponse.Response {
	if stored.Negotiated && !acceptsGzip(request) {
		if plain, err := gunzip.Bytes(stored.Body, int64(p.config.MaxResponseBytes)); err == nil {
			stored.Body, stored.Base64 = plain, false
			stored.Fields = slices.DeleteFunc(stored.Fields, func(field httpresponse.Field) bool {
				return requestkey.HasName([]string{"Content-Encoding", "Content-Length", "Content-Digest", "Repr-Digest"}, field.Name)
			})
		}
	}
	stored.Fields = append(stored.Fields, set(replayedHeader, "true"))
	return stored
}

func acceptsGzip(request http.Header) bool {
	byWildcard := false
	for item := range items(request["Accept-Encoding"]) {
		coding, weight, _ := strings.Cut(strings.ToLower(item), ";")
		q, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(weight), "q="), 64)
		switch accepted := err != nil || q > 0; strings.TrimSpace(coding) {
		case "gzip":
			return accepted
		case "*":
			byWildcard = accepted
		}
	}
	return byWildcard
}

// responseCodec writes the stored form.
type responseCodec struct{}

func (responseCodec) Encode(_ context.Context, _ string, response *httpresponse.Response) ([]byte, error) {
	return response.Encode(), nil
}

func (responseCodec) Decode(_ context.Context, _ string, data []byte) (*httpresponse.Response, error) {
	return httpresponse.Decode(data)
}
