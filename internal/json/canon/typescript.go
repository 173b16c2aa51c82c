package canon

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// sortLikeTypeScript puts names that are array indexes first, as JavaScript
// does, and the rest by their lower case. Ties stay as they are written.
func (d *Document) sortLikeTypeScript(members []member) error {
	type ranked struct {
		member
		index    uint64
		from, to int // the lower-case name, in units
	}
	ranks, units := make([]ranked, 0, 16), make([]uint16, 0, 256) // Most objects fit on the stack.
	for _, m := range members {
		name, start := string(d.nameOf(m)), len(units)
		if name == "__proto__" {
			return errors.New("an object has a member __proto__, which Powertools for TypeScript leaves out of its hash")
		}
		units = appendLowerUTF16(units, name)
		ranks = append(ranks, ranked{m, arrayIndex(name), start, len(units)})
	}
	slices.SortFunc(ranks, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(a.index, b.index), slices.Compare(units[a.from:a.to], units[b.from:b.to]), cmp.Compare(a.name, b.name))
	})
	for i, r := range ranks {
		members[i] = r.member
	}
	return nil
}

// arrayIndex returns the index that name spells, or one past the last index.
func arrayIndex(name string) uint64 {
	if name == "0" || name != "" && name[0] != '0' && isDigit(name[0]) {
		if index, err := strconv.ParseUint(name, 10, 32); err == nil {
			return index
		}
	}
	return math.MaxUint32
}

// appendLowerUTF16 is JavaScript's toLowerCase, which differs from Go's in two letters.
func appendLowerUTF16(lower []uint16, s string) []uint16 {
	cased := func(r rune) bool { return unicode.In(r, unicode.Upper, unicode.Lower, unicode.Title) }
	for previous := rune(0); s != ""; {
		r, size := decodeRune(s)
		s = s[size:]
		switch {
		case r < utf8.RuneSelf:
			lower = append(lower, uint16(unicode.ToLower(r)))
		case r == 'İ':
			lower = append(lower, 'i', 0x307)
		case r == 'Σ' && cased(previous) && !cased(firstRune(s)):
			lower = append(lower, 'ς')
		case utf16.IsSurrogate(r):
			lower = append(lower, uint16(r))
		default:
			lower = utf16.AppendRune(lower, unicode.ToLower(r))
		}
		previous = r
	}
	return lower
}

func firstRune(s string) rune {
	r, _ := decodeRune(s)
	return r
}
