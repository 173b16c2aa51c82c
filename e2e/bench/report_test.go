package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARatioBelowItsTargetFailsTheRun(t *testing.T) {
	met, short := row{"met", powertools, "µs", 500, 1000, 2}, row{"missed", fiber, "ms", 3, 5.97, 2}
	var table strings.Builder

	require.NoError(t, report(&table, []row{met}))
	assert.Regexp(t, `met +\| 500 µs +\| Powertools +\| 1 ms +\| 2.00 +\| 2 `, table.String())

	require.EqualError(t, report(&table, []row{met, short}), "1 of 2 ratios fall short")
	assert.Regexp(t, `missed .* 1.99 +\| 2, SHORT`, table.String())
}

func TestAWrongResponseIsNotTimed(t *testing.T) {
	expected := exchange{response: []byte(`{"a":1,"b":2}`)}
	assert.NoError(t, expected.check([]byte(`{"b":2, "a":1}`)))
	assert.Error(t, expected.check([]byte(`{"a":1}`)))
	assert.Error(t, expected.check(nil))
}
