package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/testing/pgtest"
)

func TestMain(m *testing.M) {
	serveIfWorker()
	m.Run()
}

func TestASmallRunKeepsTheGuarantee(t *testing.T) {
	pgtest.NeedPrograms(t)
	var out strings.Builder
	err := run(t.Context(), &out, 200, 2*time.Minute)
	t.Log(&out)
	require.NoError(t, err)
	for _, want := range []string{"server crashes", "workers killed", "200 of 200 messages"} {
		assert.Contains(t, out.String(), want)
	}
}

func TestEachViolationIsReported(t *testing.T) {
	told := [][]int64{{7, 7, 7}, {8, 8, 8}}
	require.NoError(t, ledger{map[int][]int64{0: {7}, 1: {8}}, 1}.judge(io.Discard, told))
	for want, found := range map[string]ledger{
		"message 1 has 0 rows": {map[int][]int64{0: {7}}, 1},
		"message 1 has 2 rows": {map[int][]int64{0: {7}, 1: {8, 9}}, 1},
		"were told [8 8 8]":    {map[int][]int64{0: {7}, 1: {9}}, 1},
		"the accounts hold 2":  {map[int][]int64{0: {7}, 1: {8}}, 2},
	} {
		assert.ErrorContains(t, found.judge(io.Discard, told), want)
	}
}
