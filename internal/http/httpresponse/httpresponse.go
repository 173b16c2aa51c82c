// Package httpresponse is the stored form of an HTTP response.
// docs/reference/http.md specifies it, and every later release must read it.
package httpresponse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/http"
	"slices"
	"strings"
)

// Magic starts every stored response. No JSON text starts with a zero byte.
const Magic = "\x00http1"

// usualHead is enough bytes for what precedes the body in most responses.
const usualHead = 512

const (
	flagBase64 = 1 << iota
	flagNegotiated
)

// Response is what a handler answered.
type Response struct {
	Status int
	// Fields are the handler's headers, and its trailers under http.TrailerPrefix.
	Fields []Field
	Body   []byte
	// Base64 says that a Lambda handler sent the body in base64.
	Base64 bool
	// Negotiated says that the first request asked for the body's content coding.
	Negotiated bool
}

// Field is what a handler did to one header.
type Field struct {
	Action Action
	Name   string
	Values []string
}

// Action is how a Field meets the values that outer middleware has set.
type Action byte

// The actions, as they are stored.
const (
	Set    Action = '='
	Add    Action = '+'
	Delete Action = '-'
)

// Values returns the values of the header with this name in any letter case.
func (r *Response) Values(name string) (values []string) {
	for _, field := range r.Fields {
		if len(field.Name) == len(name) && strings.EqualFold(field.Name, name) {
			values = append(values, field.Values...)
		}
	}
	return values
}

// IsGzip reports whether the values of Content-Encoding say gzip and no more.
func IsGzip(codings []string) bool {
	return len(codings) == 1 && strings.EqualFold(strings.TrimSpace(codings[0]), "gzip")
}

// Apply makes the handler's changes to header.
func (r *Response) Apply(header http.Header) {
	for _, field := range r.Fields {
		switch field.Action {
		case Set:
			header[field.Name] = field.Values
		case Add:
			header[field.Name] = slices.Concat(header[field.Name], field.Values)
		case Delete:
			delete(header, field.Name)
		}
	}
}

// Encode returns the stored form.
func (r *Response) Encode() []byte {
	var flags uint64
	if r.Base64 {
		flags |= flagBase64
	}
	if r.Negotiated {
		flags |= flagNegotiated
	}
	head := append(make([]byte, 0, usualHead), Magic...)
	head = binary.AppendUvarint(head, flags)
	head = binary.AppendUvarint(head, uint64(r.Status))
	head = binary.AppendUvarint(head, uint64(len(r.Fields)))
	for _, field := range r.Fields {
		head = appendText(append(head, byte(field.Action)), field.Name)
		head = binary.AppendUvarint(head, uint64(len(field.Values)))
		for _, value := range field.Values {
			head = appendText(head, value)
		}
	}
	return slices.Concat(binary.AppendUvarint(head, uint64(len(r.Body))), r.Body)
}

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// Decode reads what Encode wrote. The response's Body is a part of data.
func Decode(data []byte) (*Response, error) {
	if !bytes.HasPrefix(data, []byte(Magic)) {
		return nil, errors.New("it is not a stored HTTP response, or a codec has changed it")
	}
	in := reader{data: data, at: len(Magic), start: string(data[:min(len(data), usualHead)])}
	flags := in.number(flagBase64 | flagNegotiated)
	r := &Response{Base64: flags&flagBase64 != 0, Negotiated: flags&flagNegotiated != 0, Status: in.number(999)}
	n := in.count()
	// A replay adds a field, and most fields have one value.
	r.Fields = make([]Field, 0, min(n, usualHead)+1)
	values := make([]string, 0, min(n, usualHead))
	for ; n > 0 && !in.damaged; n-- {
		field := Field{Action: Action(in.number(0x7f)), Name: in.text()}
		first := len(values)
		for n := in.count(); n > 0 && !in.damaged; n-- {
			values = append(values, in.text())
			field.Values = slices.Clip(values[first:])
		}
		in.damaged = in.damaged || field.Action != Set && field.Action != Add && field.Action != Delete
		r.Fields = append(r.Fields, field)
	}
	if size := in.count(); in.damaged || size != len(data)-in.at || r.Status < http.StatusOK {
		return nil, errors.New("the stored HTTP response is damaged")
	}
	r.Body = data[in.at:]
	return r, nil
}

type reader struct {
	data    []byte
	start   string // of data, so that texts in it need no copy of their own
	at      int
	damaged bool
}

func (r *reader) number(limit int) int {
	n, size := binary.Uvarint(r.data[r.at:])
	if size <= 0 || n > uint64(limit) {
		r.damaged = true
		return 0
	}
	r.at += size
	return int(n)
}

// count reads how many things follow, each of a byte or more.
func (r *reader) count() int {
	n := r.number(len(r.data))
	if n > len(r.data)-r.at {
		r.damaged = true
		return 0
	}
	return n
}

func (r *reader) text() string {
	size := r.count()
	if r.at += size; r.at <= len(r.start) {
		return r.start[r.at-size : r.at]
	}
	return string(r.data[r.at-size : r.at])
}
