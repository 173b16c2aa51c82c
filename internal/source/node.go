package source

import (
	"unicode/utf8"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/json/govalue"
)

// These helpers take and return the zero Node for a value that is not there.

// member finds a member as encoding/json does: the last one, in any letter case.
func member(n canon.Node, path ...string) canon.Node {
	for _, name := range path {
		object := n
		if n = (canon.Node{}); is(object, canon.Object) {
			for spelling, value := range object.Members() {
				if spelling.EqualFold([]byte(name)) {
					n = value
				}
			}
		}
	}
	return n
}

// exactMember minds letter case, so that fewer of users' events pass for AWS's.
func exactMember(object canon.Node, name string) canon.Node {
	if is(object, canon.Object) {
		for spelling, value := range object.Members() {
			if string(spelling.Text()) == name {
				return value
			}
		}
	}
	return canon.Node{}
}

func first(list canon.Node) canon.Node {
	for element := range list.Elements() {
		return element
	}
	return canon.Node{}
}

// Text returns the string at a path as encoding/json decodes it, or "".
func Text(n canon.Node, path ...string) string {
	if n = member(n, path...); !is(n, canon.String) {
		return ""
	}
	if text := n.Text(); n.IsPlain() || utf8.Valid(text) {
		return string(text)
	}
	repaired, _ := govalue.Decode[string](n, govalue.Floats) // The node is a string.
	return repaired
}

func is(n canon.Node, kind canon.Kind) bool { return n != canon.Node{} && n.Kind() == kind }
