// Bench runs this library and its peers in turn on the same inputs, prints the
// ratios as Markdown, and exits with status 1 if one falls short of its target.
// It needs Linux, PostgreSQL, Node.js, and `npm ci` in e2e.
//
//	go run ./bench -only memory,units -loads HTTP
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A section is one table, of measures that share a set-up.
type section struct {
	name, title string
	measure     func(context.Context, *programs) ([]row, error)
}

func sections() []section {
	return []section{
		{"start", "A cold start over TLS", measureStart},
		{"warm", "A whole warm invocation over TLS", measureWarm},
		{"batches", "Batches", measureBatches},
		{"http", "HTTP", measureHTTP},
		{"units", "Write units", measureWriteUnits},
		{"steps", "Steps", measureSteps},
		{"sweep", "Sweeps", measureSweep},
		{"postgres", "PostgreSQL", measurePostgres},
		{"memory", "Peak memory", measureMemory},
		{"calls", "The library alone", measureCalls},
		{"keys", "Key derivation", measureKeys},
	}
}

func main() {
	var names []string
	for _, s := range sections() {
		names = append(names, s.name)
	}
	only := flag.String("only", strings.Join(names, ","), "the sections to run")
	loads := flag.String("loads", "", "a regular expression for the rows of the memory section to run")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, append(strings.Split(*only, ","), flag.Args()...), *loads)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string, loads string) error {
	chosen := slices.DeleteFunc(sections(), func(s section) bool { return !slices.Contains(names, s.name) })
	if len(chosen) < len(names) {
		return fmt.Errorf("%q are not all different sections: see -help", names)
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Minute)
	defer cancel()
	built, err := buildPrograms(ctx)
	if err != nil {
		return err
	}
	if built.wanted, err = regexp.Compile(loads); err != nil {
		return err
	}
	var failures []error
	for _, s := range chosen {
		fmt.Printf("### %s\n\n", s.title)
		began := time.Now()
		rows, err := s.measure(ctx, built)
		if err == nil {
			err = report(os.Stdout, rows)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		fmt.Println()
		fmt.Fprintf(os.Stderr, "%s took %.0f s\n", s.name, time.Since(began).Seconds())
	}
	return errors.Join(failures...)
}
