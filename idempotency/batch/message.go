package batch

import (
	"context"

	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/source"
	"github.com/lambdaonce/lambdaonce/internal/typed"
)

// message is one record's way through one invocation.
type message struct {
	// Record is part of Invoke's payload, which Lambda reuses afterwards.
	*source.Record
	index int
	// record is that, decoded as a [Record].
	record  any
	request typed.Request
	// work is common to the messages with this key and fingerprint.
	work *work
	// err is why the message is not acknowledged.
	err error

	place
}

// work is how far the job behind a key has come in this batch. Its messages are
// handled one after another, so it needs no lock.
type work struct {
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

// shareWork gives each message its work. One without a key shares nothing.
func shareWork(messages []message) {
	works := make([]work, len(messages))
	first := make(map[keys.Identity]*work, len(messages))
	for i := range messages {
		m := &messages[i]
		id := keys.Identity{Key: m.request.Key, Fingerprint: m.request.Fingerprint}
		if m.work = first[id]; m.work == nil || id.Key == "" {
			m.work = &works[i]
			first[id] = m.work
		}
	}
}
