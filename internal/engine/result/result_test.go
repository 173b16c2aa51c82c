package result_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/format"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
	"github.com/lambdaonce/lambdaonce/persistence"
)

func from(parts ...persistence.Record) result.Getter {
	return func(_ context.Context, key string) (*persistence.Record, error) {
		for _, part := range parts {
			if part.Key == key {
				return &part, nil
			}
		}
		return nil, nil
	}
}

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// These bytes are the stored format. They must open in every later release.
func TestStoredOutcomesOpen(t *testing.T) {
	gzipped, err := hex.DecodeString("1f8b0800000000000203532a48cc4c510200df6a191206000000")
	require.NoError(t, err)
	parts := from(persistence.Record{Key: "k#own#0", Data: gzipped[:9]}, persistence.Record{Key: "k#own#1", Data: gzipped[9:]})
	manifest := []byte(`{"count":2,"sha256":"16b1162fe9b0968a9915baa678c74a8c59e1ff91657b50643590fefcaf37f2f3"}`)
	paid := []byte(`"paid"`)

	for encoding, test := range map[string]struct {
		data []byte
		want result.Content
	}{
		"":                   {paid, result.Content{Kind: result.Value, Data: paid}},
		"gzip":               {gzipped, result.Content{Kind: result.Value, Data: paid}},
		"parts":              {manifest, result.Content{Kind: result.Value, Data: gzipped}},
		"gzip+parts":         {manifest, result.Content{Kind: result.Value, Data: paid}},
		"failure":            {paid, result.Content{Kind: result.Failed, Data: paid}},
		"failure+gzip+parts": {manifest, result.Content{Kind: result.Failed, Data: paid}},
		"state+gzip":         {gzipped, result.Content{Kind: result.State, Data: paid}},
		"lost":               {nil, result.Content{Kind: result.Lost}},
	} {
		got, err := result.Unpack(t.Context(), &persistence.Record{Key: "k", Owner: "own", Encoding: encoding, Data: test.data}, parts)
		require.NoError(t, err, encoding)
		assert.Equal(t, test.want, got, encoding)
	}
}

func TestPackChoosesTheCheapestFormAndRoundTrips(t *testing.T) {
	for name, test := range map[string]struct {
		data     []byte
		format   persistence.Format
		encoding string
		parts    int
	}{
		"one write unit":         {data: bytes.Repeat([]byte("a"), 800)},
		"saves a unit":           {data: bytes.Repeat([]byte("a"), 1000), encoding: "gzip"},
		"saves nothing":          {data: random(persistence.MaxData)},
		"one byte over":          {data: random(persistence.MaxData + 1), encoding: "parts", parts: 2},
		"Powertools can read it": {data: bytes.Repeat([]byte("a"), 50_000), format: persistence.PowertoolsPython},
		"Powertools cannot":      {data: bytes.Repeat([]byte("a"), 500_000), format: persistence.PowertoolsPython, encoding: "gzip"},
	} {
		record := persistence.Record{Key: "k", Owner: "own", Expires: time.Unix(9, 0)}
		parts, err := result.Pack(&record, result.Content{Data: test.data}, format.Of(test.format))
		require.NoError(t, err, name)
		assert.Equal(t, test.encoding, record.Encoding, name)
		assert.Len(t, parts, test.parts, name)
		for _, part := range parts {
			assert.Equal(t, record.Expires, part.Expires)
		}
		got, err := result.Unpack(t.Context(), &record, from(parts...))
		require.NoError(t, err, name)
		assert.True(t, bytes.Equal(test.data, got.Data), name)
	}
}

func TestAChangedPartIsNoticed(t *testing.T) {
	record := persistence.Record{Key: "k"}
	parts, err := result.Pack(&record, result.Content{Data: random(500_000)}, format.Rules{})
	require.NoError(t, err)
	parts[1].Data[7]++
	_, err = result.Unpack(t.Context(), &record, from(parts...))
	require.ErrorIs(t, err, fault.ResultLost.Err)
}

func TestInflatingIsBounded(t *testing.T) {
	var bomb bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&bomb, gzip.BestSpeed)
	_, _ = writer.Write(make([]byte, result.MaxSize+1))
	require.NoError(t, writer.Close())
	understated := append(bytes.Clone(bomb.Bytes()[:bomb.Len()-4]), 9, 0, 0, 0)
	for _, data := range [][]byte{bomb.Bytes(), understated} {
		_, err := result.Unpack(t.Context(), &persistence.Record{Encoding: "gzip", Data: data}, from())
		require.ErrorIs(t, err, fault.ResultLost.Err)
	}
}

func FuzzOnlyDamageToASuccessIsALostResult(f *testing.F) {
	f.Add("gzip", []byte("\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"))
	f.Add("failure+parts", []byte(`{"count":99999999999}`))
	f.Add("zstd", []byte(`{}`))
	f.Add("gzip+parts", []byte(`{"count":1}`))
	f.Fuzz(func(t *testing.T, encoding string, data []byte) {
		record := persistence.Record{Key: "k", Encoding: encoding, Data: data}
		if _, err := result.Unpack(t.Context(), &record, from(persistence.Record{Key: "k##0", Data: data})); err != nil {
			succeeded := regexp.MustCompile(`^(|lost)(^gzip|\+gzip)?(^parts|\+parts)?$`).MatchString(encoding)
			require.Equal(t, succeeded, errors.Is(err, fault.ResultLost.Err), err)
			require.Equal(t, !succeeded, errors.Is(err, fault.Store.Err), err)
		}
	})
}

func TestPackCompressesHarderOnlyWhereThatMaySaveAUnit(t *testing.T) {
	for size, harder := range map[int]bool{4 << 10: false, 50 << 10: true, 1 << 20: false} {
		data := workload.JSON(workload.NewOrder(size, 1))
		record := persistence.Record{Key: "k", Owner: "own"}
		_, err := result.Pack(&record, result.Content{Data: data}, format.Rules{})
		require.NoError(t, err)
		if quick := len(result.Compress(data)); harder {
			assert.Less(t, len(record.Data), quick*9/10, size)
		} else {
			assert.Len(t, record.Data, quick, size)
		}
		got, err := result.Unpack(t.Context(), &record, from())
		require.NoError(t, err)
		assert.Equal(t, data, got.Data)
	}
}
