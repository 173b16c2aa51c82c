// Bench runs this library and its peers in turn on the same inputs, prints the
// ratios, and exits with status 1 if one falls short of its target. It needs
// Linux, Node.js, and `npm ci` in e2e. An argument picks groups by name.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"time"
)

// A group is the measures that share a set-up.
type group struct {
	name    string
	measure func(context.Context, *programs) ([]row, error)
}

func groups() []group {
	return []group{
		{"start", measureStart},
		{"calls", measureCalls},
		{"keys", measureKeys},
		{"units", measureWriteUnits},
		{"batches", measureBatches},
		{"http", measureHTTP},
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string) error {
	chosen := slices.DeleteFunc(groups(), func(g group) bool { return len(names) > 0 && !slices.Contains(names, g.name) })
	if len(chosen) < len(names) {
		return fmt.Errorf("not all of %q are groups", names)
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	built, err := buildPrograms(ctx)
	if err != nil {
		return err
	}
	var rows []row
	for _, g := range chosen {
		fmt.Fprintf(os.Stderr, "measuring %s\n", g.name)
		measured, err := g.measure(ctx, built)
		if err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
		rows = append(rows, measured...)
	}
	return report(os.Stdout, rows)
}
