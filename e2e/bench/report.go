package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// The peers, as the table names them.
const (
	powertools   = "Powertools"
	handWritten  = "hand-written Go"
	fiber        = "Fiber"
	plainHandler = "plain handler"
)

// noTarget makes a row a plain figure.
const noTarget = 0

// callsASecond is the one unit of which more is better.
const callsASecond = "calls/s"

// A row compares one figure, of which less is better, with a peer's.
type row struct {
	measure, peer, unit string
	ours, theirs        float64
	// target is the least that theirs / ours may be.
	target float64
}

func (r row) ratio() float64 {
	if r.unit == callsASecond {
		return r.ours / r.theirs
	}
	return r.theirs / r.ours
}

// report prints the rows as a Markdown table, and fails if any is short.
func report(out io.Writer, rows []row) error {
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	fmt.Fprintln(table, "| Measure\t| Ours\t| Peer\t| Theirs\t| Ratio\t| Target\t|")
	fmt.Fprintln(table, "|---\t|---\t|---\t|---\t|---\t|---\t|")
	short := 0
	for _, r := range rows {
		target := ""
		if r.target != noTarget {
			target = fmt.Sprintf("%.3g", r.target)
		}
		if r.ratio() < r.target {
			target += ", SHORT"
			short++
		}
		fmt.Fprintf(table, "| %s\t| %s\t| %s\t| %s\t| %.2f\t| %s\t|\n",
			r.measure, figure(r.ours, r.unit), r.peer, figure(r.theirs, r.unit), r.ratio(), target)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if short > 0 {
		return fmt.Errorf("%d of %d ratios fall short", short, len(rows))
	}
	return nil
}

func figure(value float64, unit string) string {
	if unit == callsASecond {
		return fmt.Sprintf("%.0f %s", value, unit)
	}
	if unit == "µs" && value >= 999.5 {
		value, unit = value/1000, "ms"
	}
	return fmt.Sprintf("%.3g %s", value, unit)
}

// inTurn takes a sample from each side, round after round, so that a change in
// the machine's speed falls on all alike. It returns each side's median.
func inTurn(rounds int, sides ...func() (float64, error)) ([]float64, error) {
	samples := make([][]float64, len(sides))
	for range rounds {
		for i, take := range sides {
			sample, err := take()
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], sample)
		}
	}
	medians := make([]float64, len(sides))
	for i := range sides {
		medians[i] = median(samples[i])
	}
	return medians, nil
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
