package canon

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// unescaped maps the byte after a backslash to the byte that the two stand for.
var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// escaped is the reverse, for the bytes that cannot stand as they are.
var escaped = [256]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

// hex4 reads four hexadecimal digits, or returns -1.
func hex4(src []byte) rune {
	var r rune
	for _, c := range src[:4] {
		switch lower := c | 0x20; {
		case isDigit(c):
			r = r<<4 | rune(c-'0')
		case 'a' <= lower && lower <= 'f':
			r = r<<4 | rune(lower-'a'+10)
		default:
			return -1
		}
	}
	return r
}

// appendUnescaped appends the content of a checked string. Unlike
// encoding/json, it keeps lone surrogates apart from each other and from U+FFFD.
func appendUnescaped(dst, src []byte) []byte {
	n := len(dst)
	dst = slices.Grow(dst, len(src))[:n+len(src)] // No escape is shorter than its meaning.
	for i := 0; i < len(src); {
		if i+9 <= len(src) {
			w := binary.LittleEndian.Uint64(src[i:])
			backslashes := matching(w, '\\')
			if backslashes&^matching(binary.LittleEndian.Uint64(src[i+1:]), '"') == 0 {
				// Each escape here is \", so the backslashes need only be squeezed out.
				kept := 8 - int(backslashes>>7*lowBits>>56)
				w, backslashes = dropFirst(dropFirst(w, backslashes))
				for backslashes != 0 {
					w, backslashes = dropFirst(w, backslashes)
				}
				binary.LittleEndian.PutUint64(dst[n:], w)
				i, n = i+8, n+kept
				continue
			}
			binary.LittleEndian.PutUint64(dst[n:], w)
			plain := bits.TrailingZeros64(backslashes) >> 3
			i, n = i+plain, n+plain
		} else if src[i] != '\\' {
			dst[n] = src[i]
			i, n = i+1, n+1
			continue
		}
		if c := src[i+1]; c != 'u' {
			dst[n] = unescaped[c]
			i, n = i+2, n+1
			continue
		}
		r := hex4(src[i+2:])
		i += 6
		if utf16.IsSurrogate(r) && hasWord(src[i:], `\u`) {
			if pair := utf16.DecodeRune(r, hex4(src[i+2:])); pair != utf8.RuneError {
				r, i = pair, i+6
			}
		}
		if utf16.IsSurrogate(r) {
			n += copy(dst[n:], []byte{0xed, 0x80 | byte(r>>6)&0x3f, 0x80 | byte(r)&0x3f})
		} else {
			n += utf8.EncodeRune(dst[n:], r)
		}
	}
	return dst[:n]
}

// dropFirst removes the first marked byte of w, if there is one, and its mark.
func dropFirst(w, marks uint64) (_, _ uint64) {
	before := (marks&-marks)>>7 - 1
	return w&before | w>>8&^before, marks & (marks - 1) >> 8
}

// decodeRune is utf8.DecodeRuneInString for text that may hold lone surrogates.
func decodeRune(s string) (rune, int) {
	if len(s) >= 3 && s[0] == 0xed && s[1] >= 0xa0 {
		return 0xd000 | rune(s[1]&0x3f)<<6 | rune(s[2]&0x3f), 3
	}
	return utf8.DecodeRuneInString(s)
}

// AppendQuoted appends s as a JSON string, with only the escapes that it needs.
func AppendQuoted(dst []byte, s string) []byte { return appendQuoted(dst, s, false) }

func appendQuoted(dst []byte, s string, onlyASCII bool) []byte {
	dst = append(dst, '"')
	for i := 0; i < len(s); {
		if i+8 <= len(s) {
			// All eight bytes are copied, and those from the first special one on are taken back.
			w := binary.LittleEndian.Uint64([]byte(s[i : i+8]))
			special := specialBytes(w, 0) | matching(w, 0xed) // which starts a lone surrogate
			if onlyASCII {
				special |= w&highBits | matching(w, 0x7f)
			}
			plain := bits.TrailingZeros64(special) >> 3
			dst = binary.LittleEndian.AppendUint64(dst, w)[:len(dst)+plain]
			if i += plain; plain == 8 {
				continue
			}
		}
		if letter := escaped[s[i]]; letter != 0 {
			dst = append(dst, '\\', letter)
			i++
			continue
		}
		if c := s[i]; ' ' <= c && c < 0x7f {
			dst = append(dst, c)
			i++
			continue
		}
		r, size := decodeRune(s[i:])
		switch high, low := utf16.EncodeRune(r); {
		case r >= ' ' && !onlyASCII && !utf16.IsSurrogate(r):
			dst = append(dst, s[i:i+size]...)
		case r > 0xffff:
			dst = fmt.Appendf(dst, `\u%04x\u%04x`, high, low)
		default:
			dst = fmt.Appendf(dst, `\u%04x`, r)
		}
		i += size
	}
	return append(dst, '"')
}
