package keys_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/persistence"
)

func load(t *testing.T, file string, into any) {
	t.Helper()
	text, err := os.ReadFile("../../testdata/" + file)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, into))
}

// A changed key repeats a payment: add to the golden file, but never edit it.
func TestNativeKeysNeverChange(t *testing.T) {
	var cases []struct {
		From, Tenant, Scope, KeyPath, FingerprintPath, Event, Key, Fingerprint string
		Bytes                                                                  []byte
	}
	load(t, "keys/v1.json", &cases)
	require.NotEmpty(t, cases)
	for _, c := range cases {
		d := deriver(t, keys.Rules{KeyPath: c.KeyPath, FingerprintPath: c.FingerprintPath})
		var got keys.Identity
		var err error
		switch c.From {
		case "event":
			got, err = d.FromEvent(c.Tenant, []byte(c.Event))
		case "token":
			got, err = d.FromToken(c.Tenant, string(c.Bytes), json.RawMessage(c.Event))
		case "client":
			got.Key = d.ClientKey(c.Tenant, c.Scope, string(c.Bytes))
		case "digest":
			got.Key = d.DerivedKey(c.Tenant, c.Scope, c.Bytes)
		}
		require.NoError(t, err)
		assert.Equal(t, keys.Identity{Key: c.Key, Fingerprint: c.Fingerprint}, got, c)
	}
}

var languages = map[string]persistence.Format{"python": persistence.PowertoolsPython, "typescript": persistence.PowertoolsTypeScript}

func TestKeysThatPowertoolsStored(t *testing.T) {
	const lossy = "too large or too precise"
	missing := map[string]bool{
		"whole-empty-object": true, "empty-string": true, "null": true, "empty-array": true,
		"list-one-null": true, "list-all-null": true, "hash-all-null": true, "no-match": true,
	}
	refused := map[string]map[string]string{
		"python": {"float-overflow": lossy, "keys-duplicate": "one name twice", "to-string": "to_string()"},
		"typescript": {
			"float-overflow": lossy, "keys-duplicate": "one name twice", "to-string": "to_string()", "keys-proto": "__proto__",
			"float-1e16": lossy, "float-1e21": lossy, "int-2p53": lossy, "int-2p53-plus1": lossy, "int-30digits": lossy,
		},
	}
	var vectors struct{ Cases []map[string]string }
	load(t, "powertools-vectors.json", &vectors)
	require.Len(t, vectors.Cases, 48)
	for language, format := range languages {
		for _, c := range vectors.Cases {
			t.Run(language+"/"+c["name"], func(t *testing.T) {
				d := deriver(t, keys.Rules{Name: c[language+"_prefix"], KeyPath: c["jmespath"], Format: format})
				id, err := d.FromEvent("", []byte(c["event_json_text"]))
				switch reason := refused[language][c["name"]]; {
				case missing[c["name"]]:
					assert.ErrorIs(t, err, fault.NoKey.Err)
				case reason != "":
					assert.ErrorIs(t, err, fault.BadInput.Err)
					assert.ErrorContains(t, err, reason)
				default:
					require.NoError(t, err)
					assert.Equal(t, c[language+"_key"], id.Key)
				}
			})
		}
	}
}

func TestFingerprintsThatPowertoolsStored(t *testing.T) {
	var vectors struct {
		Items map[string]struct {
			Validated struct {
				Completed map[string]struct{ S string }
			} `json:"simple_validation"`
		}
	}
	load(t, "powertools-vectors.json", &vectors)
	for language, name := range map[string]string{"python": "fn.app.handler", "typescript": "fn"} {
		item := vectors.Items[language].Validated.Completed
		want := keys.Identity{Key: item["id"].S, Fingerprint: item["validation"].S}
		d := deriver(t, keys.Rules{Name: name, KeyPath: "id", FingerprintPath: "amount", Format: languages[language]})

		got, err := d.FromEvent("", []byte(`{"id":"order-1","amount":100}`))
		require.NoError(t, err)
		assert.Equal(t, want, got)
		got, err = d.FromToken("", "order-1", payment{Amount: 100})
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestPowertoolsFormatsRefuseWhatTheyWouldConfuse(t *testing.T) {
	for _, format := range languages {
		d := deriver(t, keys.Rules{KeyPath: "user", FingerprintPath: "amount", Format: format})
		_, err := d.FromEvent("tenant", []byte(`{"user":"u","amount":1}`))
		assert.ErrorIs(t, err, fault.BadInput.Err)
		assert.ErrorContains(t, err, "tenant ID")
		_, err = d.FromToken("tenant", "t", payment{})
		assert.ErrorContains(t, err, "tenant ID")
		_, err = d.FromToken("", "\xff", payment{})
		assert.ErrorIs(t, err, fault.BadInput.Err)
		_, err = d.FromEvent("", []byte(`{"user":"u","amount":0.10000000000000001}`))
		assert.ErrorContains(t, err, "too precise")
	}
}

func TestValueGetsThePowertoolsKeyOfItsEventOrNone(t *testing.T) {
	for _, c := range []struct {
		path, event string
		refusedIn   []persistence.Format
	}{
		{"[user, order]", `{"user":"u","order":1,"amount":0}`, nil},
		{"[user, fee]", `{"user":"u","fee":1.5}`, nil},
		{"[user, fee]", `{"user":"u","fee":1.0}`, []persistence.Format{persistence.PowertoolsPython}},
		{"", `{"user":"u","order":1,"amount":0}`, []persistence.Format{persistence.PowertoolsPython, persistence.PowertoolsTypeScript}},
		{"[user, tip || 'none']", `{"user":"u","tip":0}`, []persistence.Format{persistence.PowertoolsPython, persistence.PowertoolsTypeScript}},
	} {
		for _, format := range languages {
			var in payment
			require.NoError(t, json.Unmarshal([]byte(c.event), &in))
			d := deriver(t, keys.Rules{KeyPath: c.path, Format: format})
			want, err := d.FromEvent("", []byte(c.event))
			require.NoError(t, err)
			if got, err := d.FromValue("", in); err != nil {
				assert.ErrorIs(t, err, fault.BadInput.Err)
				assert.Contains(t, c.refusedIn, format, c)
			} else {
				assert.Equal(t, want, got, c)
				assert.NotContains(t, c.refusedIn, format, c)
			}
		}
	}
}
