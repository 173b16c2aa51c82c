package requestkey

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/keys/query"
)

// Stored fingerprints and derived keys depend on every byte that this file
// hashes. docs/reference/http.md is its specification.

type digest = [sha256.Size]byte

// What follows one of these bytes was compared as that kind of thing.
const (
	kindBytes     = 'b'
	kindForm      = 'f'
	kindJSON      = 'j'
	kindMultipart = 'm'
	kindSelected  = 's'
)

// maxFields is the most that are sorted. A longer form is compared as bytes.
const maxFields = 10_000

// fingerprint is equal for two requests that ask for the same thing. A body that
// is not what its type says is compared as bytes, and left to the handler.
func fingerprint(r *http.Request, content *jsonBody) digest {
	var headBuffer [256]byte
	head, body := appendTarget(headBuffer[:0], r), content.text

	contentType := r.Header.Get("Content-Type")
	mediaType, _, _ := strings.Cut(contentType, ";")
	mediaType = strings.ToLower(strings.TrimSpace(mediaType))
	isForm := mediaType == "application/x-www-form-urlencoded"

	// curl -d calls everything a form, JSON too.
	if strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json") || (isForm || mediaType == "") && opensJSON(body) {
		if sum, err := content.sum(append(head, kindJSON), nil); err == nil {
			return sum
		}
	}
	switch {
	case len(body) == 0:
	case isForm:
		return sha256.Sum256(appendForm(head, string(body)))
	case strings.HasPrefix(mediaType, "multipart/"):
		if parts, ok := multipartFields(contentType, body); ok {
			return sha256.Sum256(appendFields(append(head, kindMultipart), parts))
		}
	}
	var sum digest
	hash := sha256.New()
	hash.Write(append(head, kindBytes))
	hash.Write(body)
	hash.Sum(sum[:0])
	return sum
}

// appendTarget appends the method, the path and the query.
func appendTarget(dst []byte, r *http.Request) []byte {
	var queryBuffer [256]byte
	path, rawQuery := target(r)
	query := appendForm(queryBuffer[:0], rawQuery)
	return append(binary.AppendUvarint(appendTexts(dst, r.Method, path), uint64(len(query))), query...)
}

var segmentEscaper = strings.NewReplacer("%", "%25", "/", "%2F")

// target returns the path, in one spelling, and the query. It prefers what the
// client sent to the URL, of which a router may have stripped a prefix.
func target(r *http.Request) (path, query string) {
	sent := r.RequestURI
	if !strings.HasPrefix(sent, "/") {
		sent = r.URL.RequestURI()
	}
	if path, query, _ = strings.Cut(sent, "?"); !strings.Contains(path, "%") {
		return path, query
	}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if plain, err := url.PathUnescape(segment); err == nil {
			segments[i] = segmentEscaper.Replace(plain)
		}
	}
	return strings.Join(segments, "/"), query
}

func opensJSON(body []byte) bool {
	body = bytes.TrimLeft(canon.TrimBOM(body), " \t\r\n")
	return len(body) > 0 && (body[0] == '{' || body[0] == '[')
}

// jsonBody is a body that is parsed at most once, however often it is asked.
type jsonBody struct {
	text []byte
	doc  *canon.Document
}

// sum hashes the head and what the path selects, or all if the path is nil.
func (b *jsonBody) sum(head []byte, path *query.Expression) (sum digest, err error) {
	if b.doc == nil {
		if b.doc, err = canon.Parse(canon.TrimBOM(b.text)); err != nil {
			return sum, err
		}
	}
	if path == nil {
		return canon.SumValue(head, b.doc.Root())
	}
	return sumSelected(slices.Clone(head), b.doc.Root(), path) // The copy keeps a caller's head on its stack.
}

func sumSelected(head []byte, root canon.Node, path *query.Expression) (sum digest, err error) {
	err = path.Select(root, func(value any) (err error) {
		sum, err = canon.SumValue(head, value)
		return err
	})
	return sum, err
}

func (b *jsonBody) release() {
	if b.doc != nil {
		b.doc.Release()
	}
}

type formField struct {
	name, value string
	position    int
}

// appendForm appends a query or a form.
func appendForm(dst []byte, form string) []byte {
	fields := slices.Grow(make([]formField, 0, 8), min(strings.Count(form, "&")+1, maxFields))
	for pair := range strings.SplitSeq(form, "&") {
		if pair == "" {
			continue
		}
		name, value, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		if nameErr != nil || valueErr != nil || len(fields) == maxFields {
			return append(append(dst, kindBytes), form...)
		}
		fields = append(fields, formField{name: name, value: value})
	}
	return appendFields(append(slices.Grow(dst, len(form)+2), kindForm), fields)
}

// sortByName keeps the values of one name in order, since they are a list.
func sortByName(fields []formField) {
	for i := range fields {
		fields[i].position = i
	}
	// SortStableFunc would make more swaps on a long form.
	slices.SortFunc(fields, func(a, b formField) int { return cmp.Or(strings.Compare(a.name, b.name), a.position-b.position) })
}

func appendFields(dst []byte, fields []formField) []byte {
	sortByName(fields)
	for _, field := range fields {
		dst = appendTexts(dst, field.name, field.value)
	}
	return dst
}

// multipartFields gives each part as its name, and a digest of its headers and content.
func multipartFields(contentType string, body []byte) (fields []formField, ok bool) {
	_, params, err := mime.ParseMediaType(contentType)
	if err != nil {
		return nil, false
	}
	reader, hash, buffer := multipart.NewReader(bytes.NewReader(body), params["boundary"]), sha256.New(), make([]byte, min(len(body), 4096))
	for len(fields) <= maxFields {
		part, err := reader.NextPart()
		if err != nil {
			return fields, err == io.EOF // A wrapped EOF is a body that was cut short.
		}
		hash.Reset()
		hash.Write(partHeaders(part))
		if _, err := io.CopyBuffer(hash, part, buffer); err != nil {
			break
		}
		fields = append(fields, formField{name: part.FormName(), value: string(hash.Sum(nil))})
	}
	return nil, false
}

func partHeaders(part *multipart.Part) (form []byte) {
	for _, name := range slices.Sorted(maps.Keys(part.Header)) {
		for _, value := range part.Header[name] {
			if name == "Content-Disposition" || name == "Content-Type" {
				value = respellParameters(value)
			}
			form = appendTexts(form, name, value)
		}
	}
	return append(form, 0)
}

// respellParameters evens out quotes, spaces, order and the case of names.
func respellParameters(value string) string {
	kind, params, err := mime.ParseMediaType(value)
	if err != nil {
		return value
	}
	form := appendTexts([]byte{0}, kind)
	for _, name := range slices.Sorted(maps.Keys(params)) {
		form = appendTexts(form, name, params[name])
	}
	return string(form)
}

// appendTexts appends each text after its length.
func appendTexts(dst []byte, texts ...string) []byte {
	for _, text := range texts {
		dst = append(binary.AppendUvarint(dst, uint64(len(text))), text...)
	}
	return dst
}
