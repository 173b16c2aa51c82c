package query

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
)

// quoted matches the three kinds of quotation in an expression.
var quoted = regexp.MustCompile(`(?s)'(?:\\'|[^'])*'|"(?:\\.|[^"\\])*"|` + "`(?:\\\\.|[^`\\\\])*`")

// quoteLiterals checks what stands in backticks, and returns the expression
// with JSON in all of them.
func (e *Expression) quoteLiterals() (source string, err error) {
	source = quoted.ReplaceAllStringFunc(e.source, func(text string) string {
		if text[0] != '`' {
			return text
		}
		text, refusal := e.literal(text)
		err = cmp.Or(err, refusal)
		return text
	})
	return source, err
}

func (e *Expression) literal(written string) (string, error) {
	content := strings.ReplaceAll(written[1:len(written)-1], "\\`", "`")
	doc, err := canon.ParseString(content)
	if err == nil {
		defer doc.Release()
		if !e.isExact(doc.Root()) {
			return "", fmt.Errorf("literal %s holds a number that a float64 would change: compare to_string() with a string", written)
		}
		return written, nil
	}
	// Python's library reads what is not JSON as a string, less its leading space.
	text := `"` + strings.TrimLeftFunc(content, unicode.IsSpace) + `"`
	switch isText := json.Valid([]byte(text)); {
	case !isText || strings.Contains(content, "NaN") || strings.Contains(content, "Infinity"): // numbers, to Python
		return "", fmt.Errorf("literal %s: %w", written, err)
	case !e.rules.BareLiterals:
		return "", fmt.Errorf("literal %s is not JSON: a string goes in single quotes, as in '%s'", written, strings.ReplaceAll(text[1:len(text)-1], "'", `\'`))
	}
	return "`" + strings.ReplaceAll(text, "`", "\\`") + "`", nil
}

func (e *Expression) isExact(n canon.Node) bool {
	exact := true
	switch n.Kind() {
	case canon.Numeric:
		_, exact = e.float(n.Raw())
	case canon.Array:
		for element := range n.Elements() {
			exact = exact && e.isExact(element)
		}
	case canon.Object:
		for _, value := range n.Members() {
			exact = exact && e.isExact(value)
		}
	}
	return exact
}
