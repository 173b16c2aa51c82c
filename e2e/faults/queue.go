package main

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// copies is how often each message is sent. Each copy comes back until it is
	// acknowledged.
	copies     = 3
	visibility = 700 * time.Millisecond
)

// queue holds the copies of one example's messages.
type queue struct {
	visible chan *message // closed once every copy is acknowledged
	left    atomic.Int64
}

// newQueue puts half of the duplicates right behind the original, to race with
// it, and the rest anywhere later.
func newQueue(messages []*message) *queue {
	type placed struct {
		*message
		position float64
	}
	var all []placed
	for i, m := range messages {
		all = append(all, placed{m, float64(i)})
		for range copies - 1 {
			reach := []int{5, len(messages) - i}[rand.N(2)]
			all = append(all, placed{m, float64(i) + rand.Float64()*float64(reach)})
		}
	}
	slices.SortFunc(all, func(a, b placed) int { return cmp.Compare(a.position, b.position) })

	q := &queue{visible: make(chan *message, len(all))}
	q.left.Store(int64(len(all)))
	for _, p := range all {
		q.visible <- p.message
	}
	return q
}

// receive waits for up to limit messages. It returns none when the work is over.
func (q *queue) receive(ctx context.Context, limit int) (batch []*message) {
	for len(batch) < limit && ctx.Err() == nil {
		var filled <-chan time.Time
		if len(batch) > 0 {
			filled = time.After(5 * time.Millisecond)
		}
		select {
		case m, open := <-q.visible:
			if !open {
				return nil
			}
			batch = append(batch, m)
		case <-filled:
			return batch
		case <-ctx.Done():
		}
	}
	return batch
}

func (q *queue) acknowledge() {
	if q.left.Add(-1) == 0 {
		close(q.visible)
	}
}

func (q *queue) redeliver(m *message) { time.AfterFunc(visibility, func() { q.visible <- m }) }
