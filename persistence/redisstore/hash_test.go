package redisstore

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever is accepted must encode to the text that the script will compare.
func FuzzDecode(f *testing.F) {
	f.Add("version,1,status,INPROGRESS,expiration,9,lease,8,fingerprint,,attempt,1,released,0,owner,o,revision,r,nonce,,encoding,,data,")
	f.Add("version,2")
	f.Add("version")
	f.Fuzz(func(t *testing.T, list string) {
		pairs := strings.Split(list, ",")
		record, err := decode("key", pairs)
		if err != nil {
			return
		}
		require.NotNil(t, record, "a hash with fields is not absent")
		stored := map[string]string{}
		for i := 1; i < len(pairs); i += 2 {
			stored[pairs[i-1]] = pairs[i]
		}
		encoded := encode(record)
		for i := 0; i < len(encoded); i += 2 {
			if name := encoded[i].(string); name != "released" {
				require.Equal(t, stored[name], fmt.Sprint(encoded[i+1]), name)
			}
		}
	})
}
