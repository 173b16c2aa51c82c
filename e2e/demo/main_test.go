package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEverySceneHoldsAndAllFitOneScreen(t *testing.T) {
	var out strings.Builder

	err := run(t.Context(), &out, scenes())

	require.NoError(t, err, out.String())
	assert.LessOrEqual(t, strings.Count(out.String(), "\n"), 40)
	for line := range strings.Lines(out.String()) {
		assert.LessOrEqual(t, len(line), 110, line)
	}
}

func TestAWrongCountFailsTheDemo(t *testing.T) {
	var out strings.Builder
	unpaid := scene{"unpaid", func(_ context.Context, s *stage) error {
		expect(s, "charges", len(s.provider.Charges()), 1)
		return nil
	}}

	err := run(t.Context(), &out, []scene{unpaid})

	assert.EqualError(t, err, "unpaid: charges: got 0, want 1")
	assert.NotContains(t, out.String(), "as it should be")
}
