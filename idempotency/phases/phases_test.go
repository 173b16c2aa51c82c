package phases_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency/phases"
)

// newOf builds a function with the given request and answer types.
func newOf[Request, Answer any]() error {
	_, err := phases.New[string, Request, Answer, string, string](
		func(context.Context, *tx, string) (r Request, err error) { return },
		func(context.Context, string, Request) (a Answer, err error) { return },
		func(context.Context, string, Request) (f phases.Finding[Answer], err error) { return },
		func(context.Context, *tx, Request, Answer, error) (out string, err error) { return },
		phases.Config{Name: "charge"})
	return err
}

func TestConstructionNamesWhatIsMissing(t *testing.T) {
	for want, spoil := range map[string]func(*shop){
		"Prepare is nil":   func(s *shop) { s.prepare = nil },
		"Call is nil":      func(s *shop) { s.call = nil },
		"Reconcile is nil": func(s *shop) { s.reconcile = nil },
		"Finish is nil":    func(s *shop) { s.finish = nil },
		"Config.Name":      func(s *shop) { s.config.Name = " " },
		"UTF-8":            func(s *shop) { s.config.Name = "\xff" },
	} {
		s := newShop(t)
		spoil(s)
		_, err := phases.New(s.prepare, s.call, s.reconcile, s.finish, s.config)
		assert.ErrorContains(t, err, want)
	}
}

func TestConstructionRefusesTypesThatJSONCannotCarry(t *testing.T) {
	type hidden struct{ amount int } //nolint:unused // that JSON cannot see it is the point
	require.NoError(t, newOf[map[string]any, *int]())
	assert.ErrorContains(t, newOf[chan int, string](), "the request cannot be saved")
	assert.ErrorContains(t, newOf[string, hidden](), "the answer cannot be saved")
}
