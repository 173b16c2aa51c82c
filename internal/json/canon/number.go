package canon

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Number is a JSON number, kept as written because a float64 would change it.
type Number struct{ Literal string }

// MaxExact is 2^53, from which on a float64 stands for more than one integer.
const MaxExact = 1 << 53

var errExponent = fmt.Errorf("a number's exponent is past the limit of %d", maxExponent)

// decimal is an exact number: digits × 10^exponent.
type decimal struct {
	negative bool
	digits   []byte // without zeros at either end; empty for zero
	exponent int
}

// parseDecimal reads a checked number, appending its digits to buf.
func parseDecimal(buf, literal []byte) (decimal, error) {
	d := decimal{negative: literal[0] == '-'}
	if d.negative {
		literal = literal[1:]
	}
	i := 0
	for ; i < len(literal) && isDigit(literal[i]); i++ {
		buf = append(buf, literal[i])
	}
	if i < len(literal) && literal[i] == '.' {
		for i++; i < len(literal) && isDigit(literal[i]); i++ {
			buf = append(buf, literal[i])
			d.exponent--
		}
	}
	if i < len(literal) {
		var written int64
		for _, c := range bytes.TrimLeft(literal[i+1:], "+-") {
			if written = written*10 + int64(c-'0'); written > maxExponent {
				return d, errExponent
			}
		}
		if literal[i+1] == '-' {
			written = -written
		}
		d.exponent += int(written)
	}
	for len(buf) > 0 && buf[len(buf)-1] == '0' {
		buf = buf[:len(buf)-1]
		d.exponent++
	}
	if len(buf) == 0 {
		return decimal{}, nil
	}
	for buf[0] == '0' {
		buf = buf[1:]
	}
	d.digits = buf
	return d, nil
}

// appendNumber appends the canonical form of a checked number.
func appendNumber(dst, literal []byte) ([]byte, error) {
	if last := literal[len(literal)-1]; last != '0' && skipDigits(literal, 0) == len(literal) {
		return append(append(append(dst, '#'), literal...), ';'), nil
	}
	// The digits are gathered in place, two bytes on to leave room for "#-".
	dst = slices.Grow(dst, len(literal)+2)
	d, err := parseDecimal(dst[len(dst)+2:len(dst)+2], literal)
	if dst = append(dst, '#'); d.negative {
		dst = append(dst, '-')
	}
	dst = append(dst, d.digits...)
	switch e := d.exponent; {
	case e == 0:
	case -10 < e && e < 0:
		dst = append(dst, 'e', '-', '0'+byte(-e))
	default:
		dst = strconv.AppendInt(append(dst, 'e'), int64(e), 10)
	}
	return append(dst, ';'), err
}

func appendInteger[T int | int64](dst []byte, n T) []byte {
	if dst = append(dst, '#'); n == 0 {
		return append(dst, ';')
	}
	var zeros int64
	for ; n%10 == 0; n /= 10 {
		zeros++
	}
	if dst = strconv.AppendInt(dst, int64(n), 10); zeros > 0 {
		dst = strconv.AppendInt(append(dst, 'e'), zeros, 10)
	}
	return append(dst, ';')
}

// appendText writes d as ECMAScript lays numbers out, but with all its digits.
func (d decimal) appendText(dst []byte) []byte {
	const zeros = "000000000000000000000"
	if d.negative {
		dst = append(dst, '-')
	}
	switch point := len(d.digits) + d.exponent; {
	case len(d.digits) == 0:
		return append(dst, '0')
	case point > 21 || point <= -6:
		if dst = append(dst, d.digits[0]); len(d.digits) > 1 {
			dst = append(append(dst, '.'), d.digits[1:]...)
		}
		return fmt.Appendf(dst, "e%+d", point-1)
	case d.exponent >= 0:
		return append(append(dst, d.digits...), zeros[:d.exponent]...)
	case point > 0:
		return append(append(append(dst, d.digits[:point]...), '.'), d.digits[point:]...)
	default:
		return append(append(append(dst, "0."...), zeros[:-point]...), d.digits...)
	}
}

// roundTrip returns the float64 nearest to a checked number, and whether its
// shortest form is that same number.
func roundTrip(literal []byte) (float64, bool) {
	var mine, shortest, theirs [32]byte
	d, err := parseDecimal(mine[:0], literal)
	if err != nil || len(d.digits) > 17 {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(literal), 64)
	if err != nil {
		return 0, false
	}
	back, err := parseDecimal(theirs[:0], strconv.AppendFloat(shortest[:0], f, 'e', -1, 64))
	return f, err == nil && d.exponent == back.exponent && bytes.Equal(d.digits, back.digits)
}

// Short reads a checked number of up to 15 characters with no exponent. A float64
// keeps any such number, and ordinary data has few others.
func Short(literal []byte) (f float64, isInteger, ok bool) {
	if len(literal) > 15 {
		return 0, false, false
	}
	digits, divisor := int64(0), 1.0
	isInteger = true
	for i, c := range literal {
		switch {
		case isDigit(c):
			digits = digits*10 + int64(c-'0')
		case c == '.':
			divisor, isInteger = math.Pow10(len(literal)-1-i), false
		case c != '-':
			return 0, false, false
		}
	}
	if f = float64(digits); !isInteger {
		f /= divisor // Both are exact, so the quotient is correctly rounded.
	}
	if literal[0] == '-' {
		f = -f
	}
	return f, isInteger, true
}

// Float returns a checked number as a float64, if that loses nothing.
func Float(literal []byte) (float64, bool) {
	if f, _, ok := Short(literal); ok {
		return f, true
	}
	f, ok := roundTrip(literal)
	return f, ok && math.Abs(f) < MaxExact
}

// IsNumber reports whether text is one JSON number.
func IsNumber(text []byte) bool { return len(text) > 0 && numberLen(text) == len(text) }

// IsInteger reports whether a checked number has neither point nor exponent.
func IsInteger(literal []byte) bool { return !bytes.ContainsAny(literal, ".eE") }
