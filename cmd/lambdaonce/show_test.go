package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
	"github.com/lambdaonce/lambdaonce/persistence"
)

func TestShowsEachKindOfOutcome(t *testing.T) {
	w := newWorld(t)
	_, err := w.invoke(order, failing(idempotency.Final(fmt.Errorf("charging: %w", errors.New("declined")))))
	require.Error(t, err)
	assert.Contains(t, w.onOrder("show").stdout, "Final error  wrapError: charging: declined\nWraps        errorString: declined\n")

	long := strings.Repeat("x", 100)
	for _, c := range []struct{ encoding, data, text, json string }{
		{"", `{"a":[1.50]}`, "Result       {\"a\":[1.50]}\n", `"result":{"json":{"a":[1.50]}}`},
		{"", `["` + long + `"]`, "Result       [\n               \"" + long + "\"\n             ]\n", long},
		{"", strings.Repeat(long, 50), "x… (5007 bytes; --json prints all)\n", `{"text":"` + strings.Repeat(long, 50) + `"}`},
		{"", "\xff\x00", "Result       (base64) /wA=\n", `"result":{"base64":"/wA="}`},
		{"lost", "", "Result       lost: ", `"resultLost":true`},
	} {
		w.rewrite(func(r *persistence.Record) { r.Encoding, r.Data = c.encoding, []byte(c.data) })
		assert.Contains(t, w.onOrder("show").stdout, c.text)
		assert.Contains(t, w.onOrder("show", "--json").stdout, c.json)
	}
}

func TestARecordIsShownThoughItsPartsAreGone(t *testing.T) {
	w := newWorld(t)
	w.mustInvoke(order, returning(noise(2*persistence.MaxData)))
	w.rewrite(func(r *persistence.Record) { r.Owner = "other" })

	out := w.onOrder("show")
	assert.Equal(t, exitFailed, out.code)
	assert.Contains(t, out.stdout, "State        completed")
	assert.Contains(t, out.stderr, "is missing")
}

func isHarmless(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) })
}

func TestStoredTextCannotControlTheTerminal(t *testing.T) {
	const hostile = "\x1b[2J\u009b2J\u202e\x7f\r\nforged"
	quoted, err := json.Marshal(hostile)
	require.NoError(t, err)
	response := httpresponse.Response{Status: 200, Body: []byte(hostile), Fields: []httpresponse.Field{
		{Action: httpresponse.Set, Name: hostile, Values: []string{hostile + "\x9b"}},
	}}
	w := newWorld(t)
	w.mustInvoke(order, returning("1"))
	key := w.mustOnOrder("show").Key

	for i, c := range [][2]string{
		{"", hostile}, {"", string(quoted)}, {"", string(response.Encode())}, {"", fmt.Sprintf("[%s,%[1]s,%[1]s,%[1]s,%[1]s]", quoted)},
		{"failure", fmt.Sprintf(`{"type":%s,"message":%[1]s}`, quoted)}, {hostile, "unknown"},
	} {
		w.rewrite(func(r *persistence.Record) {
			r.Fingerprint, r.Revision, r.Encoding, r.Data = hostile, hostile, c[0], []byte(c[1])
		})
		require.NoError(t, w.config.Store.Put(t.Context(),
			persistence.Record{Key: fmt.Sprint(hostile, i), Status: persistence.InProgress}, persistence.Condition{}))
		for _, out := range []output{
			w.run("show", key), w.run("show", key, "--json"), w.run("list"), w.run("list", "--json"), cli(string(quoted), "key", "--name", "n"),
		} {
			all := out.stdout + out.stderr
			assert.Contains(t, all, "forged")
			assert.True(t, isHarmless(all), "%q", all)
			assert.NotRegexp(t, `\n *forged`, all)
		}
	}
}

func TestEscapingKeepsTheMeaningOfJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var read string
		text := rapid.String().Draw(t, "text")
		quoted, err := json.Marshal(text)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal([]byte(printable(string(quoted))), &read))
		require.Equal(t, text, read)
		require.True(t, isHarmless(printable(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))))
	})
}
