package httpkey

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
)

var errOversized = errors.New("httpkey: the response is larger than Config.MaxResponseBytes")

// recorder is an http.ResponseWriter that sends nothing. It has no Unwrap, by
// which a handler could answer before its response is stored.
type recorder struct {
	// outer is what middleware had set before the handler ran. It is not changed.
	outer     http.Header
	header    http.Header
	limit     int
	response  httpresponse.Response
	oversized bool
}

func (rec *recorder) Header() http.Header {
	if rec.header == nil {
		rec.header = rec.outer.Clone()
	}
	return rec.header
}

func (rec *recorder) WriteHeader(status int) {
	switch {
	case rec.response.Status != 0:
	case status < 100 || status > 999:
		panic(fmt.Sprintf("invalid WriteHeader code %v", status)) // as net/http does
	case status >= http.StatusOK:
		rec.response.Status = status
		rec.noteHeaders()
	}
}

func (rec *recorder) Write(data []byte) (int, error)       { return record(rec, data) }
func (rec *recorder) WriteString(text string) (int, error) { return record(rec, text) }

func record[T string | []byte](rec *recorder, data T) (int, error) {
	rec.WriteHeader(http.StatusOK)
	body := &rec.response.Body
	switch {
	case len(data) > 0 && !allowsBody(rec.response.Status):
		return 0, http.ErrBodyNotAllowed
	case rec.oversized || len(data) > rec.limit-len(*body):
		*body, rec.oversized = nil, true
		return 0, errOversized
	}
	*body = append(*body, data...)
	return len(data), nil
}

func allowsBody(status int) bool {
	return status != http.StatusNoContent && status != http.StatusNotModified
}

// Flush fixes the status and the headers, as it would on a connection.
func (rec *recorder) Flush() { rec.WriteHeader(http.StatusOK) }

// noteHeaders records how the handler's headers differ from the outer ones.
func (rec *recorder) noteHeaders() {
	if rec.header == nil {
		return
	}
	fields := make([]httpresponse.Field, 0, len(rec.header))
	declared := rec.header["Trailer"]
	for name, values := range rec.header {
		before, wasSet := rec.outer[name]
		switch {
		case strings.HasPrefix(name, http.TrailerPrefix), lists(declared, name), wasSet && slices.Equal(values, before):
		// Outer middleware may name a Vary for the retry alone.
		case (len(before) > 0 || name == "Vary") && len(values) > len(before) && slices.Equal(values[:len(before)], before):
			fields = append(fields, add(name, values[len(before):]...))
		default:
			fields = append(fields, set(name, values...))
		}
	}
	for name := range rec.outer {
		if _, kept := rec.header[name]; !kept {
			fields = append(fields, httpresponse.Field{Action: httpresponse.Delete, Name: name})
		}
	}
	rec.response.Fields = fields
}

// finish returns what was recorded. The status is 0 if nothing was written.
func (rec *recorder) finish() handled {
	if rec.response.Status == 0 {
		rec.noteHeaders()
	}
	declared := rec.header["Trailer"]
	for name, values := range rec.header {
		name, prefixed := strings.CutPrefix(name, http.TrailerPrefix)
		if prefixed || lists(declared, name) {
			rec.response.Fields = append(rec.response.Fields, set(http.TrailerPrefix+name, values...))
		}
	}
	if rec.oversized {
		return handled{&rec.response, responseTooLarge(rec.limit)}
	}
	return handled{Response: &rec.response}
}
