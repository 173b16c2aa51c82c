package keys_test

import (
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/jmespath/go-jmespath"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/keys"
)

var sizes = []struct {
	name  string
	bytes int
}{{"1KB", 1 << 10}, {"64KB", 64 << 10}, {"1MB", 1 << 20}}

// BenchmarkKey times a key beside the usual way to get one in Go, which is
// encoding/json, go-jmespath and MD5. The metric x-faster is the ratio.
func BenchmarkKey(b *testing.B) {
	type workload struct{ name, path, event string }
	var workloads []workload
	for _, size := range sizes {
		order := orderOfSize(size.bytes)
		workloads = append(workloads,
			workload{"selected/" + size.name, "[userId, orderId]", order},
			workload{"body/" + size.name, "powertools_json(body).orderId", requestWith(orderOfSize(size.bytes * 3 / 4))},
			workload{"whole/" + size.name, "", order})
	}
	workloads = append(workloads, workload{"projection/64KB", "items[*].sku", orderOfSize(64 << 10)})
	for _, shape := range shapes {
		event := `{"orderId":"o-1","data":` + shape.ofSize(64<<10) + "}"
		workloads = append(workloads, workload{"selected/" + shape.name, "orderId", event}, workload{"whole/" + shape.name, "", event})
	}

	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			d, event := deriver(b, keys.Rules{KeyPath: w.path}), []byte(w.event)
			compare(b, func() error {
				_, err := d.FromEvent("", event)
				return err
			}, usualKey(w.path, event))
		})
	}
}

// compare times short turns of each in alternation. A busy machine only adds
// time, so the ratio is that of the best turns.
func compare(b *testing.B, ours, usual func() error) {
	turn := func(f func() error) float64 {
		start, calls := time.Now(), 0
		for ; time.Since(start) < time.Millisecond; calls += 2 {
			if err := cmp.Or(f(), f()); err != nil {
				require.NoError(b, err)
			}
		}
		return float64(time.Since(start)) / float64(calls)
	}
	bestOurs, bestUsual := math.Inf(1), math.Inf(1)
	for range 20 {
		bestOurs, bestUsual = min(bestOurs, turn(ours)), min(bestUsual, turn(usual))
	}
	b.ReportAllocs()
	for b.Loop() {
		_ = ours()
	}
	b.ReportMetric(bestUsual/bestOurs, "x-faster")
}

// usualKey is given its expressions already compiled.
func usualKey(path string, event []byte) func() error {
	inner, inBody := strings.CutPrefix(path, "powertools_json(body).")
	body := jmespath.MustCompile("body")
	var expression *jmespath.JMESPath
	if inner != "" {
		expression = jmespath.MustCompile(inner)
	}
	return func() (err error) {
		var value any
		if err := json.Unmarshal(event, &value); err != nil {
			return err
		}
		if inBody {
			text, err := body.Search(value)
			if err != nil {
				return err
			}
			if err := json.Unmarshal([]byte(text.(string)), &value); err != nil {
				return err
			}
		}
		if expression != nil {
			if value, err = expression.Search(value); err != nil {
				return err
			}
		}
		text, err := json.Marshal(value)
		sum := md5.Sum(text)
		_ = "charge#" + hex.EncodeToString(sum[:])
		return err
	}
}

func orderOfSize(size int) string {
	random := rand.New(rand.NewPCG(1, 2))
	products := []string{"Espresso cup", "Café crème pods, 40 pack", `27\" monitor arm`, "USB-C cable (2 m)", "Notebook A5 dotted"}
	var s strings.Builder
	s.WriteString(`{"userId":"u-48213","createdAt":"2026-03-14T09:26:53Z","currency":"EUR","amount":12950,` +
		`"shipping":{"name":"A. Customer","street":"12 Example Road","city":"Dublin","postcode":"D02 X285","express":false},"items":[`)
	for s.Len() < size-100 {
		fmt.Fprintf(&s, `{"sku":"SKU-%06d","name":"%s","quantity":%d,"unitPrice":%d.%02d,"giftWrap":%t,"tags":["sale","eu"],"warehouse":{"id":%d,"bin":"B%d"}},`,
			random.IntN(1e6), products[random.IntN(len(products))], 1+random.IntN(9), random.IntN(300), random.IntN(100), random.IntN(4) == 0, random.IntN(90), random.IntN(999))
	}
	return strings.TrimSuffix(s.String(), ",") + `],"coupon":null,"orderId":"7c9e6679-7425-40de-944b-e07fc1f90ae7"}`
}

func requestWith(body string) string {
	return `{"version":"2.0","rawPath":"/orders","headers":{"content-type":"application/json","host":"api.example.com"},` +
		`"requestContext":{"requestId":"JKJaXmPLvHcESHA=","timeEpoch":1773480413000},"body":` + quote(body) + `,"isBase64Encoded":false}`
}

// shapes are extreme documents, each in any size.
var shapes = []struct {
	name   string
	ofSize func(size int) string
}{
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
		text, _ := json.MarshalIndent(json.RawMessage(orderOfSize(size/2)), "", "    ")
		return string(text)
	}},
}

func repeatTo(size int, brackets string, item func(i int) string) string {
	var items []string
	for length := 0; length < size; length += len(items[len(items)-1]) + 1 {
		items = append(items, item(len(items)))
	}
	return brackets[:1] + strings.Join(items, ",") + brackets[1:]
}
