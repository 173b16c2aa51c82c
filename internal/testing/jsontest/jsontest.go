// Package jsontest gives tests JSON to work on: generated values, in their many
// spellings, and the samples that other modules ship.
package jsontest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// ModuleFiles returns the files of a dependency that match a pattern.
func ModuleFiles(tb testing.TB, module, pattern string) []string {
	tb.Helper()
	dir, err := exec.CommandContext(tb.Context(), "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	require.NoError(tb, err)
	files, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), pattern))
	require.NoError(tb, err)
	require.NotEmpty(tb, files)
	return files
}

// Decode reads JSON with encoding/json, keeping numbers exact.
func Decode(text []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

// Values generates values as Decode gives them, from the given member names
// and scalars. With few of those, equal values come up often.
func Values(depth int, names *rapid.Generator[string], scalars *rapid.Generator[any]) *rapid.Generator[any] {
	if depth == 0 {
		return scalars
	}
	inner := Values(depth-1, names, scalars)
	return rapid.OneOf(rapid.MapOfN(names, inner, 0, 4).AsAny(), rapid.SliceOfN(inner, 0, 3).AsAny(), scalars)
}

// Spell writes a value with random member order, white space, escapes and forms of numbers.
func Spell(random *rand.Rand, value any) string {
	var parts []string
	var text string
	switch v := value.(type) {
	case string:
		text = spellString(random, v)
	case json.Number:
		text = spellNumber(random, string(v))
	case []any:
		for _, element := range v {
			parts = append(parts, Spell(random, element))
		}
		text = "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			parts = append(parts, Spell(random, name)+":"+Spell(random, v[name]))
		}
		random.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
		text = "{" + strings.Join(parts, ",") + "}"
	case bool:
		text = fmt.Sprint(v)
	default:
		text = "null"
	}
	spaces := []string{"", "", " ", "\r\n\t"}
	return spaces[random.IntN(4)] + text + spaces[random.IntN(4)]
}

func spellString(random *rand.Rand, s string) string {
	var b strings.Builder
	for _, r := range s {
		if random.IntN(8) > 0 {
			quoted, _ := json.Marshal(string(r))
			b.Write(quoted[1 : len(quoted)-1])
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, []string{`\u%04x`, `\u%04X`}[random.IntN(2)], unit)
		}
	}
	return `"` + b.String() + `"`
}

// spellNumber moves the point, and makes up for it in the exponent.
func spellNumber(random *rand.Rand, literal string) string {
	shift := random.IntN(9) - 4
	if shift == 0 {
		return literal
	}
	moved, _ := new(big.Rat).SetString(literal)
	scale, _ := new(big.Rat).SetString(fmt.Sprint("1e", shift))
	digits, _ := moved.Quo(moved, scale).FloatPrec()
	return moved.FloatString(digits+random.IntN(3)) + fmt.Sprintf([]string{"e%d", "E%+03d"}[random.IntN(2)], shift)
}

// Same reports whether two values from Decode are equal, by exact arithmetic.
func Same(a, b any) bool {
	switch a := a.(type) {
	case json.Number:
		b, ok := b.(json.Number)
		x, _ := new(big.Rat).SetString(string(a))
		y, _ := new(big.Rat).SetString(string(b))
		return ok && x.Cmp(y) == 0
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Same)
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, Same)
	}
	return a == b
}
