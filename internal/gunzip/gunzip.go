// Package gunzip inflates gzip data in no more memory than the result takes.
package gunzip

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// ErrTooLarge reports data that inflates past the caller's limit.
var ErrTooLarge = errors.New("it inflates past the limit")

// maxInflation is the most that deflate can expand.
const maxInflation = 1032

type inflater struct {
	gzip.Reader
	packed bytes.Reader
}

var inflaters = sync.Pool{New: func() any { return new(inflater) }}

// Bytes returns what packed inflates to, if that is at most limit bytes.
func Bytes(packed []byte, limit int64) ([]byte, error) {
	// gzip ends with the size of its last member, which is mostly its only one.
	var size int64
	if len(packed) >= 4 {
		size = int64(binary.LittleEndian.Uint32(packed[len(packed)-4:]))
	}
	if size > min(limit, maxInflation*int64(len(packed))) {
		size = 0
	}
	data, size, err := inflate(packed, size, limit)
	if err == nil && size > int64(len(data)) {
		data, _, err = inflate(packed, size, limit)
	}
	return data, err
}

// inflate keeps the first room bytes, and only counts the rest.
func inflate(packed []byte, room, limit int64) (data []byte, size int64, err error) {
	in := inflaters.Get().(*inflater)
	defer inflaters.Put(in)
	in.packed.Reset(packed)
	defer in.packed.Reset(nil)
	if err := in.Reset(&in.packed); err != nil {
		return nil, 0, err
	}
	data = make([]byte, room)
	for size < room && err == nil {
		var n int
		n, err = in.Read(data[size:])
		size += int64(n)
	}
	if err == nil {
		var more int64
		more, err = io.CopyN(io.Discard, in, min(limit, math.MaxInt64-1)-size+1)
		size += more
	}
	switch {
	case size > limit:
		return nil, 0, ErrTooLarge
	case !errors.Is(err, io.EOF):
		return nil, 0, err
	}
	return data[:min(size, room)], size, nil
}
