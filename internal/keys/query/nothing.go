package query

import "github.com/lambdaonce/lambdaonce/internal/json/canon"

// IsEmpty reports whether a value is null, "", [] or {}.
func IsEmpty(value any) bool {
	switch v := value.(type) {
	case string:
		return v == ""
	case []any:
		return len(v) == 0
	case map[string]any:
		return len(v) == 0
	case canon.Node:
		kind := v.Kind()
		return kind == canon.Null || kind == canon.String && len(v.Raw()) == 2 ||
			(kind == canon.Array || kind == canon.Object) && !v.Filled()
	}
	return value == nil
}

// hollow, in the spare capacity of an empty list, marks what is left of a
// projection whose names were absent: items[*].typo is [], not null.
type hollow struct{}

func newHollow() []any { return []any{hollow{}}[:0] }

func isHollow(value any) bool {
	list, _ := value.([]any)
	return len(list) == 0 && cap(list) > 0 && list[:1][0] == hollow{}
}

// madeOfNothing reports whether value is what sum, join or the like makes of a hollow list.
func (m *machine) madeOfNothing(value any) bool {
	return m.fedHollow && (value == 0.0 || IsEmpty(value))
}

// allNull reports whether the expression put nothing but nulls together.
func allNull(value any) bool {
	switch v := value.(type) {
	case []any:
		for _, element := range v {
			if !allNull(element) {
				return false
			}
		}
		return len(v) > 0 || isHollow(v)
	case map[string]any:
		for _, member := range v {
			if !allNull(member) {
				return false
			}
		}
		return len(v) > 0
	}
	return value == nil
}
