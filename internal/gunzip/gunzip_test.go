package gunzip_test

import (
	"bytes"
	"compress/gzip"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/gunzip"
)

func pack(t *testing.T, members ...string) []byte {
	var packed bytes.Buffer
	for _, member := range members {
		w := gzip.NewWriter(&packed)
		_, err := w.Write([]byte(member))
		require.NoError(t, err)
		require.NoError(t, w.Close())
	}
	return packed.Bytes()
}

func TestTheLimitCountsEveryMember(t *testing.T) {
	long := strings.Repeat("ab", 50_000)
	for _, members := range [][]string{{"a"}, {long}, {long, "c"}, {"c", long}, {long, ""}} {
		want, packed := strings.Join(members, ""), pack(t, members...)
		for _, limit := range []int64{int64(len(want)), math.MaxInt64} {
			got, err := gunzip.Bytes(packed, limit)
			require.NoError(t, err)
			assert.Equal(t, want, string(got))
			assert.Equal(t, len(want), cap(got))
		}
		_, err := gunzip.Bytes(packed, int64(len(want)-1))
		assert.ErrorIs(t, err, gunzip.ErrTooLarge)
	}
}

func TestDamageIsAnError(t *testing.T) {
	packed := pack(t, strings.Repeat("ab", 500))
	for i := range packed {
		_, err := gunzip.Bytes(packed[:i], 1<<20)
		assert.Error(t, err, "cut at %d", i)
	}
	for i := len(packed) - 8; i < len(packed); i++ {
		changed := slices.Clone(packed)
		changed[i]++
		_, err := gunzip.Bytes(changed, 1<<20)
		assert.ErrorIs(t, err, gzip.ErrChecksum, "byte %d", i)
	}
}
