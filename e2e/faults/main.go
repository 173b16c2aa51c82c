// Faults runs the examples' real binaries against a DynamoDB emulator, behind a
// proxy that loses, delays, throttles and fails requests, and kills them at
// random. Each message is delivered at least three times. It then counts the real
// effects, and exits with status 1 if the guarantee was broken.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"
)

func main() {
	count := flag.Int("messages", 10_000, "how many messages to send")
	limit := flag.Duration("limit", 6*time.Minute, "when to stop delivering, and count the unanswered messages as lost")
	flag.Parse()
	if *count < 1 || *limit <= 0 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "faults takes no arguments, and -messages and -limit must be positive")
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	_, err := run(ctx, os.Stdout, *count, *limit)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "faults:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, count int, limit time.Duration) (*report, error) {
	t, err := newTrial(ctx, newMessages(count))
	if err != nil {
		return nil, err
	}
	defer t.close()

	fmt.Fprintf(out, "Delivering %d messages, at least %d times each, for at most %v.\n", count, copies, limit)
	began := time.Now()
	t.chaos.begin()
	if err := t.deliver(ctx, limit); err != nil {
		return nil, err
	}
	took := time.Since(began)
	if err := t.collect(ctx); err != nil {
		return nil, err
	}
	r := judge(t.messages)
	r.print(out, t.chaos.summary(), took)
	return r, r.err()
}
