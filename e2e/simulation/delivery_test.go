package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/events"
)

// delivery is a batch that was answered.
type delivery struct {
	by       *invocation
	answered time.Time
	messages []message
}

type message struct {
	order order
	// group is empty on a standard queue.
	group        string
	acknowledged bool
}

func (c *caller) deliver(v *invocation) {
	queue := oneOf(c.dice, "orders", "orders.fifo")
	var event events.SQSEvent
	messages := make([]message, 1+c.dice.IntN(5))
	for i := range messages {
		m := &messages[i]
		if m.order = v.orders[c.dice.IntN(len(c.keys))]; queue != "orders" {
			m.group = oneOf(c.dice, "left", "right")
		}
		event.Records = append(event.Records, events.SQSMessage{
			MessageId: strconv.Itoa(i), EventSourceARN: queue, Body: string(must(json.Marshal(m.order))),
			Attributes: map[string]string{"MessageGroupId": m.group},
		})
	}
	c.locked(func() { c.note("batches", "%v gets %v, its clock %v ahead", v, slices.Clone(messages), c.ahead) })

	var response events.SQSEventResponse
	v.within(c.dice, func(ctx context.Context) {
		must(0, json.Unmarshal(must(c.consumer.Invoke(ctx, must(json.Marshal(event)))), &response))
	})
	for i := range messages {
		messages[i].acknowledged = !slices.Contains(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: strconv.Itoa(i)})
	}
	c.locked(func() {
		if !v.dead {
			c.batches = append(c.batches, &delivery{v, time.Now(), messages})
			c.note("batches answered", "%v answers %v", v, messages)
		}
	})
}

func (w *world) batchIsSound(d *delivery) error {
	stopped := map[string]bool{} // FIFO groups in which a message has failed
	mayRun := map[int]bool{}     // by key
	for i, m := range d.messages {
		h := w.keys[m.order.Key]
		done := slices.ContainsFunc(h.runs, func(r *run) bool {
			return r.order == m.order && r.ending == succeeded && !r.ended.After(d.answered) &&
				(h.style == plain || h.completion(r) != nil)
		})
		switch {
		case m.acknowledged && !done:
			return fmt.Errorf("message %d was acknowledged, but its work is not done", i)
		case m.acknowledged && stopped[m.group]:
			return fmt.Errorf("message %d was acknowledged after a failure in its group", i)
		case !stopped[m.group]:
			mayRun[m.order.Key] = true
			stopped[m.group] = m.group != "" && !m.acknowledged
		}
	}
	for key, h := range w.keys {
		switch r := first(h.runs, func(r *run) bool { return r.by == d.by }); {
		case r != d.by.runs[key]:
			return fmt.Errorf("key%d ran twice", key)
		case r != nil && !mayRun[key]:
			return fmt.Errorf("key%d ran after a failure in its group", key)
		}
	}
	return nil
}
