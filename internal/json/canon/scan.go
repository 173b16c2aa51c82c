package canon

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"unicode/utf8"
)

// scan checks src against RFC 8259 and appends its tokens. It is a state
// machine with a label for each state, and the hot loop of every key.
func scan(src []byte, tokens []token, onlyUTF8 bool) ([]token, error) {
	var (
		i, depth int
		open     uint32 // the innermost open bracket, whose end holds the next one out
		closer   byte   // what closes it
		isName   bool
	)

value:
	if i = skipSpace(src, i); i >= len(src) {
		return tokens, unexpected(src, i, "a value")
	}
	switch c := src[i]; c {
	case '"':
		goto text
	case '{', '[':
		if depth++; depth > MaxDepth {
			return tokens, fmt.Errorf("it is nested deeper than the limit of %d levels", MaxDepth)
		}
		tokens = append(room(tokens, src, i), token{uint32(i) | flagContainer, open})
		open, closer = uint32(len(tokens)-1), c+2
		if i = skipSpace(src, i+1); i < len(src) && src[i] == closer {
			goto next
		}
		if c == '{' {
			goto name
		}
		goto value
	default:
		start, end := uint32(i), i
		switch rest := src[i:]; {
		case c == 't' && hasWord(rest, "true"), c == 'n' && hasWord(rest, "null"):
			end += 4
		case c == 'f' && hasWord(rest, "false"):
			end += 5
		default:
			end += numberLen(rest)
		}
		if end == i {
			return tokens, unexpected(src, i, "a value")
		}
		if i = end; closer == ']' {
			if i = skipNumbers(src, end); i > end {
				start |= flagRun
			}
		}
		tokens = append(room(tokens, src, i), token{start, uint32(i)})
		goto next
	}

name:
	if i = skipSpace(src, i); i >= len(src) || src[i] != '"' {
		return tokens, unexpected(src, i, "a quoted member name")
	}
	isName = true

text:
	{
		start, watched := uint32(i), uint64(highBits)
		for i++; ; {
			for i+8 <= len(src) {
				if special := specialBytes(binary.LittleEndian.Uint64(src[i:]), watched); special != 0 {
					i += bits.TrailingZeros64(special) >> 3
					break
				}
				i += 8
			}
			if i >= len(src) {
				return tokens, unexpected(src, i, "a closing quote")
			}
			c := src[i]
			if c == '"' {
				break
			}
			switch {
			case c == '\\':
				start |= flagEscaped
				switch {
				case hasWord(src[i:], `\"`):
					i = skipEscapedQuotes(src, i, watched)
				case i+1 < len(src) && unescaped[src[i+1]] != 0:
					i += 2
				case i+6 <= len(src) && src[i+1] == 'u' && hex4(src[i+2:]) >= 0:
					i += 6
				default:
					return tokens, unexpected(src, i, "a valid escape")
				}
			case c >= utf8.RuneSelf:
				start, watched = start|flagNonASCII, 0
				i++
			case c < ' ':
				return tokens, unexpected(src, i, "an escape for the control character")
			default:
				i++
			}
		}
		if at := int(start & offsetMask); watched == 0 && onlyUTF8 && !utf8.Valid(src[at:i]) {
			return tokens, unexpected(src, at, "UTF-8 in the string")
		}
		i++
		tokens = append(room(tokens, src, i), token{start, uint32(i)})
	}
	if isName {
		isName = false
		if hasWord(src[i:], `:"`) {
			i++
			goto text
		}
		if i = skipSpace(src, i); i >= len(src) || src[i] != ':' {
			return tokens, unexpected(src, i, "a colon")
		}
		i++
		goto value
	}

next:
	if hasWord(src[i:], `,"`) && depth > 0 {
		i, isName = i+1, closer == '}'
		goto text
	}
	i = skipSpace(src, i)
	switch {
	case depth == 0 && i == len(src):
		return tokens, nil
	case depth == 0:
		return tokens, unexpected(src, i, "the end")
	case i < len(src) && src[i] == ',':
		if i++; closer == '}' {
			goto name
		}
		goto value
	case i < len(src) && src[i] == closer:
		outer := tokens[open].end
		tokens[open].end = uint32(len(tokens))
		tokens = append(room(tokens, src, i), token{uint32(i), open})
		open, closer = outer, src[tokens[outer].start&offsetMask]+2
		depth--
		i++
		goto next
	}
	return tokens, unexpected(src, i, "a comma or "+string(rune(closer)))
}

// room returns tokens with room for one more.
func room(tokens []token, src []byte, i int) []token {
	if len(tokens) < cap(tokens) {
		return tokens
	}
	return grow(tokens, src, i)
}

// grow makes room for the tokens of the text from i on. Growing step by step
// would leave four times their size as garbage.
func grow(tokens []token, src []byte, i int) []token {
	more := len(tokens)
	if len(tokens) > MaxDepth { // enough to judge the rest by, and not just brackets
		count := func(mark string) int { return bytes.Count(src[i:], []byte(mark)) }
		most := count(",") + count(":") + count("[") + count("{") + count("]") + count("}")
		likely := int(int64(len(tokens)) * int64(len(src)-i) / int64(i))
		more = min(most, likely+likely/8+len(tokens)/2)
	}
	return append(make([]token, 0, len(tokens)+more+64), tokens...)
}

func unexpected(src []byte, at int, want string) error {
	if at >= len(src) {
		return fmt.Errorf("it is not valid JSON: it ends after %d bytes, without %s", len(src), want)
	}
	return fmt.Errorf("it is not valid JSON: expected %s at offset %d", want, at)
}

func skipSpace(src []byte, i int) int {
	for i < len(src) && src[i] <= ' ' && (src[i] == ' ' || src[i] == '\n' || src[i] == '\t' || src[i] == '\r') {
		i++
	}
	return i
}

func hasWord(src []byte, word string) bool {
	return len(src) >= len(word) && string(src[:len(word)]) == word
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// specialBytes looks at eight bytes at once. The lowest bit that it sets is in
// the first quote, backslash or control byte, or byte with a watched bit.
func specialBytes(w, watched uint64) uint64 {
	return ((w-lowBits*' ')|((w^lowBits*'"')-lowBits)|((w^lowBits*'\\')-lowBits))&^w&highBits | w&watched
}

// matching sets the high bit of each byte of w that is c.
func matching(w uint64, c byte) uint64 {
	x := w ^ lowBits*uint64(c)
	return ^((x&^highBits + ^uint64(highBits)) | x) & highBits
}

// skipEscapedQuotes moves past the \" at i, and on through text whose only
// escapes are more of them. That is most of a JSON body within a string.
func skipEscapedQuotes(src []byte, i int, watched uint64) int {
	start := i
	for ; i+9 <= len(src); i += 8 {
		w, following := binary.LittleEndian.Uint64(src[i:]), binary.LittleEndian.Uint64(src[i+1:])
		if matching(w, '\\')^matching(following, '"')|(w-lowBits*' ')&^w&highBits|w&watched != 0 {
			break
		}
	}
	switch {
	case i == start:
		return i + 2
	case src[i] == '"': // Its backslash ended the last word.
		return i + 1
	}
	return i
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func skipDigits(src []byte, i int) int {
	for i < len(src) && isDigit(src[i]) {
		i++
	}
	return i
}

// skipNumbers moves past the further elements from i on, while they are numbers.
func skipNumbers(src []byte, i int) int {
	for {
		comma := skipSpace(src, i)
		if comma == len(src) || src[comma] != ',' {
			return i
		}
		next := skipSpace(src, comma+1)
		length := numberLen(src[next:])
		if length == 0 {
			return i
		}
		i = next + length
	}
}

// numberLen returns the length of the JSON number that src starts with, or 0.
func numberLen(src []byte) int {
	start := 0
	if len(src) > 0 && src[0] == '-' {
		start++
	}
	i := skipDigits(src, start)
	if i == start || src[start] == '0' && i > start+1 {
		return 0
	}
	if i < len(src) && src[i] == '.' {
		start = i + 1
		if i = skipDigits(src, start); i == start {
			return 0
		}
	}
	if i < len(src) && src[i]|0x20 == 'e' {
		if start = i + 1; start < len(src) && (src[start] == '+' || src[start] == '-') {
			start++
		}
		if i = skipDigits(src, start); i == start {
			return 0
		}
	}
	return i
}
