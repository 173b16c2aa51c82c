package canon

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// member is an object's member, ready to sort.
type member struct {
	prefix    uint64 // eight bytes of the name, which settle most comparisons
	name      uint32 // the name's token; the value's is next
	unescaped uint32 // for an escaped name, where its text is in names, after its length
}

// fewMembers is the most for which insertion sort is the quickest.
const fewMembers = 24

// pushSorted pushes the members of an object and returns them, in the order of
// their names' bytes.
func (d *Document) pushSorted(object Node) []member {
	base := len(d.members)
	if base == 0 {
		d.names = d.names[:0]
	}
	for name := object.first(); name < object.end; name = d.after(name + 1) {
		if len(d.members) == cap(d.members) {
			d.members = slices.Grow(d.members, object.Len()/2-(len(d.members)-base))
		}
		t, m := d.tokens[name], member{name: name}
		text := d.src[t.start&offsetMask+1 : t.end-1]
		if t.start&flagEscaped != 0 {
			m.unescaped = uint32(len(d.names)) + 4
			d.names = appendUnescaped(append(d.names, 0, 0, 0, 0), text)
			text = d.names[m.unescaped:]
			binary.LittleEndian.PutUint32(d.names[m.unescaped-4:], uint32(len(text)))
		}
		m.prefix = prefixOf(text)
		d.members = append(d.members, m)
	}
	members := d.members[base:]
	if len(members) > fewMembers {
		d.sortMany(members)
		return members
	}
	for i := 1; i < len(members); i++ {
		m, j := members[i], i
		for ; j > 0; j-- {
			if p := &members[j-1]; p.prefix < m.prefix || p.prefix == m.prefix && d.compareNames(*p, m) <= 0 {
				break
			}
			members[j] = members[j-1]
		}
		members[j] = m
	}
	return members
}

// sortMany takes prefixes from where the names start to differ, because the
// names of a large object tend to share a beginning.
func (d *Document) sortMany(members []member) {
	shared := d.nameOf(members[0])
	for _, m := range members[1:] {
		for name := d.nameOf(m); !bytes.HasPrefix(name, shared); {
			shared = shared[:min(len(shared)-1, len(name), 256)]
		}
	}
	for i, m := range members {
		members[i].prefix = prefixOf(d.nameOf(m)[len(shared):])
	}
	d.radixSort(members, 56)
}

// radixSort orders members by the byte of their prefix at shift, and then by the rest.
func (d *Document) radixSort(members []member, shift int) {
	if len(members) <= fewMembers || shift < 0 {
		slices.SortFunc(members, func(a, b member) int {
			if a.prefix != b.prefix {
				return cmp.Compare(a.prefix, b.prefix)
			}
			return d.compareNames(a, b)
		})
		return
	}
	var next [256]int32 // where the next member with each byte goes
	for _, m := range members {
		next[byte(m.prefix>>shift)]++
	}
	var start int32
	for b, count := range next {
		next[b], start = start, start+count
	}
	d.unsorted = append(d.unsorted[:0], members...)
	for _, m := range d.unsorted {
		slot := &next[byte(m.prefix>>shift)]
		members[*slot] = m
		*slot++
	}
	start = 0
	for _, end := range next {
		if end-start > 1 {
			d.radixSort(members[start:end], shift-8)
		}
		start = end
	}
}

// prefixOf returns the first eight bytes of text, padded with zeros.
func prefixOf(text []byte) uint64 {
	if cap(text) >= 8 {
		return binary.BigEndian.Uint64(text[:8]) &^ (^uint64(0) >> (8 * uint(len(text))))
	}
	var padded [8]byte
	copy(padded[:], text)
	return binary.BigEndian.Uint64(padded[:])
}

func (d *Document) nameOf(m member) []byte {
	if m.unescaped != 0 {
		return d.names[m.unescaped:][:binary.LittleEndian.Uint32(d.names[m.unescaped-4:])]
	}
	t := d.tokens[m.name]
	return d.src[t.start&offsetMask+1 : t.end-1]
}

func (d *Document) compareNames(a, b member) int { return bytes.Compare(d.nameOf(a), d.nameOf(b)) }

func (d *Document) sameName(a, b member) bool {
	return a.prefix == b.prefix && d.compareNames(a, b) == 0
}
