package batch

import (
	"context"

	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/source"
)

// message is one record's way through one invocation.
type message struct {
	// Record is part of Invoke's payload, which Lambda reuses afterwards.
	*source.Record
	index int
	// record is that, decoded as a [Record].
	record any
	keys.Identity
	// shared is common to the messages with this key and fingerprint.
	shared *verdict
	// err is why the message is not acknowledged.
	err error

	place
}

// verdict is how the work behind a key has ended in this batch. Its messages are
// handled one after another, so it needs no lock.
type verdict struct {
	// by is the message that decided it, or nil if none has yet.
	by *message
	// done says that the work is done. Otherwise by.err tells why not.
	done bool
}

type messageKey struct{}

func (m *message) into(ctx context.Context) context.Context {
	return context.WithValue(ctx, messageKey{}, m)
}

func messageFrom(ctx context.Context) *message {
	m, _ := ctx.Value(messageKey{}).(*message)
	return m
}

// shareVerdicts gives each message its verdict. One without a key shares nothing.
func shareVerdicts(messages []message) {
	verdicts := make([]verdict, len(messages))
	first := make(map[keys.Identity]*verdict, len(messages))
	for i := range messages {
		m := &messages[i]
		if m.shared = first[m.Identity]; m.shared == nil || m.Key == "" {
			m.shared = &verdicts[i]
			first[m.Identity] = m.shared
		}
	}
}
