package query

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/lambdaonce/lambdaonce/internal/json/canon"
)

// valueOf decodes a scalar. An array or object stays a Node, unless it is
// empty: go-jmespath must see that to find it false.
func (m *machine) valueOf(n canon.Node) (any, error) {
	if n.Filled() {
		return n, nil
	}
	if err := n.Flaw(); err != nil {
		return nil, err
	}
	switch kind := n.Kind(); kind {
	case canon.String:
		return string(n.Text()), nil
	case canon.Numeric:
		return m.number(n.Raw()), nil
	case canon.True, canon.False:
		return kind == canon.True, nil
	case canon.Array:
		return []any{}, nil
	case canon.Object:
		return map[string]any(nil), nil
	default:
		return nil, nil
	}
}

type reader func(canon.Node) (any, error)

// keepingText is valueOf, except that a string stays a Node.
func (m *machine) keepingText(n canon.Node) (any, error) {
	if n.Kind() == canon.String {
		return n, n.Flaw()
	}
	return m.valueOf(n)
}

func (m *machine) number(literal []byte) any {
	if f, ok := m.expr.float(literal); ok {
		return f
	}
	m.search.sawLiteral = true
	return canon.Number{Literal: string(literal)}
}

// float is canon.Float, except that Python's 1.0 must not become 1.
func (e *Expression) float(literal []byte) (float64, bool) {
	f, ok := canon.Float(literal)
	return f, ok && (!e.rules.KeepsPoint || f != math.Trunc(f) || canon.IsInteger(literal))
}

func nodeOf(value any, kind canon.Kind) (canon.Node, bool) {
	n, ok := value.(canon.Node)
	return n, ok && n.Kind() == kind
}

// field returns the lookup of a member, which read turns into a value.
func (m *machine) field(name string, inCondition bool, read reader) func(any) (any, error) {
	m.names[name] = true
	folded := []byte(name)
	return func(value any) (member any, err error) {
		found := false
		if object, ok := nodeOf(value, canon.Object); ok {
			member, found, err = m.lookup(object, name, folded, read)
		} else if object, ok := value.(map[string]any); ok {
			member, found, err = m.lookupBuilt(object, name)
		}
		if !found && !inCondition {
			m.search.absences++
		}
		return member, err
	}
}

func (m *machine) lookup(object canon.Node, name string, folded []byte, read reader) (_ any, found bool, err error) {
	var exact canon.Node
	spellings := 0
	for spelling, member := range object.Members() {
		if spelling.EqualFold(folded) {
			spellings++
			if string(spelling.Text()) == name {
				exact, found = member, true
			}
		}
	}
	var value any
	if found {
		if value, err = read(exact); err != nil || spellings == 1 {
			return value, true, err
		}
	}
	if spellings > 0 && m.expr.purpose != Search {
		rivals := rivalry{machine: m, name: name, value: value, found: found}
		for spelling, member := range object.Members() {
			if spelling.EqualFold(folded) && member != exact {
				if err := rivals.check(string(spelling.Text()), member); err != nil {
					return nil, false, err
				}
			}
		}
	}
	return value, found, nil
}

// lookupBuilt is lookup for an object that the expression has made, as with merge.
func (m *machine) lookupBuilt(object map[string]any, name string) (any, bool, error) {
	value, found := object[name]
	rivals := rivalry{machine: m, name: name, value: value, found: found}
	for spelling, member := range object {
		if m.expr.purpose != Search && spelling != name && strings.EqualFold(spelling, name) {
			if err := rivals.check(spelling, member); err != nil {
				return nil, false, err
			}
		}
	}
	return value, found, nil
}

// rivalry weighs a selected member against others that encoding/json would
// decode into the same field: the function must see the value that was hashed.
type rivalry struct {
	machine *machine
	name    string
	value   any
	found   bool
	equal   func(any) (bool, error) // made on first use
}

func (r *rivalry) check(spelling string, member any) error {
	switch {
	case spelling != r.name && r.machine.names[spelling]:
		return nil
	case !r.found:
		if r.machine.search.nearMiss == "" {
			r.machine.search.nearMiss = fmt.Sprintf("the input has %q, not %q, and letter case matters", spelling, r.name)
		}
		return nil
	}
	if r.equal == nil {
		r.equal = canon.Equal(r.value)
	}
	if same, err := r.equal(member); same || err != nil {
		return err
	}
	if spelling == r.name {
		return fmt.Errorf("an object has %q twice, with different values", r.name)
	}
	return fmt.Errorf("an object has both %q and %q, with different values, and Go decodes either into one field", r.name, spelling)
}

// element returns the lookup of an index, which counts from the end if negative.
func (m *machine) element(index int) func(any) (any, error) {
	return func(value any) (any, error) {
		i := index
		if list, ok := value.([]any); ok {
			if i < 0 {
				i += len(list)
			}
			if 0 <= i && i < len(list) {
				return list[i], nil
			}
		} else if array, ok := nodeOf(value, canon.Array); ok {
			if i < 0 {
				i += array.Len()
			}
			for element := range array.Elements() {
				if i == 0 {
					return m.valueOf(element)
				}
				i--
			}
		}
		return nil, nil
	}
}

// list opens one level of an array. Anything else passes through.
func (m *machine) list(value any) (any, error) {
	array, ok := nodeOf(value, canon.Array)
	if !ok {
		return value, nil
	}
	list := make([]any, 0, array.Len())
	for element := range array.Elements() {
		v, err := m.valueOf(element)
		if err != nil {
			return nil, err
		}
		list = append(list, v)
	}
	return list, nil
}

// listOfLists opens two levels of an array, for flattening.
func (m *machine) listOfLists(value any) (any, error) {
	value, err := m.open(value)
	list, _ := value.([]any)
	for i := 0; i < len(list) && err == nil; i++ {
		list[i], err = m.list(list[i])
	}
	return value, err
}

// open opens one level of an array or object. An array is the caller's to change.
func (m *machine) open(value any) (any, error) {
	if list, ok := value.([]any); ok {
		return append([]any{}, list...), nil
	}
	object, ok := nodeOf(value, canon.Object)
	if !ok {
		return m.list(value)
	}
	members := map[string]any{}
	for name, member := range object.Members() {
		v, err := m.valueOf(member)
		if err != nil {
			return nil, err
		}
		text := string(name.Text())
		if earlier, twice := members[text]; twice && m.expr.purpose != Search {
			if same, err := equal(earlier, v); err != nil || !same {
				return nil, canon.ErrDuplicate
			}
		}
		members[text] = v
	}
	return members, object.Flaw()
}

// sortedValues returns an object's values in the order of their names, or null.
func (m *machine) sortedValues(value any) (any, error) {
	value, err := m.open(value)
	object, ok := value.(map[string]any)
	if !ok {
		return nil, err
	}
	values := make([]any, 0, len(object))
	for _, name := range slices.Sorted(maps.Keys(object)) {
		values = append(values, object[name])
	}
	return values, err
}

// ordered prepares an operand of <, <=, > or >=. go-jmespath answers null for
// all but a float64, which would silently drop an element from a filter.
func (m *machine) ordered(value any) (any, error) {
	if n, ok := value.(canon.Number); ok {
		if f, ok := canon.Float([]byte(n.Literal)); ok {
			return f, nil
		}
		return nil, errors.New("a number is too large or too precise to compare with <, <=, > or >=")
	}
	if _, ok := value.(string); ok && m.expr.rules.OrdersStrings {
		return nil, errors.New("strings have an order in Powertools for Python, but not in JMESPath")
	}
	return value, nil
}

func equal(a, b any) (bool, error) {
	if isPlain(a) && isPlain(b) {
		return a == b, nil
	}
	return canon.Equal(a)(b)
}

func isPlain(value any) bool {
	switch value.(type) {
	case nil, bool, float64, string:
		return true
	}
	return false
}
