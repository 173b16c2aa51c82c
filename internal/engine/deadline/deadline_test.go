package deadline_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/internal/engine/deadline"
)

func TestItEndsAsTheStandardContextDoes(t *testing.T) {
	errCause := errors.New("the cause")
	for _, end := range []string{"not yet", "outer deadline", "parent", "cancel"} {
		for _, waitedOn := range []bool{false, true} {
			observe := func(with func(context.Context, time.Time) (context.Context, context.CancelFunc)) (seen []any) {
				synctest.Test(t, func(t *testing.T) {
					parent, cancelParent := context.WithCancelCause(context.WithValue(t.Context(), errCause, 7))
					defer cancelParent(nil)
					outer, cancelOuter := with(parent, time.Now().Add(time.Second))
					defer cancelOuter()
					ctx, cancel := with(outer, time.Now().Add(time.Minute))
					defer cancel()
					if waitedOn {
						ctx.Done()
					}
					map[string]func(){
						"not yet":        func() { time.Sleep(time.Second - 1) },
						"outer deadline": func() { time.Sleep(time.Second) },
						"parent":         func() { cancelParent(errCause) },
						"cancel":         cancel,
					}[end]()
					synctest.Wait()
					at, _ := ctx.Deadline()
					seen = []any{ctx.Err(), context.Cause(ctx), ctx.Value(errCause), time.Until(at)}
					child, cancelChild := context.WithCancel(ctx)
					defer cancelChild()
					seen = append(seen, child.Err())
				})
				return seen
			}
			assert.Equal(t, observe(context.WithDeadline), observe(deadline.With), "%s, waited on: %t", end, waitedOn)
		}
	}
}
