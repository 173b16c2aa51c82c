package httpkey

import (
	"iter"
	"strings"

	"github.com/lambdaonce/lambdaonce/internal/http/httpresponse"
)

func isNotToken(name string) bool {
	return name == "" || strings.ContainsFunc(name, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

// items yields the members of a header that is a list.
func items(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, value := range values {
			for item := range strings.SplitSeq(value, ",") {
				if !yield(strings.TrimSpace(item)) {
					return
				}
			}
		}
	}
}

func lists(values []string, name string) bool {
	for item := range items(values) {
		if strings.EqualFold(item, name) {
			return true
		}
	}
	return false
}

func set(name string, values ...string) httpresponse.Field {
	return httpresponse.Field{Action: httpresponse.Set, Name: name, Values: values}
}

func add(name string, values ...string) httpresponse.Field {
	return httpresponse.Field{Action: httpresponse.Add, Name: name, Values: values}
}
