package canon_test

import (
	"crypto/sha256"
	"encoding/json"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/testing/jsontest"
)

func sum(t require.TestingT, text string) [32]byte {
	sum, err := canon.Sum([]byte(text))
	require.NoError(t, err, text)
	return sum
}

// built turns a value from encoding/json into one of canon's, which takes the other route to a sum.
func built(value any) any {
	switch v := value.(type) {
	case json.Number:
		if f, ok := canon.Float([]byte(v)); ok {
			return f
		}
		return canon.Number{Literal: string(v)}
	case []any:
		for i := range v {
			v[i] = built(v[i])
		}
	case map[string]any:
		for name := range v {
			v[name] = built(v[name])
		}
	}
	return value
}

func requireSameAsFullDecode(t require.TestingT, text string) {
	value, err := jsontest.Decode([]byte(text))
	require.NoError(t, err)
	want, err := canon.SumValue(nil, built(value))
	require.NoError(t, err)
	require.Equal(t, want, sum(t, text), text)

	normal, err := canon.Normal.Append(nil, rootOf(t, text))
	require.NoError(t, err)
	require.Equal(t, want, sum(t, string(normal)), text)
}

func rootOf(t require.TestingT, text string) canon.Node {
	doc, err := canon.Parse([]byte(text))
	require.NoError(t, err)
	return doc.Root()
}

func TestCanonicalForm(t *testing.T) {
	for text, want := range map[string]string{
		`[null, true, false, [], {}]`:        "[ntf[]{}]",
		`[0, -0.0, 0e5, 7, 1200, -12.50]`:    "[#;#;#;#7;#12e2;#-125e-1;]",
		`[0.001, 1E+400, 1e-12]`:             "[#1e-3;#1e400;#1e-12;]",
		`{"b": "\u00e9\n", "a": "", "B": 1}`: "{\"B\xff#1;\"a\xff\"\xff\"b\xff\"é\n\xff}",
		`"\ud83d\ude00 \ud83d\u0041"`:        "\"😀 \xed\xa0\xbdA\xff",
		`{"a": 1, "a": 1.0}`:                 "{\"a\xff#1;}",
	} {
		form, err := canon.Append(nil, rootOf(t, text))
		require.NoError(t, err)
		assert.Equal(t, want, string(form))
	}
}

func TestSumsAreEqualExactlyWhenValuesAre(t *testing.T) {
	values := jsontest.Values(2, rapid.SampledFrom([]string{"", "a", "a\x00", "A"}), rapid.SampledFrom([]any{
		nil, true, "", "a", "1", "n", json.Number("1"), json.Number("10e-1"), json.Number("10"), json.Number("0"), json.Number("-0"),
		json.Number("9007199254740992"), json.Number("9007199254740993"),
	}))
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		all := rapid.SliceOfN(values, 12, 12).Draw(t, "values")
		for _, a := range all {
			for _, b := range all {
				first, second := jsontest.Spell(random, a), jsontest.Spell(random, b)
				require.Equal(t, jsontest.Same(a, b), sum(t, first) == sum(t, second), "%s and %s", first, second)
			}
		}
	})
}

func TestAnySpellingSumsLikeItsFullDecode(t *testing.T) {
	numbers := rapid.StringMatching(`-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,20})?(e-?[0-9]{1,2})?`)
	scalars := rapid.OneOf(rapid.String().AsAny(), rapid.Map(numbers, func(s string) any { return json.Number(s) }))
	names := rapid.StringMatching(`(shared_start_)?[ab\x00é]{0,10}`)
	wide := rapid.Map(rapid.MapOfN(names, rapid.Bool().AsAny(), 25, 200), func(m map[string]any) any {
		prefixed := map[string]any{}
		for name, value := range m {
			prefixed["attribute."+name] = value
		}
		return []any{m, prefixed}
	})
	values := rapid.OneOf(jsontest.Values(3, rapid.OneOf(names, rapid.String()), scalars), wide)
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		value := values.Draw(t, "value")
		text := jsontest.Spell(random, value)
		requireSameAsFullDecode(t, text)
		require.Equal(t, sum(t, text), sum(t, jsontest.Spell(random, value)))
	})
}

func TestALargeValueSumsAsItsWholeForm(t *testing.T) {
	long := `["` + strings.Repeat(`text","`, 5000) + `", 1.0 , 2,true` + "\n" + `,null]`
	text := `{"a":` + long + `,"b":` + long + `,"b":` + long + `,"c":{"d":` + long + `,"d":` + long + `}}`
	form, err := canon.Append(nil, rootOf(t, text))
	require.NoError(t, err)
	assert.Equal(t, sha256.Sum256(form), sum(t, text))
	requireSameAsFullDecode(t, text)

	_, err = canon.Sum([]byte(`{"b":` + long + `,"b":["other",` + long[len(`["text",`):] + `}`))
	assert.ErrorIs(t, err, canon.ErrDuplicate)
}

func TestNumbersInARowSumLikeTheirFullDecode(t *testing.T) {
	elements := rapid.StringMatching(`[ \n]?(-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,3}|e1)?|[1-9][0-9]{0,18}|null|"1,2") ?`)
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(elements, 0, 40).Draw(t, "elements")
		text := "[" + strings.Join(all, ",") + "]"
		requireSameAsFullDecode(t, text)
		require.Equal(t, len(all), rootOf(t, text).Len())
	})
}

func TestQuotedTextReadsBackAtEveryAlignment(t *testing.T) {
	pieces := rapid.SampledFrom([]string{`"`, `\`, "\n", "\x01", "\x7f", "/", "a", "abcdefg", "é", "퀴", "😀", "\xed\xa0\xbd."})
	spelled := strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", `\n`, "\x01", `\u0001`, "\xed\xa0\xbd", `\ud83d`)
	inASCII := strings.NewReplacer("\x7f", `\u007f`, "é", `\u00e9`, "퀴", `\ud034`, "😀", `\ud83d\ude00`)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 0, 30).Draw(t, "pieces"), "")
		want := `"` + spelled.Replace(text) + `"`
		require.Equal(t, want, string(canon.AppendQuoted(nil, text)))
		python, err := canon.Python.Append(nil, text)
		require.NoError(t, err)
		require.Equal(t, inASCII.Replace(want), string(python))
	})
}

func TestEscapesAreReadAtEveryAlignment(t *testing.T) {
	pieces := rapid.SampledFrom([]string{`\"`, `\"`, `\"`, `\\`, `\n`, `\u0022`, "a", "abc", "abcdefg", "é"})
	faults := rapid.SampledFrom([]string{"", "", `"`, `\`, "\n", "\xff"})
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(pieces, 0, 30).Draw(t, "pieces")
		fault := faults.Draw(t, "fault")
		for at := range len(all) + 1 {
			text := `["` + strings.Join(all[:at], "") + fault + strings.Join(all[at:], "") + `","next \"one\""]`
			if json.Valid([]byte(text)) && utf8.ValidString(text) {
				requireSameAsFullDecode(t, text)
			} else {
				_, err := canon.Sum([]byte(text))
				require.Error(t, err, text)
			}
		}
	})
}

func TestSampleEventsKeepTheirSumWhenRespelled(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	checked := 0
	for _, file := range jsontest.ModuleFiles(t, "github.com/aws/aws-lambda-go", "events/testdata/*.json") {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		if !json.Valid(text) {
			continue
		}
		value, err := jsontest.Decode(text)
		require.NoError(t, err)
		assert.Equal(t, sum(t, string(text)), sum(t, jsontest.Spell(random, value)), file)
		checked++
	}
	assert.Greater(t, checked, 90)
}

func FuzzSum(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2.5e+3,true,false,null],"b":{"\u0061":"\"\\\/\b\f\n\r\té"}}`, `{"a":1,"a":2}`, `"\ud800"`, ` [ ] `, `0`,
		``, `-`, `01`, `1.`, `1e`, `.5`, `+1`, `tru`, `nulll`, `[1,]`, `[1}`, `{"a"}`, `{"a":1,}`, `{a:1}`, `[]]`, `1,2`, "1\x00",
		`"a`, `"\x"`, `"\u12"`, `"\`, "\"\n\"", "\"12345678\t\"", "\"\xff\"", "\"é\xc3\"", "\"\xed\xa0\x80\"", "\ufeff1",
	} {
		f.Add(seed)
	}
	// encoding/json turns lone surrogates into U+FFFD, and a rewritten exponent may pass the limit.
	incomparable := regexp.MustCompile(`(?i)\\ud[89a-f]|e[+-]?[0-9]{9}`)
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := canon.Parse([]byte(text))
		require.Equal(t, json.Valid([]byte(text)) && utf8.ValidString(text), err == nil, err)
		if err != nil {
			return
		}
		assert.Equal(t, strings.Trim(text, " \t\r\n"), string(doc.Root().Raw()))
		if _, err := canon.Sum([]byte(text)); err == nil && !incomparable.MatchString(text) {
			requireSameAsFullDecode(t, text)
		}
	})
}
