package headerkey_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/http/headerkey"
)

var longest = strings.Repeat("k", headerkey.MaxLength)

var accepted = map[string]string{
	`abc`:                         "abc",
	`"abc"`:                       "abc",
	" \tabc ":                     "abc",
	` "abc" `:                     "abc",
	`Order 7/A=;x`:                "Order 7/A=;x",
	`" a "`:                       " a ",
	`"a,b"`:                       "a,b",
	`"a\"b\\c"`:                   `a"b\c`,
	`a"b\c`:                       `a"b\c`,
	`abc, "abc" ,abc`:             "abc",
	longest:                       longest,
	`"abc";v=1`:                   "abc",
	`"abc"; a;b=?0;c=:aGk=:`:      "abc",
	`"abc";n="x;,\"";d=%"y", abc`: "abc",
	`"` + longest + `"`:           longest,
	`"` + strings.Repeat(`\\`, headerkey.MaxLength) + `"`: strings.Repeat(`\`, headerkey.MaxLength),
}

var refused = map[string]string{
	``:                   "empty",
	`""`:                 "empty",
	`"  "`:               "empty",
	`abc,`:               "empty",
	`abc,abd`:            "more than one key",
	`"abc`:               "not closed",
	`"abc\"`:             "not closed",
	`"abc\`:              "backslash",
	`"a\nb"`:             "backslash",
	`"abc"d`:             "closing quote",
	`"abc";v="1`:         "not closed",
	`"abc";v=1, "abd"`:   "more than one key",
	"clé":                "printable ASCII",
	"a\r\nb":             "printable ASCII",
	"\"a\xff\"":          "printable ASCII",
	longest + "k":        "longer than 255",
	`"` + longest + `k"`: "longer than 255",
}

func TestQuotedAndBareValuesGiveTheKey(t *testing.T) {
	for value, want := range accepted {
		key, err := headerkey.Parse(value)
		assert.NoError(t, err, value)
		assert.Equal(t, want, key, value)
	}
}

func TestAMalformedValueIsRefusedWithItsCause(t *testing.T) {
	for value, cause := range refused {
		key, err := headerkey.Parse(value)
		assert.ErrorContains(t, err, cause, value)
		assert.Empty(t, key)
	}
}

func TestAHugeValueIsRefusedUnread(t *testing.T) {
	huge := `"` + strings.Repeat(`\\`, 8<<20)
	var err error

	allocations := testing.AllocsPerRun(1, func() { _, err = headerkey.Parse(huge) })

	assert.ErrorContains(t, err, "longer than 255")
	assert.Zero(t, allocations)
}

func FuzzParse(f *testing.F) {
	for _, cases := range []map[string]string{accepted, refused} {
		for value := range cases {
			f.Add(value)
		}
	}
	f.Fuzz(func(t *testing.T, value string) {
		key, err := headerkey.Parse(value)
		if err != nil {
			require.Empty(t, key)
			return
		}
		require.Regexp(t, `^[ -~]{1,255}$`, key)
		// On printable ASCII, Go's quoting is that of RFC 9651.
		for _, spelling := range []string{strconv.Quote(key), strconv.Quote(key) + ", " + strconv.Quote(key)} {
			again, err := headerkey.Parse(spelling)
			require.NoError(t, err)
			require.Equal(t, key, again)
		}
		if trimmed := strings.Trim(value, " \t"); trimmed[0] != '"' && !strings.Contains(value, ",") {
			require.Equal(t, trimmed, key)
		}
	})
}
