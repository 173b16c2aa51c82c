package query

import (
	"maps"
	"slices"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
)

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
	parts, built := Parts(value)
	if !built {
		return value == nil
	}
	return (len(parts) > 0 || isHollow(value)) && !slices.ContainsFunc(parts, func(part any) bool { return !allNull(part) })
}

// Parts returns the values in a list or object that an expression has built.
func Parts(value any) (parts []any, built bool) {
	if object, ok := value.(map[string]any); ok {
		return slices.Collect(maps.Values(object)), true
	}
	parts, built = value.([]any)
	return parts, built
}
