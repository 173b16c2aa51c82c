package workload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
)

// Size is a named number of bytes.
type Size struct {
	Name  string
	Bytes int
}

// Sizes are those of a small, a large and a very large event.
func Sizes() []Size { return []Size{{"1KB", 1 << 10}, {"64KB", 64 << 10}, {"1MB", 1 << 20}} }

// Shape is an extreme kind of JSON value, in any size.
type Shape struct {
	Name   string
	OfSize func(size int) string
}

// Shapes lists them.
func Shapes() []Shape {
	return []Shape{
		{"deep", func(size int) string {
			const level = `{"z":1,"a":`
			depth := min(size/(len(level)+1), 9000)
			return strings.Repeat(level, depth) + quote(strings.Repeat("x", size-depth*(len(level)+1))) + strings.Repeat("}", depth)
		}},
		{"wide", func(size int) string {
			return repeatTo(size, "{}", func(i int) string { return fmt.Sprintf(`"attribute_%x":%d`, uint32(i)*2654435761, i) })
		}},
		{"numbers", func(size int) string {
			return repeatTo(size, "[]", func(i int) string { return fmt.Sprint(float64(i*7919%100003) / 100) })
		}},
		{"text", func(size int) string {
			return repeatTo(size, "[]", func(int) string {
				return quote(strings.Repeat("The parcel left the warehouse on time and is on its way to you.\n", 16))
			})
		}},
		{"japanese", func(size int) string {
			return repeatTo(size, "[]", func(int) string { return quote(strings.Repeat("ご注文の商品を発送しました。", 20)) })
		}},
		{"indented", func(size int) string {
			var text bytes.Buffer
			_ = json.Indent(&text, JSON(NewOrder(size/2, 1)), "", "    ") // The input is valid.
			return text.String()
		}},
	}
}

func quote(s string) string { return string(JSON(s)) }

func repeatTo(size int, brackets string, item func(i int) string) string {
	var items []string
	for length := 0; length < size; length += len(items[len(items)-1]) + 1 {
		items = append(items, item(len(items)))
	}
	return brackets[:1] + strings.Join(items, ",") + brackets[1:]
}

// Values are Go values of about 64 KB of JSON, which is hard to hash quickly.
func Values() map[string]any {
	random := rand.New(rand.NewPCG(1, 1))
	ids, lines := make([]int64, 6000), make([]string, 700)
	for i := range ids {
		ids[i] = random.Int64N(1e10)
	}
	for i := range lines {
		lines[i] = fmt.Sprintf("{\"path\":\"C:\\\\orders\\\\%d.csv\",\"note\":\"sent\ton time\"}\nand signed for\n", ids[i])
	}
	return map[string]any{"[]int64": ids, "escaped strings": lines}
}
