package simulation

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var buildMutants = flag.Bool("mutations", false, "build a copy of the library without each rule, and play it")

// mutation removes a rule of the protocol, by replacing text that occurs once in
// a file of the library.
type mutation struct{ rule, file, old, new string }

const condition = `stored.Revision == c.Seen.Revision &&
		stored.Status == c.Seen.Status &&
		stored.LeaseEnd.Equal(c.Seen.LeaseEnd) &&
		stored.Expires.Equal(c.Seen.Expires)`

var mutations = []mutation{
	{"conditions test the revision, not the owner", "persistence/store.go",
		condition, "stored.Owner == c.Seen.Owner && stored.Status == c.Seen.Status"},
	{"conditions test the revision, not only the times", "persistence/store.go",
		"stored.Revision == c.Seen.Revision", "stored.Owner == c.Seen.Owner"},

	{"a lease counts from before its claim", "idempotency/claim.go",
		"newHold(c, record, prior, term)", "newHold(c, record, prior, c.schedule.termFrom(time.Now()))"},
	{"the function starts only with the margin left", "idempotency/hold.go",
		"time.Until(h.term.end) > h.schedule.margin()", "time.Until(h.term.end) > 0"},
	{"a claim that took too long is made again", "idempotency/hold.go",
		"time.Until(h.term.end) > h.schedule.margin()", "true"},
	{"the function is cancelled a margin early", "idempotency/renew.go",
		"time.Until(h.term.end) - h.schedule.margin()", "time.Until(h.term.end)"},

	{"a claim knows its own write", "idempotency/claim.go",
		"refused && !isSameWrite(stored, record)", "refused && (true || stored == nil)"},
	{"a later write knows itself", "idempotency/hold.go",
		"case err == nil, refused && isSameWrite(stored, next):", "case err == nil:"},
	{"a write refused by an earlier one of its own is repeated", "idempotency/hold.go",
		"h.record = *stored", "return err"},
	{"a write refused by another's is not repeated", "idempotency/hold.go",
		"stored.Owner != next.Owner, ", ""},
	{"an overtaken attempt does not return its own result", "idempotency/outcome.go",
		"return h.overtaken(ctx, stored)", "_ = stored; return nil, nil"},

	{"a release keeps the record", "idempotency/hold.go",
		"record.Released = true\n\tc.abandon(record)", "record.Released = true; c.abandon(record); record.Expires = time.Now()"},
	{"an error ends the lease as released", "idempotency/outcome.go",
		"end := h.release", "end := h.abandon"},
	{"a panic abandons", "idempotency/outcome.go",
		"h.fail(ctx, progress, OutcomeInterrupted)", "h.fail(ctx, progress, OutcomeFailed)"},
	{"a timeout abandons", "idempotency/outcome.go",
		"running.Err() != nil || isTimeout(err)", "running.Err() != nil"},
	{"an error after the context ended abandons", "idempotency/outcome.go",
		"running.Err() != nil || isTimeout(err)", "isTimeout(err)"},
	{"a failed release does not hide the function's error", "idempotency/outcome.go",
		"h.fail(ctx, progress, outcome)", "if h.fail(ctx, progress, outcome); h.event.Fault != nil { err = h.event.Fault }"},

	{"with attached writes, a result is not returned anyway", "idempotency/outcome.go",
		"h.event.Outcome = OutcomeStoreFailed", "if h.event.Outcome = OutcomeUnstored; true { return nil }"},
	{"with attached writes, a key is not completed without its result", "idempotency/outcome.go",
		"len(writes) > 0 {", "len(writes) > 0 && done.unstorable == nil {"},
	{"a transaction in doubt is fenced", "idempotency/outcome.go",
		"fenceErr := h.insist(ctx, newID(), nil, progress.withLastState(fence))", "var fenceErr error"},
	{"a fence that finds the transaction committed is a success", "idempotency/outcome.go",
		"refusal(fenceErr); isSameWrite(stored, done.record) {", "refusal(fenceErr); isSameWrite(stored, done.record) { return err } else if false {"},
	{"a Final error drops attached writes", "idempotency/progress.go",
		"return p.finalWrites", "return p.writes"},
}

// A mutation exists only in a temporary copy of one file, which
// the compiler reads in place of the original.
func TestMutations(t *testing.T) {
	violation := regexp.MustCompile(`seed \d+: .*guarantee .*is broken.*`)
	for _, m := range mutations {
		t.Run(m.rule, func(t *testing.T) {
			original := must(filepath.Abs(filepath.Join("../..", m.file)))
			source := string(must(os.ReadFile(original)))
			require.Equal(t, 1, strings.Count(source, m.old), "the patch no longer applies to %s", m.file)
			if !*buildMutants {
				return
			}
			t.Parallel()

			dir := t.TempDir()
			mutant, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
			require.NoError(t, os.WriteFile(mutant, []byte(strings.Replace(source, m.old, m.new, 1)), 0o600))
			require.NoError(t, os.WriteFile(overlay, must(json.Marshal(map[string]map[string]string{"Replace": {original: mutant}})), 0o600))

			output, _ := exec.CommandContext(t.Context(),
				"go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-run", "^TestSchedules$", ".", "-schedules=20000").CombinedOutput()
			found := violation.Find(output)
			require.NotNil(t, found, "the simulation found no violation:\n%s", output)
			t.Logf("%.140s", found)
		})
	}
}
