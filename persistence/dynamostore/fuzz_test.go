package dynamostore

import (
	"bytes"
	"encoding/json"
	"math/big"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// FuzzDecode reads one attribute a line: a byte for its name, a byte for its
// type, and its value. An item is an error or a record that survives a rewrite.
func FuzzDecode(f *testing.F) {
	f.Add(uint8(0), "0SINPROGRESS\n1N99\n2N5\n5N1\n<Bsaved")
	f.Add(uint8(1), "0SCOMPLETED\n1N99\n2N5\n4S{}")
	f.Add(uint8(2), "0SCOMPLETED\n1N99\n4M1.5")
	f.Add(uint8(2), "0SINPROGRESS\n5N1\n=T\n;Szip\n<Bx")
	f.Fuzz(func(t *testing.T, format uint8, lines string) {
		l := newLayout(nil)
		l.format = []persistence.Format{persistence.Native, persistence.PowertoolsPython, persistence.PowertoolsTypeScript}[format%3]
		names := append([]string{l.StatusAttr, l.ExpiryAttr, l.LeaseAttr, l.FingerprintAttr, l.DataAttr}, ownAttrs...)
		it := l.key("key")
		for line := range strings.SplitSeq(lines, "\n") {
			if len(line) < 2 {
				continue
			}
			n := &types.AttributeValueMemberN{Value: line[2:]}
			value, known := map[byte]types.AttributeValue{
				'S': text(line[2:]), 'N': n, 'B': &types.AttributeValueMemberB{Value: []byte(line[2:])},
				'T': &types.AttributeValueMemberBOOL{Value: true}, 'M': &types.AttributeValueMemberM{Value: item{"n": n}},
			}[line[1]]
			if !known {
				value = &types.UnknownUnionMember{}
			}
			it[names[int(line[0]-'0')%len(names)]] = value
		}

		record, err := l.decode("key", it)
		if err != nil {
			return
		}
		require.Contains(t, []persistence.Status{persistence.InProgress, persistence.Completed}, record.Status)
		again, err := l.decode("key", l.encode(*record))
		require.NoError(t, err)
		require.Equal(t, string(record.Data), string(again.Data))
		record.Data, again.Data = nil, nil
		require.Equal(t, record, again)
	})
}

// Any result comes back byte for byte or, as an attribute, as equal JSON.
func FuzzTypeScriptResult(f *testing.F) {
	for _, seed := range []string{`{"b":[],"a":{}}`, `["<\u2028",1.50,-0,1e125,9007199254740993]`, `{"a":1,"a":2}`, `"\ud800"`, "1 2", ""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, result []byte) {
		l := newLayout(nil)
		l.format = persistence.PowertoolsTypeScript
		got, err := l.decode("key", l.encode(persistence.Record{Status: persistence.Completed, Data: result}))
		require.NoError(t, err)
		require.Equal(t, persistence.Completed, got.Status)
		if !bytes.Equal(result, got.Data) {
			require.Equal(t, exactly(t, result), exactly(t, got.Data))
		}
	})
}

func exactly(t *testing.T, data []byte) (value any) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	require.NoError(t, dec.Decode(&value))
	return value
}

// An accepted number is in DynamoDB's range by exact arithmetic.
func FuzzNumberFits(f *testing.F) {
	f.Add("-12.50e124")
	f.Add("0.001E-127")
	f.Fuzz(func(t *testing.T, literal string) {
		if !json.Valid([]byte(literal)) || strings.Trim(literal, "0123456789+-.eE") != "" || !numberFits(literal) {
			return
		}
		exact := func(s string) *big.Rat {
			n, ok := new(big.Rat).SetString(s)
			require.True(t, ok)
			return n.Abs(n)
		}
		n := exact(literal)
		require.True(t, n.Sign() == 0 || n.Cmp(exact("1e-130")) >= 0 && n.Cmp(exact("1e126")) < 0)
	})
}
