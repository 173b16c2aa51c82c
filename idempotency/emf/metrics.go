package emf

import (
	"slices"
	"time"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/sweep"
)

// The members of a line that are not metrics. Only the name is a dimension:
// each new value of one is billed as a new set of metrics.
const (
	nameMember    = "Name"
	outcomeMember = "Outcome"
	keyMember     = "Key"
	requestMember = "RequestId"
	levelMember   = "level"
	timeMember    = "timestamp"
)

const (
	calls          = "Calls"
	runs           = "Runs"
	takeovers      = "Takeovers"
	cacheHits      = "CacheHits"
	storeRequests  = "StoreRequests"
	storeLatency   = "StoreLatency"
	stepsRun       = "StepsRun"
	stepsReplayed  = "StepsReplayed"
	stepsUnvisited = "StepsUnvisited"

	maxMeasures = 10 // those above, and one for the outcome
)

type counter struct {
	outcome idempotency.Outcome
	name    string
}

// counters leaves out only OutcomeCompleted, which is every other run.
var counters = []counter{
	{idempotency.OutcomeReplayed, "Replays"},
	{idempotency.OutcomeInProgress, "Conflicts"},
	{idempotency.OutcomeMismatch, "Mismatches"},
	{idempotency.OutcomeFinal, "FinalErrors"},
	{idempotency.OutcomeFailed, "Failures"},
	{idempotency.OutcomeInterrupted, "Interruptions"},
	{idempotency.OutcomeLeaseLost, "LostLeases"},
	{idempotency.OutcomeUnstored, "UnstoredResults"},
	{idempotency.OutcomeUnprotected, "UnprotectedRuns"},
	{idempotency.OutcomeAbandoned, "Abandoned"},
	{idempotency.OutcomeResultLost, "LostResults"},
	{idempotency.OutcomeStoreFailed, "StoreFailures"},
	{idempotency.OutcomeRefused, "Refusals"},
	{idempotency.OutcomeNotStarted, "NotStarted"},
}

type measure struct {
	name, unit string
	value      float64
}

func count(name string, n int) measure { return measure{name, "Count", float64(n)} }

// appendMeasures leaves out the counts that are zero, since a metric is billed
// only for the hours in which it gets values.
func appendMeasures(measures []measure, event idempotency.Event) []measure {
	measures = append(measures, count(calls, 1))
	if event.Attempt > 0 {
		measures = append(measures, count(runs, 1))
	}
	if i := slices.IndexFunc(counters, func(c counter) bool { return c.outcome == event.Outcome }); i >= 0 {
		measures = append(measures, count(counters[i].name, 1))
	}
	if event.Takeover {
		measures = append(measures, count(takeovers, 1))
	}
	if event.Cached {
		measures = append(measures, count(cacheHits, 1))
	}
	for _, steps := range [...]measure{
		count(stepsRun, event.StepsRun), count(stepsReplayed, event.StepsReplayed), count(stepsUnvisited, event.StepsUnvisited),
	} {
		if steps.value > 0 {
			measures = append(measures, steps)
		}
	}
	if event.StoreRequests > 0 {
		mean := event.StoreTime / time.Duration(event.StoreRequests)
		measures = append(measures, count(storeRequests, event.StoreRequests),
			measure{storeLatency, "Milliseconds", float64(mean.Microseconds()) / 1000})
	}
	return measures
}

// sweepMeasures keeps its zeros, so that an alarm can tell a healthy sweep from none.
func sweepMeasures(report sweep.Report) []measure {
	return []measure{
		count("SweptKeys", report.Finished), count("SweepFailures", report.Failed), count("StuckKeys", report.Stuck),
		{"OldestUnfinished", "Seconds", report.Oldest.Truncate(time.Second).Seconds()},
	}
}

// isMember reports whether lines may have a member of this name.
func isMember(name string) bool {
	switch name {
	case "_aws", nameMember, outcomeMember, keyMember, requestMember, calls, runs, takeovers, cacheHits, storeRequests, storeLatency,
		stepsRun, stepsReplayed, stepsUnvisited:
		return true
	case levelMember, timeMember:
		return levelToPass() != ""
	}
	return slices.ContainsFunc(counters, func(c counter) bool { return c.name == name }) ||
		slices.ContainsFunc(sweepMeasures(sweep.Report{}), func(m measure) bool { return m.name == name })
}
