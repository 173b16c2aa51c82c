package query

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/jmespath/go-jmespath"
)

// go-jmespath exports neither its syntax tree nor its function table. Only this
// file reaches them, after checking that they are laid out as in v0.4.0.

// node has the layout of jmespath.ASTNode.
type node struct {
	nodeType int
	value    any
	children []node
}

// The node types.
const (
	nodeComparator      = int(jmespath.ASTComparator)
	nodeCurrent         = int(jmespath.ASTCurrentNode)
	nodeEmpty           = int(jmespath.ASTEmpty)
	nodeField           = int(jmespath.ASTField)
	nodeFilter          = int(jmespath.ASTFilterProjection)
	nodeFlatten         = int(jmespath.ASTFlatten)
	nodeFunction        = int(jmespath.ASTFunctionExpression)
	nodeHash            = int(jmespath.ASTMultiSelectHash)
	nodeIdentity        = int(jmespath.ASTIdentity)
	nodeIndex           = int(jmespath.ASTIndex)
	nodeIndexed         = int(jmespath.ASTIndexExpression)
	nodeList            = int(jmespath.ASTMultiSelectList)
	nodeLiteral         = int(jmespath.ASTLiteral)
	nodePipe            = int(jmespath.ASTPipe)
	nodeOr              = int(jmespath.ASTOrExpression)
	nodeProjection      = int(jmespath.ASTProjection)
	nodeReference       = int(jmespath.ASTExpRef)
	nodeSlice           = int(jmespath.ASTSlice)
	nodeSubexpression   = int(jmespath.ASTSubexpression)
	nodeValueProjection = int(jmespath.ASTValueProjection)
)

type handler = func(args []any) (any, error)

// program is a compiled expression, opened for changes.
type program struct {
	*jmespath.JMESPath
	root      *node
	functions reflect.Value // map[string]functionEntry, this program's own
}

var errLayout = errors.New("this version of github.com/jmespath/go-jmespath is not supported: use v0.4.0")

func parse(source string) (p program, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("syntax error")
		}
	}()
	compiled, err := jmespath.Compile(source)
	if syntax, ok := errors.AsType[jmespath.SyntaxError](err); ok {
		return p, fmt.Errorf("%w (at offset %d)", err, syntax.Offset)
	} else if err != nil {
		return p, fmt.Errorf("syntax error: %w", err)
	}

	outer := reflect.ValueOf(compiled)
	root, table := reach(outer, "ast"), reach(outer, "intr", "fCall", "functionTable")
	if !root.IsValid() || !isNode(root.Type()) || table.Kind() != reflect.Map || table.Type().Key() != reflect.TypeFor[string]() {
		return p, errLayout
	}
	if slot := reach(reflect.New(table.Type().Elem()), "handler"); !slot.IsValid() || !reflect.TypeFor[handler]().AssignableTo(slot.Type()) {
		return p, errLayout
	}
	return program{compiled, (*node)(root.Addr().UnsafePointer()), table}, nil
}

// reach follows unexported fields and returns the last, writable, or the zero Value.
func reach(v reflect.Value, fields ...string) reflect.Value {
	for _, name := range fields {
		if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		if v = v.FieldByName(name); !v.IsValid() {
			return v
		}
	}
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}

func isNode(t reflect.Type) bool {
	nodeType := reflect.ValueOf(jmespath.ASTEmpty).Type() // It has no exported name.
	return t.Kind() == reflect.Struct && t.NumField() == 3 && t.Size() == reflect.TypeFor[node]().Size() &&
		t.Field(0).Type == nodeType && nodeType.Kind() == reflect.Int &&
		t.Field(1).Type == reflect.TypeFor[any]() && t.Field(2).Type == reflect.SliceOf(t)
}

// call adds h to the function table, under a name that no expression can spell,
// and returns a node that calls it.
func (p program) call(h handler, args ...node) node {
	name := fmt.Sprint("#", p.functions.Len())
	entry := reflect.New(p.functions.Type().Elem())
	reach(entry, "handler").Set(reflect.ValueOf(h))
	p.functions.SetMapIndex(reflect.ValueOf(name), entry.Elem())
	return node{nodeFunction, name, args}
}
