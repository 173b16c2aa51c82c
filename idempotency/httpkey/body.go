package httpkey

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// maxTrustedLength is the most that is allocated on a client's word alone.
const maxTrustedLength = 1 << 20

var (
	errPastLimit = errors.New("past the limit")
	errBodyTaken = errors.New("other middleware has read the body, so it cannot be compared; put this one first, or restore Request.Body")
)

var bodyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// bufferedBody is a request's body in memory.
type bufferedBody struct {
	// mu guards the rest from a reader that outlives the handler, as a proxy's may.
	mu       sync.Mutex
	data     []byte
	read     int
	pooled   *[]byte // data, if it goes back to bodyBuffers
	released bool
}

func (b *bufferedBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.released:
		return 0, http.ErrBodyReadAfterClose
	case b.read == len(b.data):
		return 0, io.EOF
	}
	n := copy(p, b.data[b.read:])
	b.read += n
	return n, nil
}

// release ends the request's use of the memory.
func (b *bufferedBody) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.released = true; b.pooled != nil && cap(b.data) <= 2*maxTrustedLength {
		*b.pooled = b.data
		bodyBuffers.Put(b.pooled)
	}
}

func (*bufferedBody) Close() error { return nil }

// rewind makes the whole body the request's.
func (b *bufferedBody) rewind(r *http.Request) {
	b.read, r.Body = 0, b
}

// fill takes the request's body, and returns the bytes that stand for it or a *problem.
func (b *bufferedBody) fill(r *http.Request, limit int) (_ []byte, err error) {
	switch buffered, ok := r.Body.(*bufferedBody); {
	case r.MultipartForm != nil:
		return nil, internalProblem(errBodyTaken)
	case r.ContentLength > int64(limit):
		err = errPastLimit
	case ok && buffered.pooled == nil && buffered.read == 0 && len(buffered.data) <= limit:
		b.data = buffered.data
	case r.Body != nil:
		b.pooled = bodyBuffers.Get().(*[]byte)
		b.data, err = readAll(*b.pooled, r.Body, r.ContentLength, limit)
	}
	switch outer, pastOuterLimit := errors.AsType[*http.MaxBytesError](err); {
	case pastOuterLimit:
		return nil, bodyTooLarge(outer.Limit)
	case errors.Is(err, errPastLimit):
		return nil, bodyTooLarge(int64(limit))
	case err != nil:
		return nil, badRequest("body_unreadable", "The body did not arrive whole.")
	case len(b.data) == 0 && len(r.PostForm) > 0: // A CSRF check, say, has parsed it.
		return []byte(r.PostForm.Encode()), nil
	case len(b.data) == 0 && r.ContentLength > 0:
		return nil, internalProblem(errBodyTaken)
	}
	return b.data, nil
}

// readAll is io.ReadAll with a limit. It overwrites buffer, if that has the room.
func readAll(buffer []byte, from io.Reader, expected int64, limit int) ([]byte, error) {
	data := slices.Grow(buffer[:0], int(min(max(expected, 0), maxTrustedLength))+1)
	for {
		n, err := from.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case len(data) > limit:
			return data, errPastLimit
		case err == io.EOF:
			return data, nil
		case err != nil:
			return nil, err
		case len(data) == cap(data):
			data = append(make([]byte, 0, min(4*len(data)+bytes.MinRead, limit)+1), data...)
		}
	}
}

// decodeContent undoes gzip, whose bytes may differ from one retry to the next.
// What does not inflate is for the handler to judge.
func decodeContent(header http.Header, body []byte, limit int) ([]byte, error) {
	if !isGzip(header["Content-Encoding"]) {
		return body, nil
	}
	switch inflated, err := inflate(body, limit); {
	case err == nil:
		return inflated, nil
	case errors.Is(err, errPastLimit):
		return nil, bodyTooLarge(int64(limit))
	}
	return body, nil
}

func isGzip(codings []string) bool {
	return len(codings) == 1 && strings.EqualFold(strings.TrimSpace(codings[0]), "gzip")
}

func inflate(data []byte, limit int) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return readAll(nil, reader, 4*int64(len(data)), limit)
}

// removeUploads deletes the temporary files of a form that was parsed on a copy
// of the request. net/http knows only those of the original.
func removeUploads(copied, original *http.Request) {
	if copied.MultipartForm != nil && copied.MultipartForm != original.MultipartForm {
		_ = copied.MultipartForm.RemoveAll() // As in net/http, nobody is left to tell.
	}
}
