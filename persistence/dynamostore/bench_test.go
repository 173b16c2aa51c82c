package dynamostore

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lambdaonce/lambdaonce/persistence"
)

func BenchmarkItemRoundTrip(b *testing.B) {
	for _, format := range []persistence.Format{persistence.Native, persistence.PowertoolsPython, persistence.PowertoolsTypeScript} {
		for _, lines := range []int{20, 5000} {
			l := newLayout(nil)
			l.format = format
			result := "[" + strings.Repeat(`{"sku":"A-1042","cents":1999,"gift":false},`, lines) + "null]"
			record := persistence.Record{Key: "key", Status: persistence.Completed, Data: []byte(result)}
			b.Run(fmt.Sprintf("format=%s/bytes=%d", format, len(result)), func(b *testing.B) {
				b.SetBytes(int64(len(result)))
				for b.Loop() {
					if _, err := l.decode(record.Key, l.encode(record)); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
