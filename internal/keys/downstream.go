package keys

import (
	"crypto/sha256"
	"fmt"
)

// Downstream returns the UUID that the attempts of a record send to another
// service under the given label.
func Downstream(key, nonce, label string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%d:%s%s", len(key), key, len(nonce), nonce, label))
	sum[6] = sum[6]&0x0f | 0x80 // version 8
	sum[8] = sum[8]&0x3f | 0x80 // RFC 9562 variant
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}
