package result

import (
	"bytes"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/lambdaonce/lambdaonce/persistence"
)

const (
	// WriteUnit is the size by which DynamoDB bills a write.
	WriteUnit = 1 << 10
	// itemOverhead is about what a completed item takes beside its key,
	// fingerprint and data.
	itemOverhead = 150
)

var writers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func compressIfCheaper(record *persistence.Record) {
	units := func(data []byte) int {
		return (itemOverhead + len(record.Key) + len(record.Fingerprint) + len(data) + WriteUnit - 1) / WriteUnit
	}
	if units(record.Data) == 1 {
		return
	}
	if compressed := Compress(record.Data); units(compressed) < units(record.Data) {
		record.Encoding, record.Data = addStep(record.Encoding, gzipStep), compressed
	}
}

// Compress returns one gzip member.
func Compress(data []byte) []byte {
	writer := writers.Get().(*gzip.Writer)
	defer writers.Put(writer)
	out := bytes.NewBuffer(make([]byte, 0, len(data)/4))
	writer.Reset(out)
	// Writing to memory cannot fail.
	_, _ = writer.Write(data)
	_ = writer.Close()
	return out.Bytes()
}
