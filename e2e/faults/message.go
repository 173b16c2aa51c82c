package main

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/lambdaonce/lambdaonce/examples/provider"
)

// example is a program that takes messages.
type example string

const (
	sqs     example = "sqs"     // batches; a charge, and an attached write
	ledger  example = "ledger"  // phases; a write before the charge, and two after it
	payment example = "payment" // only a charge
	crowd   example = "crowd"   // large batches, 200 messages at once; only a charge
)

func (e example) dir() string {
	if e == crowd {
		return "e2e/faults/crowd"
	}
	return "examples/" + string(e)
}

// batchSize is 0 for one that is invoked directly.
func (e example) batchSize() int { return map[example]int{sqs: 10, crowd: 400}[e] }

func (e example) attachesWrites() bool { return e == sqs || e == ledger }

func examplesOf(messages []*message) (names []example) {
	for _, m := range messages {
		if !slices.Contains(names, m.example) {
			names = append(names, m.example)
		}
	}
	return names
}

// message is one order, and all that came of it. Its number is its amount and its
// ID, and so marks each of its effects.
type message struct {
	number   int
	example  example
	declined bool
	// once says that nothing in its scene excuses a second run.
	once bool

	deliveries int
	// answers has one for each delivery that was acknowledged.
	answers []string

	// requests has the downstream key of each request that reached the provider.
	requests []string
	charges  int
	// certain and uncertain count its attempts by Attempt.Uncertain.
	certain, uncertain int
	// commits is how often the write that goes with its outcome was applied.
	commits int
}

func newMessages(count int) []*message {
	messages := make([]*message, count)
	for i := range messages {
		m := &message{number: i + 1, example: sqs}
		switch i % 10 {
		case 1:
			m.example = ledger
		case 2:
			m.example = payment
		}
		// A batch's answer does not tell a decline from a failure that calls for a retry.
		m.declined = m.example != sqs && i/10%10 == 9
		messages[i] = m
	}
	return messages
}

func (m *message) id() string { return strconv.Itoa(m.number) }

// body is an event that every example can read.
func (m *message) body() []byte {
	card := "tok_visa"
	if m.declined {
		card = provider.DeclinedCard
	}
	body, _ := json.Marshal(map[string]any{ // Strings and numbers always encode.
		"orderId": m.id(), "userId": m.id(), "paymentId": m.id(), "card": card, "amount": m.number, "currency": "eur",
	})
	return body
}
