// Postgres posts ledger rows from worker processes to a real PostgreSQL, and kills
// the workers and crashes the server at random. Each message is delivered at least
// three times, some of them at once. It exits with status 1 unless every message
// has exactly one row, whose ID all its deliveries were told.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"time"
)

func main() {
	serveIfWorker()
	count := flag.Int("messages", 5000, "how many messages to send")
	limit := flag.Duration("limit", 6*time.Minute, "when to stop delivering, and count the unanswered messages as lost")
	flag.Parse()
	if *count < 1 || *limit <= 0 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "postgres takes no arguments, and -messages and -limit must be positive")
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *count, *limit)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "postgres:", err)
		os.Exit(1)
	}
}
