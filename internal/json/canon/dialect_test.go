package canon_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
)

func TestDialects(t *testing.T) {
	for _, c := range []struct {
		dialect    canon.Dialect
		text, want string
	}{
		{canon.Normal, `[1e20, 1e21, 1.50, 1e-6, 12e-8, -0, 9007199254740993]`, `[100000000000000000000,1e+21,1.5,0.000001,1.2e-7,0,9007199254740993]`},
		{canon.Python, `{"b":[1e15,1e16,12e-8],"a":"é","a":"\u00e9"}`, `{"a": "\u00e9", "b": [1000000000000000.0, 1e+16, 1.2e-07]}`},
		{canon.TypeScript, `{"B":1,"a":2,"10":3,"9":4}`, `{"9":4,"10":3,"a":2,"B":1}`},
		{canon.TypeScript, `{"İ":1,"ia":2,"j":3}`, `{"ia":2,"İ":1,"j":3}`},
		{canon.TypeScript, `{"ασ":1,"ΑΣ":2}`, `{"ΑΣ":2,"ασ":1}`},
	} {
		got, err := c.dialect.Append(nil, rootOf(t, c.text))
		require.NoError(t, err)
		assert.Equal(t, c.want, string(got))
	}
}

func TestDialectsRefuseConflictingMembersAtAnyDepth(t *testing.T) {
	for dialect := range canon.TypeScript + 1 {
		_, err := dialect.Append(nil, rootOf(t, `{"a":1,"a":1,"b":[{"c":1,"c":2}]}`))
		assert.ErrorIs(t, err, canon.ErrDuplicate)
	}
}
