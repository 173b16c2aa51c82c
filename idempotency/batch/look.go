package batch

import (
	"sync"

	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/typed"
)

// lookRange is how many messages are read ahead: all of SQS's default batch.
const lookRange = 10

// looks are the reads for messages that were delivered before. Such a message has
// likely finished, and a read finds that out for less than a refused claim would.
// It holds nothing either, so it can be made well before the message's turn.
type looks[Out any] struct {
	// calls, by message, each give a call once it has looked. An element is set
	// before its message starts.
	calls   []chan *typed.Call[Out]
	next    int
	running sync.WaitGroup
}

// lookAhead starts the reads up to lookRange past a message that is about to start.
func (v *invocation[R, In, Out]) lookAhead(starting *message) {
	if v.config.Resumable { // A call cannot begin without its input.
		return
	}
	for l := &v.looks; l.next < min(starting.index+lookRange, len(v.messages)); l.next++ {
		m := &v.messages[l.next]
		if !m.record.Redelivered || m.refusal != nil || m.isCopy {
			continue
		}
		var unused In
		call, looked := v.newCall(m, unused), make(chan *typed.Call[Out], 1)
		l.calls[m.index] = looked
		l.running.Go(func() {
			defer func() { looked <- call }()
			contain(func() { call.Engine.Look(v.window.open) }, func(error) {}) // Acquire will meet the same fault.
		})
	}
}

// begin returns a message's call.
func (v *invocation[R, In, Out]) begin(m *message, in In) *typed.Call[Out] {
	if looked := v.looks.calls[m.index]; looked != nil && m.refusal == nil {
		return <-looked
	}
	call := v.newCall(m, in)
	if m.record.Redelivered {
		call.Engine.Look(v.window.open)
	}
	return call
}

func (v *invocation[R, In, Out]) newCall(m *message, in In) *typed.Call[Out] {
	return v.function.Begin(v.ctx, engine.Request{
		Key: m.identity.Key, Fingerprint: m.identity.Fingerprint, Refusal: withHint(m.refusal, m), BatchEnd: v.window.workEnd,
	}, &typed.Input[In]{Value: in})
}
