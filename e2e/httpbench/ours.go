package httpbench

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
	"github.com/lambdaonce/lambdaonce/persistence/redisstore"
)

// ours uses one request and one ResponseWriter again and again, as fasthttp does.
type ours struct {
	handler http.Handler
	request *http.Request
	body    []byte
	reader  bytes.Reader
	writer  writer
	count   int
}

func newOurs(w workload, protected bool) (server, error) {
	s := &ours{body: w.body, writer: writer{header: http.Header{}}}
	s.request = httptest.NewRequestWithContext(context.Background(), http.MethodPost, target, nil)
	s.request.Body, s.request.ContentLength = io.NopCloser(&s.reader), int64(len(w.body))
	s.request.Header = http.Header{
		"Content-Type": {w.contentType}, "X-Account": {account}, "Idempotency-Key": {""}, "Accept": {"*/*"}, "User-Agent": {"bench"},
	}
	s.handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.count++
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Location", "/payments/1")
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, receipt)
	})
	if !protected {
		return s, nil
	}
	var store persistence.Store = memstore.New()
	if w.valkey != nil {
		store = redisstore.New(w.valkey.client, nil)
	}
	once, err := httpkey.Middleware(httpkey.Config{Name: "api", Store: store, Scope: func(r *http.Request) (string, error) {
		return r.Header.Get("X-Account"), nil
	}})
	if err != nil {
		return nil, err
	}
	s.handler = once(s.handler)
	return s, nil
}

func (s *ours) serve(key string) (int, []byte) {
	s.reader.Reset(s.body)
	s.request.Header["Idempotency-Key"][0] = key
	clear(s.writer.header)
	s.writer.Reset()
	s.handler.ServeHTTP(&s.writer, s.request)
	return s.writer.status, s.writer.Bytes()
}

func (s *ours) runs() int { return s.count }

type writer struct {
	bytes.Buffer
	header http.Header
	status int
}

func (w *writer) Header() http.Header    { return w.header }
func (w *writer) WriteHeader(status int) { w.status = status }
