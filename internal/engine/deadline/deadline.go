// Package deadline makes contexts that cost no timer until something waits on
// them. A call nests several deadlines, and mostly waits on the innermost alone.
package deadline

import (
	"context"
	"sync"
	"time"
)

// With is context.WithDeadline, except that the zero time is no deadline, and that
// cancelling the result does not reach a further With on it.
func With(parent context.Context, at time.Time) (context.Context, context.CancelFunc) {
	if at.IsZero() {
		return parent, func() {}
	}
	if outer, ok := parent.(*lazy); ok {
		parent = outer.parent
		if outer.at.Before(at) {
			at = outer.at
		}
	}
	if earlier, ok := parent.Deadline(); ok && earlier.Before(at) {
		at = earlier
	}
	c := &lazy{parent: parent, at: at}
	return c, c.cancel
}

type lazy struct {
	parent context.Context
	at     time.Time

	mu        sync.Mutex // guards the rest
	cancelled bool
	real      context.Context // nil until it is needed
	stop      context.CancelFunc
}

func (c *lazy) Deadline() (time.Time, bool) { return c.at, true }

func (c *lazy) Done() <-chan struct{} { return c.context(true).Done() }

func (c *lazy) Err() error { return c.context(time.Until(c.at) <= 0).Err() }

func (c *lazy) Value(key any) any { return c.context(false).Value(key) }

// context returns the parent for as long as that gives the same answers.
func (c *lazy) context(needed bool) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.real == nil {
		if !needed && !c.cancelled {
			return c.parent
		}
		if c.real, c.stop = context.WithDeadline(c.parent, c.at); c.cancelled {
			c.stop()
		}
	}
	return c.real
}

func (c *lazy) cancel() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancelled = true; c.stop != nil {
		c.stop()
	}
}
