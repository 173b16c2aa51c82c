package rig

import (
	"errors"
	"os"
	"testing"
)

// Must returns the value or ends the test:
//
//	binary := rig.Must(rig.Build(ctx, "examples/payment"))(t)
//
// A missing program skips the test, unless LAMBDAONCE_REQUIRE_TOOLS is 1.
func Must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if errors.Is(err, ErrMissingTool) && os.Getenv("LAMBDAONCE_REQUIRE_TOOLS") != "1" {
			tb.Skip(err)
		}
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

// Use is [Must] for something that is closed when the test ends:
//
//	server := rig.Use(rig.StartMoto(ctx))(t)
func Use[T interface{ Close() }](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		tb.Cleanup(Must(value, err)(tb).Close)
		return value
	}
}
