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

	{"a lease counts from before its claim", "internal/engine/claim.go",
		"newHeld(c, record, prior, term)", "newHeld(c, record, prior, c.timing.termFrom(time.Now()))"},
	{"the function starts only with the margin left", "internal/engine/run.go",
		"h.safeFor() > 0", "time.Until(h.term.Load().end) > 0"},
	{"a claim that took too long is made again", "internal/engine/run.go",
		"h.safeFor() > 0", "true"},
	{"the function is cancelled a margin early", "internal/engine/renew.go",
		"time.Until(h.term.Load().end) - h.call.timing.margin()", "time.Until(h.term.Load().end)"},

	{"a claim knows its own write", "internal/engine/claim.go",
		"refused && !isSameWrite(stored, record)", "refused && (true || stored == nil)"},
	{"a later write knows itself", "internal/engine/held.go",
		"case err == nil, refused && isSameWrite(stored, next):", "case err == nil:"},
	{"a write refused by an earlier one of its own is repeated", "internal/engine/held.go",
		"h.record = *stored", "return err"},
	{"a write refused by another's is not repeated", "internal/engine/held.go",
		"stored.Owner != next.Owner, ", ""},
	{"an overtaken attempt does not return its own result", "internal/engine/run.go",
		"return h.overtaken(ctx, stored)", "_ = stored; return nil, nil"},

	{"a release keeps the record", "internal/engine/held.go",
		"record.Released = true\n\tc.abandon(record)", "record.Released = true; c.abandon(record); record.Expires = time.Now()"},
	{"saved work does not expire", "internal/engine/held.go",
		`record.Encoding != "" || `, ""},
	{"an error ends the lease as released", "internal/engine/run.go",
		"end := c.release", "end := c.abandon"},
	{"a panic abandons", "internal/engine/run.go",
		"oncetype.OutcomeInterrupted)\n\t\t}\n\t}()", "oncetype.OutcomeFailed) } }()"},
	{"a timeout abandons", "internal/engine/run.go",
		" || isTimeout(err)", ""},
	{"an error after the context ended abandons", "internal/engine/run.go",
		" || running.Err() != nil", ""},
	{"any failure is held under HoldAbandoned", "internal/engine/run.go",
		"c.config.HoldAbandoned || ", ""},
	{"a failed release does not hide the function's error", "internal/engine/run.go",
		"h.fail(ctx, journal, oncetype.OutcomeFailed)", "if h.fail(ctx, journal, oncetype.OutcomeFailed); c.event.Fault != nil { err = c.event.Fault }"},

	{"with attached writes, a result is not returned anyway", "internal/engine/complete.go",
		"c.event.Outcome = oncetype.OutcomeStoreFailed", "if c.event.Outcome = oncetype.OutcomeUnstored; true { return nil }"},
	{"with attached writes, a key is not completed without its result", "internal/engine/run.go",
		"len(writes) > 0 {", "len(writes) > 0 && done.unstorable == nil {"},
	{"a transaction in doubt is fenced", "internal/engine/complete.go",
		"fenceErr := h.insist(ctx, newID(), nil, journal.withLastState(fence))", "var fenceErr error; _ = fence"},
	{"a fence that finds the transaction committed is a success", "internal/engine/complete.go",
		"case h.landed(done, fenceErr):\n\t\treturn nil", "case h.landed(done, fenceErr): return err"},
	{"a Final error drops attached writes", "internal/engine/pending.go",
		"return p.lasting", "return p.writes"},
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
