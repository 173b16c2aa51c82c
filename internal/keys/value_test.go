package keys_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/keys"
)

type payment struct {
	User     string  `json:"user"`
	Order    int64   `json:"order"`
	Sequence *int    `json:"sequence,omitempty"`
	Amount   int     `json:"amount"`
	Tip      int     `json:"tip,omitempty"`
	Fee      float64 `json:"fee,omitzero"`
	Note     string  `json:"note,omitempty"`
	Details  any     `json:"details,omitempty"`
}

func TestValueAndEventAgree(t *testing.T) {
	for _, c := range []struct{ key, fingerprint, event string }{
		{"[user, order]", "amount", `{"user":"u","order":9007199254740993,"amount":5}`},
		{"user", "amount", `{"user":"u","amount":0}`},
		{"user", "tip", `{"user":"u","tip":0}`},
		{"user", "fee", `{"user":"u","fee":0.0}`},
		{"user", "fee", `{"user":"u","fee":1e20}`},
		{"user", "note", `{"user":"u","note":""}`},
		{"user", "[amount, note]", `{"user":"u","amount":0}`},
		{"[user, sequence]", "", `{"user":"u","sequence":0}`},
		{"", "details", `{"user":"<é>","order":1,"details":{"zero":0,"none":null}}`},
	} {
		d := deriver(t, keys.Rules{KeyPath: c.key, FingerprintPath: c.fingerprint})
		want, err := d.FromEvent("t", []byte(c.event))
		require.NoError(t, err, c)
		var in payment
		require.NoError(t, json.Unmarshal([]byte(c.event), &in))
		for _, in := range []any{in, &in, json.RawMessage(c.event)} {
			got, err := d.FromValue("t", in)
			require.NoError(t, err, c)
			assert.Equal(t, want, got, c)
		}
	}
}

func TestLongStringsAndListsHashAsTheirJSON(t *testing.T) {
	integers := rapid.OneOf(rapid.Int64(), rapid.SampledFrom([]int64{0, 10, -1200, 1e18, math.MinInt64}))
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringN(1, 400, -1).Draw(t, "text") + strings.Repeat("\"", rapid.IntRange(0, 300).Draw(t, "quotes"))
		lines := rapid.SliceOfN(rapid.String(), 1, 40).Draw(t, "lines")
		in := struct {
			IDs    []int64
			Counts []int
			Lines  []string
			Text   string
			Quoted string `json:",string"`
			Any    map[string]any
		}{
			rapid.SliceOfN(integers, 10, 40).Draw(t, "ids"), rapid.SliceOfN(rapid.Int(), 10, 40).Draw(t, "counts"),
			lines, text, text, map[string]any{"b": text, "a": lines},
		}
		event, err := json.Marshal(in)
		require.NoError(t, err)
		for _, rules := range []keys.Rules{{}, {KeyPath: "Text"}, {FingerprintPath: "IDs[0]"}} {
			d, err := keys.New(keys.Rules{Name: "n", KeyPath: rules.KeyPath, FingerprintPath: rules.FingerprintPath})
			require.NoError(t, err)
			want, err := d.FromEvent("", event)
			require.NoError(t, err)
			got, err := d.FromValue("", in)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
	})
}

func TestLongStringsAndListsAreStillChecked(t *testing.T) {
	d, long := deriver(t, keys.Rules{}), strings.Repeat("a", 1<<20)
	for want, in := range map[string]any{
		"a string that is not UTF-8": long + "\xff",
		"not UTF-8, which JSON":      append(make([]string, 20), "\xff"),
		"limit of 32 MiB":            slices.Repeat([]any{long}, 40),
	} {
		_, err := d.FromValue("", in)
		assert.ErrorContains(t, err, want)
	}
}

func TestZeroAmountIsAFingerprintOfItsOwn(t *testing.T) {
	for _, path := range []string{"amount", "tip", "fee", "[tip, user]"} {
		d := deriver(t, keys.Rules{KeyPath: "user", FingerprintPath: path})
		zero, err := d.FromValue("", payment{User: "u"})
		require.NoError(t, err)
		five, err := d.FromToken("", "u", payment{User: "u", Amount: 5, Tip: 5, Fee: 5})
		require.NoError(t, err)
		assert.Equal(t, zero.Key, five.Key)
		assert.NotEmpty(t, zero.Fingerprint)
		assert.NotEqual(t, zero.Fingerprint, five.Fingerprint, path)
	}
	_, err := deriver(t, keys.Rules{KeyPath: "user", FingerprintPath: "amont"}).FromValue("", payment{User: "u"})
	assert.ErrorIs(t, err, fault.BadInput.Err)
}

func TestZeroKeepsItsPlaceInAList(t *testing.T) {
	const event = `[{"user":"a","tip":0},{"user":"b","tip":5},{"user":"c","tip":1}]`
	in := []payment{{User: "a"}, {User: "b", Tip: 5}, {User: "c", Tip: 1}}
	for _, path := range []string{"[*].tip", "[?tip < `2`].user"} {
		d := deriver(t, keys.Rules{KeyPath: path, FingerprintPath: path})
		want, err := d.FromEvent("", []byte(event))
		require.NoError(t, err)
		got, err := d.FromValue("", in)
		require.NoError(t, err)
		assert.Equal(t, want, got, path)
	}
	_, err := deriver(t, keys.Rules{KeyPath: "[*].order"}).FromValue("", in)
	assert.ErrorIs(t, err, fault.NoKey.Err)
}

func TestZeroFieldIsNoKey(t *testing.T) {
	for _, path := range []string{"order", "[user, order]", ""} {
		_, err := deriver(t, keys.Rules{KeyPath: path}).FromValue("", payment{})
		assert.ErrorIs(t, err, fault.NoKey.Err)
		assert.ErrorContains(t, err, "use a pointer")
	}
}

func TestNewFieldChangesNoKeyOrDefaultFingerprint(t *testing.T) {
	before := struct {
		User string `json:"user"`
	}{"u"}
	d := deriver(t, keys.Rules{})
	for _, derive := range []func(in any) (keys.Identity, error){
		func(in any) (keys.Identity, error) { return d.FromValue("", in) },
		func(in any) (keys.Identity, error) { return d.FromToken("", "t", in) },
	} {
		want, err := derive(before)
		require.NoError(t, err)
		got, err := derive(payment{User: "u"})
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestLostDataIsRefusedOnlyWhereItIsHashed(t *testing.T) {
	type hidden struct{ card string }
	for _, lossy := range []any{hidden{"a"}, "\xff", []any{hidden{"a"}}, map[string]string{"\xff": "a"}, func() {}} {
		in := payment{User: "u", Details: lossy}
		for _, rules := range []keys.Rules{
			{}, {KeyPath: "details"}, {KeyPath: "[user, to_string(details)]"}, {KeyPath: "values(@)"}, {KeyPath: "user", FingerprintPath: "details"},
		} {
			_, err := deriver(t, rules).FromValue("", in)
			assert.ErrorIs(t, err, fault.BadInput.Err, "%T %v", lossy, rules)
		}
		d := deriver(t, keys.Rules{KeyPath: "user"})
		_, err := d.FromToken("", "t", in)
		assert.ErrorIs(t, err, fault.BadInput.Err)
		_, err = d.FromValue("", in)
		assert.NoError(t, err)
	}
	_, err := deriver(t, keys.Rules{}).FromValue("", hidden{"a"})
	assert.ErrorIs(t, err, fault.BadInput.Err)
}

func TestRoundedIDIsRefused(t *testing.T) {
	var in map[string]any
	require.NoError(t, json.Unmarshal([]byte(`{"id":9007199254740993}`), &in))
	d := deriver(t, keys.Rules{KeyPath: "id"})
	_, err := d.FromValue("", in)
	assert.ErrorIs(t, err, fault.BadInput.Err)
	_, err = d.FromToken("", "t", in)
	assert.NoError(t, err)
}

func TestFilterSeesAZeroField(t *testing.T) {
	d := deriver(t, keys.Rules{KeyPath: "[?tip == `0`].user"})
	want, err := d.FromEvent("", []byte(`[{"user":"a","tip":0}]`))
	require.NoError(t, err)
	got, err := d.FromValue("", []payment{{User: "a"}})
	require.NoError(t, err)
	assert.Equal(t, want, got)

	_, err = deriver(t, keys.Rules{KeyPath: "[?order < `9`].order"}).FromValue("", []payment{{User: "a"}})
	assert.ErrorIs(t, err, fault.NoKey.Err)
}

func TestWhatJSONLeavesOutChangesNoKey(t *testing.T) {
	type meta struct {
		Trace string   `json:"-"`
		Tags  []string `json:",omitempty"`
		Note  string
		card  string
	}
	type request struct {
		ID   int
		Meta meta
		Hops [1]struct{ Meta meta }
	}
	d := deriver(t, keys.Rules{})
	want, err := d.FromValue("", request{ID: 1})
	require.NoError(t, err)
	for m, same := range map[*meta]bool{{Trace: "t"}: true, {Tags: []string{}}: true, {Note: "n"}: false, {Tags: []string{""}}: false} {
		for _, in := range []request{{ID: 1, Meta: *m}, {ID: 1, Hops: [1]struct{ Meta meta }{{*m}}}} {
			got, err := d.FromValue("", in)
			require.NoError(t, err)
			assert.Equal(t, same, want == got, "%+v", in)
		}
	}
	_, err = d.FromValue("", request{ID: 1, Meta: meta{card: "c"}})
	assert.ErrorIs(t, err, fault.BadInput.Err)
}
