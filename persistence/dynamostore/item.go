package dynamostore

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/persistence"
)

type item = map[string]types.AttributeValue

// The attributes that this library adds to those of Powertools.
const (
	versionAttr  = "version"
	attemptAttr  = "attempt"
	releasedAttr = "released"
	ownerAttr    = "owner"
	revisionAttr = "revision"
	nonceAttr    = "nonce"
	encodingAttr = "encoding"
	// savedAttr holds Data that is not a result for every reader of the table.
	savedAttr = "saved"
	// completedAttr marks a completed record that shows Powertools the status
	// INPROGRESS, because it could not replay the outcome.
	completedAttr = "completed"
	// shardAttr and startedAttr are the keys of [IndexName].
	shardAttr   = "unfinished_shard"
	startedAttr = "unfinished_since"
)

var ownAttrs = []string{versionAttr, attemptAttr, releasedAttr, ownerAttr, revisionAttr, nonceAttr, encodingAttr, savedAttr, completedAttr, shardAttr, startedAttr}

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func number(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}

// leaseMillis gives the zero time as 0, since a missing lease lasts until expiry.
func leaseMillis(end time.Time) types.AttributeValue { return number(max(0, end.UnixMilli())) }

// encode leaves out whatever is empty, since writes are billed by size.
func (l *layout) encode(record persistence.Record) item {
	it := l.key(record.Key)
	it[versionAttr] = number(int64(record.Version()))
	it[l.StatusAttr] = text(string(record.Status))
	for _, attr := range [...]struct{ name, value string }{
		{l.FingerprintAttr, record.Fingerprint}, {ownerAttr, record.Owner}, {revisionAttr, record.Revision},
		{nonceAttr, record.Nonce}, {encodingAttr, record.Encoding},
	} {
		if attr.value != "" {
			it[attr.name] = text(attr.value)
		}
	}
	if !record.Expires.IsZero() {
		it[l.ExpiryAttr] = number(record.Expires.Unix())
	}
	if record.Attempt != 0 {
		it[attemptAttr] = number(int64(record.Attempt))
	}
	if record.Released {
		it[releasedAttr] = &types.AttributeValueMemberBOOL{Value: true}
	}

	dataAttr := savedAttr
	switch {
	case record.Status != persistence.Completed:
		it[l.LeaseAttr] = leaseMillis(record.LeaseEnd)
		if !record.Started.IsZero() {
			enterIndex(it, &record)
		}
	case !l.rules.Shared:
		dataAttr = l.DataAttr
	default:
		if result, ok := powertoolsResult(l.rules, record); ok {
			it[l.DataAttr] = result
			return it
		}
		// With no lease attribute, Powertools stays out until the item expires.
		it[l.StatusAttr] = text(string(persistence.InProgress))
		it[completedAttr] = &types.AttributeValueMemberBOOL{Value: true}
	}
	if len(record.Data) > 0 {
		it[dataAttr] = &types.AttributeValueMemberB{Value: bytes.Clone(record.Data)}
	}
	return it
}

func (l *layout) decode(key string, it item) (*persistence.Record, error) {
	r := itemReader{item: it}
	version, ours := r.number(versionAttr)
	if ours && r.err == nil && (version < 1 || version > persistence.LatestVersion) {
		return nil, fmt.Errorf("it has format version %d and this release reads up to %d: upgrade the library", version, persistence.LatestVersion)
	}
	record := &persistence.Record{
		Key:         key,
		Status:      persistence.Status(r.text(l.StatusAttr)),
		Fingerprint: r.text(l.FingerprintAttr),
		Released:    r.flag(releasedAttr),
		Owner:       r.text(ownerAttr),
		Revision:    r.text(revisionAttr),
		Nonce:       r.text(nonceAttr),
		Encoding:    r.text(encodingAttr),
		Attempt:     1, // Powertools does not count.
	}
	if ours {
		attempt, _ := r.number(attemptAttr)
		record.Attempt = int(attempt)
	}
	if seconds, ok := r.number(l.ExpiryAttr); ok {
		record.Expires = time.Unix(seconds, 0)
	} else if !ours {
		r.fail(l.ExpiryAttr, "is missing")
	}
	millis, leased := r.number(l.LeaseAttr)

	switch {
	case record.Status != persistence.InProgress && record.Status != persistence.Completed:
		r.fail(l.StatusAttr, "is neither INPROGRESS nor COMPLETED")
	case r.flag(completedAttr):
		record.Status, record.Data = persistence.Completed, r.binary(savedAttr)
	case record.Status == persistence.InProgress:
		record.Data = r.binary(savedAttr)
		if seconds, ok := r.number(startedAttr); ok {
			record.Started = time.Unix(seconds, 0)
		}
		if !leased && record.Expires.IsZero() {
			r.fail(l.LeaseAttr, "is missing")
		} else if !leased {
			millis = record.Expires.UnixMilli()
		}
		if millis > 0 {
			record.LeaseEnd = time.UnixMilli(millis)
		}
	case l.rules.Shared:
		if leased {
			// Powertools completed the item and left the rest as it was. The
			// attempt that is named there must not take the result for its own.
			record.Owner, record.Encoding, record.Released = "", "", false
		}
		record.Data = r.powertoolsResult(l.rules, l.DataAttr)
	case leased || !ours || !is[*types.AttributeValueMemberB](it[l.DataAttr]):
		return nil, cmp.Or(r.err, errors.New("its result is not in this library's own format: if it is shared with Powertools, set the format"))
	default:
		record.Data = r.binary(l.DataAttr)
	}
	if l.checkNames(&r); r.err != nil {
		return nil, r.err
	}
	return record, nil
}

// checkNames refuses an item that seems to keep an optional attribute under
// another name. Read as it is, it would lose its expiry, fingerprint or result.
func (l *layout) checkNames(r *itemReader) {
	for name, value := range r.item {
		switch name {
		case l.KeyAttr, l.SortKeyAttr, l.StatusAttr, l.ExpiryAttr, l.LeaseAttr, l.FingerprintAttr, l.DataAttr:
			continue
		}
		var missing string
		switch {
		case slices.Contains(ownAttrs, name), strings.HasPrefix(name, "aws:"): // as global tables add
			continue
		case r.item[l.DataAttr] == nil && r.text(l.StatusAttr) == string(persistence.Completed):
			missing = l.DataAttr
		case r.item[l.ExpiryAttr] == nil && is[*types.AttributeValueMemberN](value):
			missing = l.ExpiryAttr
		case r.item[l.FingerprintAttr] == nil && is[*types.AttributeValueMemberS](value):
			missing = l.FingerprintAttr
		default:
			continue
		}
		r.fail(missing, fmt.Sprintf("is missing, and %.255q is unknown", name))
	}
}

// is reports whether an attribute is absent or of the given type.
func is[T types.AttributeValue](value types.AttributeValue) bool {
	_, ok := value.(T)
	return ok || value == nil
}

// itemReader reads optional attributes and keeps the first fault. Faults name
// attributes and never quote them.
type itemReader struct {
	item item
	err  error
}

func (r *itemReader) fail(name, problem string) {
	if r.err == nil {
		r.err = fmt.Errorf("attribute %q %s: repair or delete the item, or correct the attribute names in Options", name, problem)
	}
}

func read[T types.AttributeValue](r *itemReader, name, kind string) (T, bool) {
	if !is[T](r.item[name]) {
		r.fail(name, "is not "+kind)
	}
	value, ok := r.item[name].(T)
	return value, ok
}

func (r *itemReader) text(name string) string {
	if value, ok := read[*types.AttributeValueMemberS](r, name, "a string"); ok {
		return value.Value
	}
	return ""
}

func (r *itemReader) binary(name string) []byte {
	if value, ok := read[*types.AttributeValueMemberB](r, name, "binary"); ok {
		return value.Value
	}
	return nil
}

func (r *itemReader) flag(name string) bool {
	value, ok := read[*types.AttributeValueMemberBOOL](r, name, "a Boolean")
	return ok && value.Value
}

func (r *itemReader) number(name string) (n int64, present bool) {
	value, ok := read[*types.AttributeValueMemberN](r, name, "a number")
	if !ok {
		return 0, false
	}
	// 53 bits keep a time from overflowing into the past.
	whole, err := strconv.ParseUint(value.Value, 10, 53)
	if err != nil {
		r.fail(name, "is not a whole number from 0 to 2^53")
	}
	return int64(whole), true
}
