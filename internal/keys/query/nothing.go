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

// isHollow reports whether value is what is left of a projection whose names
// were absent: items[*].typo is [], not null. That list is nil, and no other is.
func isHollow(value any) bool {
	list, ok := value.([]any)
	return ok && list == nil
}

// madeOfNothing reports whether value is what sum, join or the like makes of a hollow list.
func (m *machine) madeOfNothing(value any) bool {
	return m.search.fedHollow && (value == 0.0 || IsEmpty(value))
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
