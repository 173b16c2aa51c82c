package batch

import (
	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/typed"
)

// lookRange is how many messages are read ahead: all of SQS's default batch.
const lookRange = 10

// lookAhead starts the reads up to lookRange past a message that is about to start.
// A message that was delivered before has likely finished, and a read finds that out
// for less than a refused claim would. It holds nothing, so it need not await a turn.
func (v *invocation[R, In, Out]) lookAhead(starting *message) {
	if v.config.Resumable { // A call cannot begin without its input.
		return
	}
	for ; v.nextLook < min(starting.index+lookRange, len(v.messages)); v.nextLook++ {
		m := &v.messages[v.nextLook]
		if !m.record.Redelivered || m.refusal != nil || m.isCopy {
			continue
		}
		var unused In
		call, looked := v.newCall(m, unused), make(chan *typed.Call[Out], 1)
		v.looks[m.index] = looked
		v.looking.Go(func() {
			defer func() { looked <- call }()
			contain(func() { call.Engine.Look(v.window.open) }, func(error) {}) // Acquire will meet the same fault.
		})
	}
}

// begin returns a message's call.
func (v *invocation[R, In, Out]) begin(m *message, in In) *typed.Call[Out] {
	if looked := v.looks[m.index]; looked != nil && m.refusal == nil {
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
