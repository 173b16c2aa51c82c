package source

import (
	"errors"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
)

// SNS is a topic that invokes the function itself. Lambda retries the same bytes,
// so the whole event is a sound key too.
var SNS = &Batch{
	Name:     "sns",
	Kind:     &Kind{Name: "an SNS notification", Adapter: "batch.SNS", shapes: []string{"Records/EventSource=aws:sns"}},
	identity: "Sns.MessageId",
	services: []string{"aws:sns"},
	label:    labelSNS,
}

func labelSNS(record canon.Node, r *Record) error {
	if r.ID = Text(record, "Sns", "MessageId"); r.ID == "" {
		return errors.New("has no Sns.MessageId")
	}
	return nil
}
