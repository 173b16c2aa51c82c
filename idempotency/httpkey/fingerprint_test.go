package httpkey_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	. "github.com/lambdaonce/lambdaonce/internal/testing/httpsuite"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

const formType = "application/x-www-form-urlencoded"

func form(body string) Request { return Request{ContentType: formType, Body: body} }

func multipartOf(boundary string, parts ...string) Request {
	line := "--" + boundary
	return Request{
		ContentType: "multipart/form-data; boundary=" + boundary,
		Body:        line + "\r\n" + strings.Join(parts, "\r\n"+line+"\r\n") + "\r\n" + line + "--\r\n",
	}
}

func part(parameters, content string) string {
	return "Content-Disposition: form-data; " + parameters + "\r\n\r\n" + content
}

func TestWhichRequestsAreTheSame(t *testing.T) {
	zipped := http.Header{"Content-Encoding": {"gzip"}}
	name, file := part(`name="a"`, "1"), part(`name="f"; filename="x.csv"`, "1,2\r\n")
	withUnixLines, cutShort := multipartOf("b", name, part(`name="b"`, "2")), multipartOf("b", name, file)
	withUnixLines.Body = strings.ReplaceAll(withUnixLines.Body, "\r\n", "\n")
	cutShort.Body = strings.TrimSuffix(cutShort.Body, "--b--\r\n")

	// Requests are the same within a group, and differ between groups.
	groups := [][]Request{
		{{}, form(""), {ContentType: "text/plain"}, {Target: "/orders?"}, {Target: "/%6frders?&"}},
		{{Target: "/orders/"}}, {{Target: "/Orders"}},
		{{Target: "/a/b"}}, {{Target: "/a%2Fb"}, {Target: "/a%2fb"}}, {{Target: "/a%252Fb"}},
		{{Target: "/?a=1&a=2&b"}, {Target: "/?b=&a=1&a=2"}}, {{Target: "/?a=2&a=1&b"}},
		{{Target: "/?a=%zz"}}, {{Target: "/?a=%zy"}}, {{Target: "/?a=%25zz"}},
		{
			{Body: `{"a":1,"b":"é"}`}, {Body: "\uFEFF{\r\n\t\"b\": \"\\u00e9\", \"a\": 1.0 }\n"}, form(` {"b":"é","a":1}`),
			{Body: `{"b":"é","a":1}`, ContentType: "Application/Merge-Patch+JSON ; charset=utf-8"},
			{Body: `{"b":"é","a":1}`, Header: http.Header{"Content-Type": nil}},
			{Body: Gzipped(`{"a":1,"b":"é"}`, 0), Header: zipped}, {Body: Gzipped(`{"b":"é","a":1}`, 9), Header: zipped},
		},
		{{Body: `{"a":1,"b":"é"}`, ContentType: "text/plain"}}, {{Body: `{"b":"é","a":1}`, ContentType: "text/plain"}},
		{{Body: "9007199254740992"}}, {{Body: "9007199254740993"}}, {{Body: "[1,2]"}}, {{Body: "[2,1]"}},
		{{Body: `{"a":1,"a":2}`}}, {{Body: `{"a":2,"a":1}`}}, {{Body: `{"a":`}}, {{Body: `{"b":`}},
		{{Body: "not gzip", Header: zipped}}, {{Body: "nor this", Header: zipped}},
		{form("a=x+y&b=%C3%A9"), form("b=é&a=x%20y&")}, {form("a=x%2By&b=é")}, {form("ab=c")}, {form("a=bc")},
		{form(strings.Repeat("a&", 10_000) + "b")}, {form(strings.Repeat("a&", 10_000) + "c")},
		{
			multipartOf("one", name, file), multipartOf("two", file, name),
			multipartOf("b", "content-disposition: form-data;NAME=a\r\n\r\n1", part("filename=x.csv; name=f", "1,2\r\n")),
		},
		{multipartOf("b", name, part(`name="f"; filename="y.csv"`, "1,2\r\n"))},
		{multipartOf("b", name, part(`name="f"; filename="x.csv"`, "1,3\r\n"))},
		{multipartOf("b", name, "Content-Type: text/csv\r\n"+file)},
		{multipartOf("b", name)}, {cutShort},
		{withUnixLines, multipartOf("c", part("name=b", "2"), name)},
		{multipartOf("b", name, part("name=a", "2"))}, {multipartOf("b", part("name=a", "2"), name)},
		{{ContentType: "multipart/form-data; boundary=b", Body: "one"}}, {{ContentType: "multipart/form-data; boundary=b", Body: "two"}},
	}
	var shop Orders
	send := inMemory(t, httpkey.Config{Mode: httpkey.Hybrid}, shop.Create)
	for _, group := range groups {
		first := send(group[0])
		require.Equal(t, http.StatusCreated, first.Status)
		require.False(t, first.Replayed(), "%.200v", group[0])
		for _, r := range group {
			assert.Equal(t, first.Body, send(r).Body, "%.200v", r)
		}
	}
	assert.Len(t, groups, shop.Count())
}

func TestFormsAreTheSameExactlyWhenGoReadsThemSo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "b", "%61", "=", "&", "&", "+", "%20", "%2B", "%26", "%3d", "%", "%6", "1"}
	send := inMemory(t, httpkey.Config{Mode: httpkey.Hybrid}, new(Orders).Create)
	orderOf, meaningOf := map[string]string{}, map[string]string{}
	for range 5000 {
		var body strings.Builder
		for range 1 + random.IntN(6) {
			body.WriteString(pieces[random.IntN(len(pieces))])
		}
		meaning := "malformed " + body.String()
		if values, err := url.ParseQuery(body.String()); err == nil {
			meaning = values.Encode()
		}
		order := send(form(body.String())).Body
		if _, seen := orderOf[meaning]; !seen {
			require.Empty(t, meaningOf[order], body.String())
			orderOf[meaning], meaningOf[order] = order, meaning
		}
		require.Equal(t, orderOf[meaning], order, body.String())
	}
}

// A changed fingerprint refuses every retry under way, and a changed key repeats it.
func TestStoredKeysAndFingerprintsArePinned(t *testing.T) {
	sum := func(text string) string {
		digest := sha256.Sum256([]byte(text))
		return string(digest[:])
	}
	hexSum := func(text string) string { return hex.EncodeToString([]byte(sum(text))) }
	const (
		head   = "\x04POST\x07/orders\x01f"
		length = "\x00\x00\x00\x00\x00\x00\x00"
		caller = length + "\x00" + length + "\x05alice"
		object = "{\"id\xff\"7\xff}"
	)
	event := "d" + caller + length + "\x20" + sum("\x00s\"7\xff")
	for _, c := range []struct {
		Request
		httpkey.Config
		key, fingerprint string
	}{
		{Request{Key: "k", Body: "x"}, httpkey.Config{}, "c" + caller + length + "\x01k", head + "bx"},
		{Request{Target: "/%41%2f?b=2&a=+"}, httpkey.Config{}, "", "\x04POST\x05/A%2F\x09f\x01a\x01 \x01b\x012b"},
		{form("b=2&a=1"), httpkey.Config{}, "", head + "f\x01a\x011\x01b\x012"},
		{multipartOf("b", part("name=a", "1")), httpkey.Config{}, "",
			head + "m\x01a\x20" + sum("\x13Content-Disposition\x12\x00\x09form-data\x04name\x01a\x001")},
		{Request{Body: `{"id":"7"}`}, httpkey.Config{KeyPath: "id"}, "d" + caller + length + "\x20" + sum("\x04POST\x07/orderss\"7\xff"), head + "j" + object},
		{Request{Key: "k", Body: `{"id":"7"}`}, httpkey.Config{FingerprintPath: "id"}, "c" + caller + length + "\x01k", head + "s\"7\xff"},
		{Request{Body: `{"id":"7"}`}, httpkey.Config{Mode: httpkey.Webhook, KeyPath: "id", FingerprintPath: "@"}, event, "\x00s" + object},
		{Request{Header: http.Header{"Webhook-Id": {"7"}}, Body: "true"}, httpkey.Config{Mode: httpkey.Webhook, FingerprintPath: "@"}, event, "\x00st"},
	} {
		if c.key == "" {
			c.key = "d" + caller + length + "\x20" + sum(c.fingerprint)
		}
		store := memstore.New()
		c.Store, c.Mode = store, cmp.Or(c.Mode, httpkey.Hybrid)
		key := inMemory(t, c.Config, func(ctx context.Context, _ string) Response {
			return Response{Status: http.StatusOK, Body: idempotency.AttemptFrom(ctx).Key}
		})(c.Request).Body

		assert.Equal(t, "api#http:"+hexSum(c.key), key)
		record, err := store.Get(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, hexSum(c.fingerprint), record.Fingerprint)
		assert.Equal(t, "\x00http1\x00\xc8\x01\x00\x49"+key, string(record.Data))
	}
}

func TestAPrefixThatARouterStripsStillCounts(t *testing.T) {
	h, mux := Protect(t, httpkey.Config{}, App(new(Orders).Create)), http.NewServeMux()
	mux.Handle("/eu/", http.StripPrefix("/eu", h))
	mux.Handle("/us/", http.StripPrefix("/us", h))
	for _, send := range []Client{ClientOf(t, StartServer(t, mux)), restAPI.client(t, httpkey.Lambda(mux))} {
		assert.Equal(t, "order 1", send(Request{Key: "k", Target: "/eu/orders"}).Body)
		AssertProblem(t, send(Request{Key: "k", Target: "/us/orders"}), http.StatusUnprocessableEntity, "key_reused")
	}
}
