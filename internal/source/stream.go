package source

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
)

// labelShard labels a record of Kinesis or DynamoDB Streams.
func labelShard(record canon.Node, r *Record, sequence, group string) error {
	r.ID, r.Sequence, r.Ordered, r.Group = cmp.Or(Text(record, "eventID"), sequence), sequence, true, group
	if r.ID == "" {
		return errors.New("has no eventID and no sequence number")
	}
	return nil
}

// fromLowest names only the lowest sequence number, as Lambda delivers a shard
// again from there on. Pipes wants eventIDs.
func fromLowest(failed []*Record, piped bool) []any {
	if piped {
		return byID(failed, piped)
	}
	if slices.ContainsFunc(failed, func(r *Record) bool { return r.Sequence == "" }) {
		return nil
	}
	return []any{slices.MinFunc(failed, bySequence).Sequence}
}

func bySequence(a, b *Record) int {
	x, y := strings.TrimLeft(a.Sequence, "0"), strings.TrimLeft(b.Sequence, "0")
	return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
}
