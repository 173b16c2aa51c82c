package redisstore

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// encode lists every field and its value. It copies the data, which the client
// may still be sending after Put has returned.
func encode(record *persistence.Record) []any {
	fields := []any{
		"version", record.Version(),
		"status", string(record.Status),
		"expiration", expiryField(record),
		"lease", leaseField(record),
		"fingerprint", record.Fingerprint,
		"attempt", record.Attempt,
		"released", record.Released,
		"owner", record.Owner,
		"revision", record.Revision,
		"nonce", record.Nonce,
		"encoding", record.Encoding,
		"data", string(record.Data),
	}
	if !record.Started.IsZero() {
		fields = append(fields, "started", record.Started.Unix())
	}
	return fields
}

func expiryField(r *persistence.Record) string { return timeField(r.Expires, time.Time.Unix) }
func leaseField(r *persistence.Record) string  { return timeField(r.LeaseEnd, time.Time.UnixMilli) }

func timeField(t time.Time, count func(time.Time) int64) string {
	if t.IsZero() {
		return ""
	}
	return strconv.FormatInt(count(t), 10)
}

// decode reads the fields and values of a hash. None means no record.
func decode(key string, pairs []string) (*persistence.Record, error) {
	if len(pairs) == 0 {
		return nil, nil
	}
	h := hashReader{fields: make(map[string]string, len(pairs)/2)}
	for i := 1; i < len(pairs); i += 2 {
		h.fields[pairs[i-1]] = pairs[i]
	}
	version := h.number("version")
	if h.err == nil && (version < 1 || version > persistence.LatestVersion) { // put.lua knows them too
		return nil, fmt.Errorf("it has format version %d and this release reads up to %d: upgrade the library", version, persistence.LatestVersion)
	}
	record := &persistence.Record{
		Key:         key,
		Status:      persistence.Status(h.text("status")),
		Fingerprint: h.text("fingerprint"),
		Attempt:     int(h.number("attempt")),
		Released:    h.number("released") != 0,
		Owner:       h.text("owner"),
		Revision:    h.text("revision"),
		Nonce:       h.text("nonce"),
		Encoding:    h.text("encoding"),
		Data:        []byte(h.text("data")),
	}
	if h.text("expiration") != "" {
		record.Expires = time.Unix(h.number("expiration"), 0)
	}
	if h.text("lease") != "" {
		record.LeaseEnd = time.UnixMilli(h.number("lease"))
	}
	if version > 1 { // No field is ever deleted, so version 1 may have a stale one.
		record.Started = time.Unix(h.number("started"), 0)
	}
	if h.err == nil && record.Status != persistence.InProgress && record.Status != persistence.Completed {
		h.err = errors.New(`field "status" is neither INPROGRESS nor COMPLETED`)
	}
	if h.err != nil {
		return nil, fmt.Errorf("%w: repair or delete the key", h.err)
	}
	return record, nil
}

// hashReader reads required fields and keeps the first fault.
type hashReader struct {
	fields map[string]string
	err    error
}

func (h *hashReader) text(name string) string {
	value, ok := h.fields[name]
	if !ok && h.err == nil {
		h.err = fmt.Errorf("field %q is missing", name)
	}
	return value
}

func (h *hashReader) number(name string) int64 {
	value := h.text(name)
	// The script compares numbers as text, so only one spelling will do.
	n, err := strconv.ParseUint(value, 10, 53)
	if (err != nil || strconv.FormatUint(n, 10) != value) && h.err == nil {
		h.err = fmt.Errorf("field %q is not a whole number from 0 to 2^53", name)
	}
	return int64(n)
}
