package ginkey

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
)

const unwritten = -1

// writer is a gin.ResponseWriter on httpkey's writer. Like gin's own, it lets the
// status change until the body starts.
type writer struct {
	http.ResponseWriter
	status, size int
	statusSet    bool
	gin          *gin.Context
	// earlierErrors counts gin's errors from before the handlers ran or, once they have written, from before that.
	earlierErrors int
}

func newWriter(w http.ResponseWriter, c *gin.Context) *writer {
	return &writer{ResponseWriter: w, status: c.Writer.Status(), size: unwritten, gin: c, earlierErrors: len(c.Errors)}
}

func (w *writer) Status() int   { return w.status }
func (w *writer) Size() int     { return w.size }
func (w *writer) Written() bool { return w.size != unwritten }

func (w *writer) WriteHeader(status int) {
	if status >= http.StatusOK && !w.Written() {
		w.status, w.statusSet = status, true
	}
}

func (w *writer) WriteHeaderNow() {
	if !w.Written() {
		w.size, w.earlierErrors = 0, len(w.gin.Errors)
		w.ResponseWriter.WriteHeader(w.status)
	}
}

func (w *writer) Write(data []byte) (int, error) {
	w.WriteHeaderNow()
	return w.count(w.ResponseWriter.Write(data))
}

func (w *writer) WriteString(text string) (int, error) {
	w.WriteHeaderNow()
	return w.count(io.WriteString(w.ResponseWriter, text))
}

func (w *writer) count(n int, err error) (int, error) {
	w.size += n
	return n, err
}

// Unwrap serves http.ResponseController.
func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Nothing reaches the client until the response is stored, and its leaving stops nothing.

func (w *writer) Flush()                                     { w.WriteHeaderNow() }
func (*writer) Hijack() (net.Conn, *bufio.ReadWriter, error) { return nil, nil, http.ErrNotSupported }
func (*writer) Pusher() http.Pusher                          { return nil }
func (*writer) CloseNotify() <-chan bool                     { return nil }
