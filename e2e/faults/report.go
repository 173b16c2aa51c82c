package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// maxListed is how many violations an error spells out.
const maxListed = 20

// report is the verdict on a run.
type report struct {
	examples   []example
	totals     map[example]*totals
	violations []string
}

type totals struct {
	messages, deliveries, lost      int
	charges, declines               int
	committedOnce, committedAgain   int
	repeatedEffects, flaggedRepeats int
}

func judge(messages []*message) *report {
	r := &report{examples: examplesOf(messages), totals: map[example]*totals{}}
	for _, name := range r.examples {
		r.totals[name] = new(totals)
	}
	for _, m := range messages {
		r.totals[m.example].add(m)
		for _, violation := range m.violations() {
			r.violations = append(r.violations, fmt.Sprintf("message %d (%s) %s", m.number, m.example, violation))
		}
	}
	return r
}

// repeats is how often the charge, which no transaction covers, was sent again.
func (m *message) repeats() int { return max(len(m.requests)-1, 0) }

// lost says that some of the message's work is not done.
func (m *message) lost() bool {
	return len(m.requests) == 0 || !m.declined && m.charges == 0 || m.example.attachesWrites() && m.commits == 0
}

func (m *message) violations() (found []string) {
	check := func(broken bool, format string, args ...any) {
		if broken {
			found = append(found, fmt.Sprintf(format, args...))
		}
	}
	differ := func(texts []string) bool { return len(slices.Compact(slices.Clone(texts))) > 1 }

	check(m.lost(), "was lost: %d requests, %d charges, %d commits", len(m.requests), m.charges, m.commits)
	check(len(m.answers) < copies, "was acknowledged only %d times in %d deliveries", len(m.answers), m.deliveries)
	check(differ(m.answers), "got different answers: %q", m.answers)
	check(m.once && m.repeats() > 0, "ran %d times, so a finished result went unstored", len(m.requests))
	check(m.commits > 1, "was committed %d times", m.commits)
	check(m.charges > 1 || differ(m.requests), "was charged %d times, under the keys %q", m.charges, m.requests)
	check(m.certain > 1 || m.uncertain < m.repeats(),
		"was repeated without Uncertain: %d requests from %d certain and %d uncertain attempts", len(m.requests), m.certain, m.uncertain)
	return found
}

func (t *totals) add(m *message) {
	count := func(n *int, counts bool) {
		if counts {
			*n++
		}
	}
	t.messages++
	t.deliveries += m.deliveries
	t.charges += m.charges
	t.repeatedEffects += m.repeats()
	t.flaggedRepeats += min(m.repeats(), m.uncertain)
	count(&t.lost, m.lost())
	count(&t.declines, m.declined && !m.lost())
	count(&t.committedOnce, m.commits == 1)
	count(&t.committedAgain, m.commits > 1)
}

func printCounts(out io.Writer, counts map[string]int, took time.Duration) {
	fmt.Fprintf(out, "\nIn %v:\n", took.Round(time.Second))
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(out, "%8d  %s\n", counts[what], what)
	}
}

func (r *report) print(out io.Writer, mishaps map[string]int, took time.Duration) {
	printCounts(out, mishaps, took)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table)
	for _, name := range r.examples {
		fmt.Fprintf(table, "%s\t", name)
	}
	fmt.Fprintln(table, "all\t")
	row := func(label string, of func(*totals) int) {
		all := 0
		for _, name := range r.examples {
			all += of(r.totals[name])
			fmt.Fprintf(table, "%d\t", of(r.totals[name]))
		}
		fmt.Fprintf(table, "%d\t  %s\n", all, label)
	}
	row("messages", func(t *totals) int { return t.messages })
	row("deliveries", func(t *totals) int { return t.deliveries })
	row("lost", func(t *totals) int { return t.lost })
	row("charged", func(t *totals) int { return t.charges })
	row("declined", func(t *totals) int { return t.declines })
	row("with writes committed exactly once", func(t *totals) int { return t.committedOnce })
	row("with writes committed more than once", func(t *totals) int { return t.committedAgain })
	row("repeated plain effects", func(t *totals) int { return t.repeatedEffects })
	row("of them flagged Uncertain", func(t *totals) int { return t.flaggedRepeats })
	table.Flush()
	fmt.Fprintf(out, "\n%d violations\n", len(r.violations))
}

func (r *report) err() error {
	if len(r.violations) == 0 {
		return nil
	}
	listed := r.violations[:min(len(r.violations), maxListed)]
	return fmt.Errorf("%d violations, beginning with:\n  %s", len(r.violations), strings.Join(listed, "\n  "))
}
