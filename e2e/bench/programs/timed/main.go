// Timed repeats one piece of work on the event in standard input, and prints the
// CPU time of a call with its response. powertools/timed.js is its counterpart.
//
//	timed first|replay|key|key-by-hand KEY_PATH MILLISECONDS
//	timed value|value-by-hand NAME MILLISECONDS
package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/jmespath/go-jmespath"

	"github.com/lambdaonce/lambdaonce/e2e/bench/byhand"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

type (
	work    func(ctx context.Context, event []byte) ([]byte, error)
	handler = func(context.Context, workload.Order) (workload.Receipt, error)
)

func main() {
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(kind, path, milliseconds string) error {
	duration, err := time.ParseDuration(milliseconds + "ms")
	if err != nil {
		return err
	}
	event, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	var timing struct {
		Micros      float64
		Calls, Runs int
		Response    string
	}
	do, err := workOf(kind, path, func(ctx context.Context, order workload.Order) (workload.Receipt, error) {
		timing.Runs++
		return workload.Confirm(ctx, order)
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(lambdacontext.NewContext(context.Background(), new(lambdacontext.LambdaContext)), 30*time.Second)
	defer cancel()

	for range 2 { // The first turn warms up.
		var response []byte
		timing.Calls, timing.Runs = 0, 0
		before := cpuTime()
		for end := time.Now().Add(duration); time.Now().Before(end); timing.Calls++ {
			if response, err = do(ctx, event); err != nil {
				return err
			}
		}
		timing.Micros, timing.Response = float64((cpuTime()-before).Microseconds())/float64(timing.Calls), string(response)
	}
	return json.NewEncoder(os.Stdout).Encode(timing)
}

func workOf(kind, path string, confirm handler) (work, error) {
	switch kind {
	case "first":
		return wrap(confirm, path, workload.Forgetful{})
	case "replay":
		return wrap(confirm, path, memstore.New())
	case "key":
		deriver, err := keys.New(keys.Rules{Name: "confirm", KeyPath: path})
		return func(_ context.Context, event []byte) ([]byte, error) {
			_, err := deriver.FromEvent("", event)
			return nil, err
		}, err
	case "value":
		deriver, err := keys.New(keys.Rules{Name: "confirm"})
		value := workload.Values()[path]
		return func(context.Context, []byte) ([]byte, error) {
			_, err := deriver.FromValue("", value)
			return nil, err
		}, err
	case "value-by-hand":
		value := workload.Values()[path]
		return func(context.Context, []byte) ([]byte, error) {
			sum := sha256.Sum256(workload.JSON(value))
			return sum[:], nil
		}, nil
	case "key-by-hand":
		var compiled *jmespath.JMESPath
		if path != "" {
			compiled = jmespath.MustCompile(path)
		}
		return func(_ context.Context, event []byte) ([]byte, error) {
			_, err := byhand.Key(compiled, event)
			return nil, err
		}, nil
	}
	return nil, fmt.Errorf("unknown work %q", kind)
}

func wrap(confirm handler, path string, store persistence.Store) (work, error) {
	wrapped, err := idempotency.Wrap(confirm, idempotency.Config{Name: "confirm", Store: store, KeyPath: path})
	return wrapped.Invoke, err
}

// cpuTime counts every thread, the collector's too.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
