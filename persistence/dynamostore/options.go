package dynamostore

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"github.com/lambdaonce/lambdaonce/internal/format"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// Options describes a table that differs from the default one. The default
// names are those of Powertools.
type Options struct {
	// KeyAttr names the partition key, a string. Defaults to "id".
	KeyAttr string
	// SortKeyAttr names the sort key, a string. Defaults to none.
	SortKeyAttr string
	// SortKeyValue is the sort key of every record, while the record's key is
	// the partition key. Defaults to "idempotency".
	SortKeyValue string
	// StaticPartitionValue, when set, is the partition key of every record,
	// while the record's key is the sort key. This is Powertools' layout, where
	// the value is "idempotency#" and the Lambda function's name unless changed.
	// It puts all writes on one partition key. Defaults to none.
	StaticPartitionValue string

	// StatusAttr names the status. Defaults to "status".
	StatusAttr string
	// ExpiryAttr names the expiry, which is the table's TTL attribute. Defaults
	// to "expiration".
	ExpiryAttr string
	// LeaseAttr names the end of the lease. Defaults to "in_progress_expiration".
	LeaseAttr string
	// FingerprintAttr names the fingerprint. Defaults to "validation".
	FingerprintAttr string
	// DataAttr names the result. Defaults to "data".
	DataAttr string
}

const (
	maxNameBytes         = 255 // DynamoDB's limit for key and TTL attributes
	maxPartitionKeyBytes = 2048
	maxSortKeyBytes      = 1024
)

var tableName = regexp.MustCompile(`^(arn:\S+:table/)?[\w.-]+$`)

// layout maps records to items and back.
type layout struct {
	Options // with the defaults filled in
	format  persistence.Format
	rules   format.Rules // the format's
}

func newLayout(options *Options) layout {
	var l layout
	if options != nil {
		l.Options = *options
	}
	l.KeyAttr = cmp.Or(l.KeyAttr, "id")
	l.StatusAttr = cmp.Or(l.StatusAttr, "status")
	l.ExpiryAttr = cmp.Or(l.ExpiryAttr, "expiration")
	l.LeaseAttr = cmp.Or(l.LeaseAttr, "in_progress_expiration")
	l.FingerprintAttr = cmp.Or(l.FingerprintAttr, "validation")
	l.DataAttr = cmp.Or(l.DataAttr, "data")
	if l.SortKeyAttr != "" && l.StaticPartitionValue == "" {
		l.SortKeyValue = cmp.Or(l.SortKeyValue, "idempotency")
	}
	return l
}

func (l *layout) validate() error {
	switch {
	case l.SortKeyAttr == "" && l.SortKeyValue != "":
		return errors.New("Options.SortKeyValue needs Options.SortKeyAttr")
	case l.SortKeyAttr == "" && l.StaticPartitionValue != "":
		return errors.New("Options.StaticPartitionValue needs Options.SortKeyAttr")
	case l.SortKeyValue != "" && l.StaticPartitionValue != "":
		return errors.New("Options.SortKeyValue and Options.StaticPartitionValue exclude each other: one of the two keys must hold the record's key")
	case len(l.SortKeyValue) > maxSortKeyBytes:
		return fmt.Errorf("Options.SortKeyValue is longer than %d bytes", maxSortKeyBytes)
	case len(l.StaticPartitionValue) > maxPartitionKeyBytes:
		return fmt.Errorf("Options.StaticPartitionValue is longer than %d bytes", maxPartitionKeyBytes)
	}

	usedBy := map[string]string{}
	for _, name := range ownAttrs {
		usedBy[name] = "the library itself"
	}
	for _, attr := range []struct{ field, name string }{
		{"KeyAttr", l.KeyAttr}, {"SortKeyAttr", l.SortKeyAttr}, {"StatusAttr", l.StatusAttr}, {"ExpiryAttr", l.ExpiryAttr},
		{"LeaseAttr", l.LeaseAttr}, {"FingerprintAttr", l.FingerprintAttr}, {"DataAttr", l.DataAttr},
	} {
		field := "Options." + attr.field
		if len(attr.name) > maxNameBytes {
			return fmt.Errorf("%s is longer than %d bytes", field, maxNameBytes)
		}
		if other, taken := usedBy[attr.name]; taken {
			return fmt.Errorf("%s is %q, which %s uses", field, attr.name, other)
		}
		usedBy[attr.name] = field
	}
	return nil
}

// keyAttrs names the partition key and, if there is one, the sort key.
func (l *layout) keyAttrs() []string {
	if l.SortKeyAttr == "" {
		return []string{l.KeyAttr}
	}
	return []string{l.KeyAttr, l.SortKeyAttr}
}

// key returns the primary key of a record's item.
func (l *layout) key(key string) item {
	switch {
	case l.SortKeyAttr == "":
		return item{l.KeyAttr: text(key)}
	case l.StaticPartitionValue == "":
		return item{l.KeyAttr: text(key), l.SortKeyAttr: text(l.SortKeyValue)}
	}
	return item{l.KeyAttr: text(l.StaticPartitionValue), l.SortKeyAttr: text(key)}
}
