// Faults runs real binaries against a DynamoDB emulator, behind a proxy, in several
// scenes. It then counts the real effects, and exits with status 1 if the guarantee
// was broken.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"time"
)

// scene is one way for things to go wrong.
type scene struct {
	name string
	// count is how many messages it sends by default.
	count int
	play  func(ctx context.Context, out io.Writer, count int, limit time.Duration) error
}

var scenes = []scene{
	{"chaos", 10_000, playChaos},
	{"overload", 1_500, overload{throttled: 9500 * time.Millisecond, slow: 6 * time.Second, capacity: 200}.play},
	{"checkout", 2_000, playCheckout},
}

func main() {
	only := flag.String("scene", "", "play only this scene: chaos, overload or checkout")
	count := flag.Int("messages", 0, "how many messages to send, if not the scene's own number")
	limit := flag.Duration("limit", 6*time.Minute, "when to stop delivering in a scene, and count the unanswered messages as lost")
	flag.Parse()
	chosen := slices.DeleteFunc(scenes, func(s scene) bool { return *only != "" && s.name != *only })
	if len(chosen) == 0 || *count < 0 || *limit <= 0 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	for _, s := range chosen {
		fmt.Printf("\n--- %s\n", s.name)
		if err = s.play(ctx, os.Stdout, cmp.Or(*count, s.count), *limit); err != nil {
			break
		}
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "faults:", err)
		os.Exit(1)
	}
}
