package main

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

// No test here is parallel: two kumo servers that start at once race.

func TestASmallRunKeepsTheGuarantee(t *testing.T) {
	var out strings.Builder
	err := playChaos(t.Context(), &out, 200, 2*time.Minute)
	t.Log(&out)
	require.NoError(t, err)

	assert.Regexp(t, `160 +20 +0 +180 +with writes committed exactly once`, out.String())
	assert.Regexp(t, `160 +18 +18 +196 +charged`, out.String())
	for _, fault := range storeFaults {
		assert.Contains(t, out.String(), fault.name)
	}
}

func TestASmallOverloadLeavesNoResultUnstored(t *testing.T) {
	var out strings.Builder
	err := overload{throttled: time.Second, capacity: 200}.play(t.Context(), &out, 100, 2*time.Minute)
	t.Log(&out)
	require.NoError(t, err)
}

func TestSweepsFinishASmallRunOfKilledCheckouts(t *testing.T) {
	var out strings.Builder
	err := playCheckout(t.Context(), &out, 60, 2*time.Minute)
	t.Log(&out)
	require.NoError(t, err)
}

func TestEachViolationOfACheckoutIsReported(t *testing.T) {
	for want, spoil := range map[string]func(*shop, *purchase){
		"":                         func(*shop, *purchase) {},
		"1 claimed orders":         func(s *shop, _ *purchase) { s.unfinished = 1 },
		"2 orders were claimed":    func(s *shop, _ *purchase) { s.claimed = 2 },
		"charges 2":                func(_ *shop, p *purchase) { p.keys[charging]["other"] = true },
		"shipments 0":              func(_ *shop, p *purchase) { p.keys[shipping] = nil },
		"outbox rows 0":            func(_ *shop, p *purchase) { p.rows = 0 },
		"after a later step began": func(_ *shop, p *purchase) { p.wentBack = true },
	} {
		p := &purchase{rows: 1, keys: [3]map[string]bool{{"a": true}, {"b": true}, {"c": true}}}
		s := &shop{claimed: 1, purchases: map[string]*purchase{"1": p}}
		if spoil(s, p); want == "" {
			assert.Empty(t, s.violations())
		} else {
			assert.Contains(t, strings.Join(s.violations(), "\n"), want)
		}
	}
}

func calmTrial(t *testing.T, messages []*message) *trial {
	trial, err := newTrial(t.Context(), messages, timeout)
	require.NoError(t, err)
	t.Cleanup(trial.close)
	return trial
}

func TestRealRepeatsAreReported(t *testing.T) {
	trial := calmTrial(t, []*message{{number: 1, example: sqs}, {number: 2, example: payment}})
	require.NoError(t, trial.deliver(t.Context(), time.Minute))
	require.NoError(t, scan(t.Context(), trial.server, trial.records, func(record item) {
		_, err := rig.DynamoDB(trial.server.URL).DeleteItem(t.Context(),
			&dynamodb.DeleteItemInput{TableName: &trial.records, Key: item{"id": record["id"]}})
		require.NoError(t, err)
	}))
	require.NoError(t, trial.deliver(t.Context(), time.Minute))
	require.NoError(t, trial.collect(t.Context()))

	err := judge(trial.messages).err()
	assert.ErrorContains(t, err, "message 1 (sqs) was committed 2 times")
	assert.ErrorContains(t, err, "message 1 (sqs) was repeated without Uncertain")
	assert.ErrorContains(t, err, "message 2 (payment) was repeated without Uncertain")
}

func TestARunEndsAtItsLimit(t *testing.T) {
	trial := calmTrial(t, newMessages(3))
	trial.proxy.SetRule(func(rig.Request) rig.Fault { return rig.Fault{Kind: rig.Answer500} })
	require.NoError(t, trial.deliver(t.Context(), time.Second))
	require.NoError(t, trial.collect(t.Context()))

	r := judge(trial.messages)
	require.Error(t, r.err())
	for _, name := range r.examples {
		assert.Equal(t, 1, r.totals[name].lost, name)
	}
}

func TestEachViolationIsReported(t *testing.T) {
	sound := func() *message {
		return &message{
			number: 1, example: ledger, deliveries: 4, answers: []string{"paid", "paid", "paid"},
			requests: []string{"k", "k"}, charges: 1, certain: 1, uncertain: 1, commits: 1,
		}
	}
	require.NoError(t, judge([]*message{sound()}).err())

	for _, test := range []struct {
		want  string
		spoil func(*message)
	}{
		{"was lost", func(m *message) { m.commits = 0 }},
		{"was lost", func(m *message) { m.charges = 0 }},
		{"was lost", func(m *message) { m.declined, m.requests = true, nil }},
		{"acknowledged only 2 times", func(m *message) { m.answers = m.answers[:2] }},
		{"different answers", func(m *message) { m.answers[1] = "declined" }},
		{"went unstored", func(m *message) { m.once = true }},
		{"committed 2 times", func(m *message) { m.commits = 2 }},
		{"charged 2 times", func(m *message) { m.charges = 2 }},
		{"under the keys", func(m *message) { m.requests[1] = "other" }},
		{"without Uncertain", func(m *message) { m.uncertain = 0 }},
		{"without Uncertain", func(m *message) { m.certain = 2 }},
	} {
		m := sound()
		test.spoil(m)
		assert.ErrorContains(t, judge([]*message{m}).err(), test.want)
	}
}
