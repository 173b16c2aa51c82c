package keys_test

import (
	"crypto/md5"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// pythonKey is the key of the text that Python's json.dumps writes.
func pythonKey(dumped string) string { return fmt.Sprintf("charge#%x", md5.Sum([]byte(dumped))) }

func TestPythonReadsAnUnquotedLiteralAsAString(t *testing.T) {
	const event = `{"a":[{"name":"order","id":1},{"name":"big order ","id":2},{"name":"12","id":3},{"name":12,"id":4},{"name":"it's` + "`" + `","id":5}]}`
	for literal, id := range map[string]string{"`order`": "1", "` big order `": "2", "`\"12\"`": "3", "`12`": "4", "`it's\\``": "5"} {
		path := "a[?name==" + literal + "].id | [0]"
		got, err := deriver(t, keys.Rules{KeyPath: path, Format: persistence.PowertoolsPython}).FromEvent("", []byte(event))
		require.NoError(t, err, path)
		assert.Equal(t, pythonKey(id), got.Key, path)
	}
	for _, literal := range []string{"`NaN`", "`[Infinity]`", "`say \"hi\"`"} {
		_, err := keys.New(keys.Rules{Name: "n", KeyPath: "a[?name==" + literal + "]", Format: persistence.PowertoolsPython})
		assert.ErrorContains(t, err, "literal "+literal)
	}
}

func TestOtherFormatsSayHowToQuoteALiteral(t *testing.T) {
	for _, format := range []persistence.Format{persistence.Native, persistence.PowertoolsTypeScript} {
		_, err := keys.New(keys.Rules{Name: "n", KeyPath: "a[?name==`order`]", Format: format})
		assert.ErrorContains(t, err, "literal `order` is not JSON: a string goes in single quotes, as in 'order'")
	}
}

func TestPythonHashesADecimalAsItsText(t *testing.T) {
	d := deriver(t, keys.Rules{KeyPath: "[id, amount]", Format: persistence.PowertoolsPython})
	want := pythonKey(`["o-1", "10.50"]`) // Decimal("10.50")

	got, err := d.FromEvent("", []byte(`{"id":"o-1","amount":"10.50"}`))
	require.NoError(t, err)
	assert.Equal(t, want, got.Key)

	got, err = d.FromValue("", struct {
		ID     string      `json:"id"`
		Amount json.Number `json:"amount,string"`
	}{"o-1", "10.50"})
	require.NoError(t, err)
	assert.Equal(t, want, got.Key)

	// Decimal(str(10.50)) has been a float, and has lost its last zero.
	d = deriver(t, keys.Rules{KeyPath: "[id, to_string(amount)]", Format: persistence.PowertoolsPython})
	got, err = d.FromEvent("", []byte(`{"id":"o-1","amount":10.50}`))
	require.NoError(t, err)
	assert.Equal(t, pythonKey(`["o-1", "10.5"]`), got.Key)
}
