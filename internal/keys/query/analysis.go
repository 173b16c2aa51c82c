package query

import "slices"

// isConstant reports whether the result is made of literals alone, as that of
// ['userId', 'orderId'] is.
func isConstant(n node) bool {
	switch n.nodeType {
	case nodeLiteral:
		return true
	case nodeSubexpression, nodePipe, nodeIndexed, nodeProjection, nodeFilter:
		return isConstant(n.children[0]) || isConstant(n.children[1])
	}
	return len(n.children) > 0 && !slices.ContainsFunc(n.children, func(child node) bool { return !isConstant(child) })
}

// sifted collects the names for Expression.Sifted.
func sifted(n node, sifting bool) (names []string) {
	if name, ok := n.value.(string); ok && sifting && n.nodeType == nodeField {
		return []string{name}
	}
	for i, child := range n.children {
		// A written list or object stays in a projection, whatever its parts are.
		projected := (n.nodeType == nodeProjection || n.nodeType == nodeFilter) && i == 1 && child.nodeType != nodeList && child.nodeType != nodeHash
		names = append(names, sifted(child, sifting || projected || n.nodeType == nodeFilter && i == 2)...)
	}
	return names
}

// tested collects the names for Expression.Tested.
func tested(root node) []string {
	names := map[bool][]string{} // by whether they stand in a condition
	var visit func(n node, inCondition bool)
	visit = func(n node, inCondition bool) {
		if n.nodeType == nodeField {
			names[inCondition] = append(names[inCondition], n.value.(string))
		}
		for i, child := range n.children {
			visit(child, inCondition || n.nodeType == nodeFilter && i == 2)
		}
	}
	visit(root, false)
	return slices.DeleteFunc(names[true], func(name string) bool { return slices.Contains(names[false], name) })
}
