package result

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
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
	// maxInflation is the most that deflate can expand.
	maxInflation = 1032
)

var (
	writers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	readers = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

func compressIfCheaper(record *persistence.Record) {
	units := func(data []byte) int {
		return (itemOverhead + len(record.Key) + len(record.Fingerprint) + len(data) + WriteUnit - 1) / WriteUnit
	}
	if units(record.Data) == 1 {
		return
	}
	if compressed := compress(record.Data); units(compressed) < units(record.Data) {
		record.Encoding, record.Data = addStep(record.Encoding, gzipStep), compressed
	}
}

func compress(data []byte) []byte {
	writer := writers.Get().(*gzip.Writer)
	defer writers.Put(writer)
	out := bytes.NewBuffer(make([]byte, 0, len(data)/4))
	writer.Reset(out)
	// Writing to memory cannot fail.
	_, _ = writer.Write(data)
	_ = writer.Close()
	return out.Bytes()
}

func decompress(data []byte) ([]byte, error) {
	reader := readers.Get().(*gzip.Reader)
	defer readers.Put(reader)
	if err := reader.Reset(bytes.NewReader(data)); err != nil {
		return nil, err
	}
	// gzip ends with the inflated size, and the reader checks it.
	size := int64(binary.LittleEndian.Uint32(data[len(data)-4:]))
	if size > min(MaxSize, maxInflation*int64(len(data))) {
		return nil, fmt.Errorf("it claims to inflate to %d bytes", size)
	}
	out := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := out.ReadFrom(io.LimitReader(reader, size+1)); err != nil {
		return nil, err
	}
	if int64(out.Len()) != size {
		return nil, gzip.ErrChecksum
	}
	return out.Bytes(), nil
}
