package govalue

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
)

// checkKept finds stored data that decoding has turned into a zero. It encodes
// the value again and compares, so tags and marshalers count as they did when
// the data was written.
func checkKept(stored canon.Node, pointer any) error {
	// An absent member says nothing of an omitempty field, unless their names are alike.
	for _, view := range []comparison{{TaggedZeros, anyNames}, {KeepZeros, alike}} {
		again := view.encode(pointer)
		if again == nil {
			return nil
		}
		err := view.values(stored, again.Root())
		if again.Release(); err != nil {
			return err
		}
	}
	return nil
}

// comparison is one way to hold a decoded value against its stored JSON.
type comparison struct {
	zeros Zeros
	// renamed judges a member that only the stored object has, and one that only the value has.
	renamed func(stored, field string) bool
}

func anyNames(string, string) bool { return true }

// alike reports whether two names differ only as amount_due and amountDue do.
func alike(a, b string) bool {
	letters := func(name string) string {
		return strings.Join(strings.FieldsFunc(name, unicode.IsPunct), "")
	}
	return strings.EqualFold(letters(a), letters(b))
}

// encode returns nil if the value has no JSON. A marshaler may rely on
// unexported fields that no decoded value has, and panic.
func (c comparison) encode(pointer any) (again *Encoded) {
	defer func() { _ = recover() }()
	again, _ = Encode(pointer, c.zeros)
	return again
}

func (c comparison) values(stored, again canon.Node) error {
	switch {
	case !stored.Filled() || stored.Kind() != again.Kind() || string(stored.Raw()) == string(again.Raw()):
		return nil
	case stored.Kind() == canon.Object:
		return c.objects(stored, again)
	}
	before, after := slices.Collect(stored.Elements()), slices.Collect(again.Elements())
	for i := range min(len(before), len(after)) {
		if err := c.values(before[i], after[i]); err != nil {
			if slices.Equal(sortedTexts(before), sortedTexts(after)) {
				return nil // A set marshals in any order.
			}
			return err
		}
	}
	return nil
}

func sortedTexts(nodes []canon.Node) []string {
	texts := make([]string, len(nodes))
	for i, n := range nodes {
		texts[i] = string(n.Raw())
	}
	slices.Sort(texts)
	return texts
}

func (c comparison) objects(stored, again canon.Node) error {
	// A member fills the field of its name, or else one in another letter case.
	exact, folded := map[string]canon.Node{}, map[string]canon.Node{}
	for name, value := range again.Members() {
		text := string(name.Text())
		exact[text], folded[strings.ToLower(text)] = value, value
	}
	var strays []string
	filled := map[canon.Node]bool{}
	for name, before := range stored.Members() {
		text := string(name.Text())
		after := cmp.Or(exact[text], folded[strings.ToLower(text)])
		if after == (canon.Node{}) {
			strays = append(strays, text)
			continue
		}
		filled[after] = true
		if after.Kind() != canon.Object && isNothing(after) && !isNothing(before) && after.Flaw() == nil {
			return fmt.Errorf("the stored member %.64q reads back as a zero: a type with MarshalJSON needs an UnmarshalJSON that undoes it", text)
		}
		if err := c.values(before, after); err != nil {
			return err
		}
	}
	for name, after := range again.Members() {
		for _, stray := range strays {
			if field := string(name.Text()); !filled[after] && c.renamed(stray, field) {
				return fmt.Errorf("the stored member %.64q has no field, and the field %.64q has no stored member: "+
					"if it was renamed, keep the old name in its json tag", stray, field)
			}
		}
	}
	return nil
}

// isNothing reports whether a value is null, false, empty, or 0 in any spelling.
func isNothing(n canon.Node) bool {
	if kind := n.Kind(); kind == canon.Numeric || kind == canon.String {
		return len(bytes.Trim(n.Raw(), `"-0.`)) == 0
	}
	return n.Kind() != canon.True && !n.Filled()
}
