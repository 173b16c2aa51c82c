package redisstore_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/redisstore"
	"github.com/lambdaonce/lambdaonce/persistence/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	server, err := miniredis.Run() // stands in for Valkey or Redis
	if err != nil {
		panic(err)
	}
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()

	store := redisstore.New(client, &redisstore.Options{Prefix: "payments:"})

	record := persistence.Record{Key: "charge#1", Status: persistence.InProgress, Revision: "a"}
	fmt.Println(store.Put(context.Background(), record, persistence.Condition{Now: time.Now()}), server.Keys())
	// Output: <nil> [payments:charge#1]
}

func connect(t testing.TB, options redis.Options) *redis.Client {
	client := redis.NewClient(&options)
	t.Cleanup(func() { client.Close() })
	return client
}

func inProcess(t *testing.T) (*miniredis.Miniredis, *redisstore.Store) {
	server := miniredis.RunT(t)
	return server, redisstore.New(connect(t, redis.Options{Addr: server.Addr()}), nil)
}

func sample() persistence.Record {
	return persistence.Record{
		Key: "charge#1", Status: persistence.InProgress, Expires: time.Unix(4102444800, 0), LeaseEnd: time.UnixMilli(4102358400123),
		Fingerprint: "f", Attempt: 2, Released: true, Owner: "o", Revision: "r", Nonce: "n", Encoding: "e", Data: []byte("saved"),
	}
}

const sampleKey = "idempotency:charge#1"

func claim(ctx context.Context, store *redisstore.Store) error {
	return store.Put(ctx, sample(), persistence.Condition{Now: time.Now()})
}

func TestContract(t *testing.T) {
	_, store := inProcess(t)
	storetest.Run(t, store)
}

func TestContractOverTLS(t *testing.T) {
	certified := httptest.NewTLSServer(nil) // for its loopback certificate
	defer certified.Close()
	server, err := miniredis.RunTLS(&tls.Config{Certificates: certified.TLS.Certificates})
	require.NoError(t, err)
	defer server.Close()

	trusted := x509.NewCertPool()
	trusted.AddCert(certified.Certificate())
	storetest.Run(t, redisstore.New(connect(t, redis.Options{Addr: server.Addr(), TLSConfig: &tls.Config{RootCAs: trusted}}), nil))
}

func TestATakeoverFromAStaleReadKeepsTheCompletedResult(t *testing.T) {
	_, store := inProcess(t)
	require.NoError(t, claim(t.Context(), store))
	stale, done, takeover := sample(), sample(), sample()
	done.Status, done.LeaseEnd, done.Revision, done.Data = persistence.Completed, time.Time{}, "done", []byte(`"paid"`)
	takeover.Owner, takeover.Revision = "late", "late"
	require.NoError(t, store.Put(t.Context(), done, persistence.Condition{Seen: &stale}))

	assert.Equal(t, &persistence.RefusedError{Stored: &done}, store.Put(t.Context(), takeover, persistence.Condition{Seen: &stale}))
}

func TestAWriteIsOneCommand(t *testing.T) {
	server := miniredis.RunT(t)
	client := connect(t, redis.Options{Addr: server.Addr()})
	store, seen := redisstore.New(client, nil), sample()
	require.NoError(t, claim(t.Context(), store)) // It also connects, and loads the script.
	var sent commandLog
	client.AddHook(&sent)

	assert.NoError(t, store.Put(t.Context(), sample(), persistence.Condition{Seen: &seen}))
	assert.ErrorAs(t, claim(t.Context(), store), new(*persistence.RefusedError))
	assert.Equal(t, commandLog{"evalsha", "evalsha"}, sent)
}

type commandLog []string

func (*commandLog) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*commandLog) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (log *commandLog) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		*log = append(*log, command.Name())
		return next(ctx, command)
	}
}

func TestStoredHashIsPinned(t *testing.T) {
	server, store := inProcess(t)
	require.NoError(t, claim(t.Context(), store))
	fields, err := connect(t, redis.Options{Addr: server.Addr()}).HGetAll(t.Context(), sampleKey).Result()
	require.NoError(t, err)

	got, err := json.Marshal(fields)
	require.NoError(t, err)
	want, err := os.ReadFile("../../testdata/items/redis.json")
	require.NoError(t, err)
	assert.JSONEq(t, string(want), string(got))
}

func TestOnlyUnfinishedWorkHasVersion2(t *testing.T) {
	server, store := inProcess(t)
	started := sample()
	started.Started = time.Unix(1700000000, 0)
	require.NoError(t, store.Put(t.Context(), started, persistence.Condition{}))
	assert.Equal(t, "2", server.HGet(sampleKey, "version"))

	require.NoError(t, store.Put(t.Context(), sample(), persistence.Condition{Now: started.Expires}))
	assert.Equal(t, "1", server.HGet(sampleKey, "version"))
}

// mutable is a connection that can die without a sign.
type mutable struct {
	net.Conn
	dead atomic.Bool
}

func (m *mutable) Write(data []byte) (int, error) {
	if m.dead.Load() {
		return len(data), nil
	}
	return m.Conn.Write(data)
}

func TestARequestGetsPastIdleConnectionsThatHaveDied(t *testing.T) {
	const idle = 5
	server, dialled := miniredis.RunT(t), make(chan *mutable, 4*idle)
	client := connect(t, redis.Options{ReadTimeout: -1, Dialer: func(context.Context, string, string) (net.Conn, error) {
		conn, err := net.Dial("tcp", server.Addr())
		m := &mutable{Conn: conn}
		dialled <- m
		return m, err
	}})
	var held []*redis.Conn
	for range idle {
		held = append(held, client.Conn())
		require.NoError(t, held[len(held)-1].Ping(t.Context()).Err())
	}
	for _, conn := range held {
		require.NoError(t, conn.Close())
		(<-dialled).dead.Store(true)
	}
	require.EqualValues(t, idle, client.PoolStats().IdleConns)
	store := redisstore.New(client, nil)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()

	store.CloseIdleConnections()

	assert.NoError(t, claim(ctx, store))
}

func TestServerExpiryFollowsTheRecord(t *testing.T) {
	server, store := inProcess(t)
	record, held := sample(), sample()
	record.Expires, held.Expires = time.Now().Add(time.Hour).Truncate(time.Second), time.Time{}

	require.NoError(t, store.Put(t.Context(), record, persistence.Condition{Now: time.Now()}))
	assert.GreaterOrEqual(t, server.TTL(sampleKey), time.Until(record.Expires))
	assert.LessOrEqual(t, server.TTL(sampleKey), time.Hour+time.Millisecond)

	require.NoError(t, store.Put(t.Context(), held, persistence.Condition{Seen: &record}))
	server.FastForward(48 * time.Hour)
	assert.True(t, server.Exists(sampleKey))
}

func TestDamagedRecordIsNeitherAbsentNorReplaced(t *testing.T) {
	for _, test := range []struct{ field, value, want string }{
		{"version", "3", "format version 3"},
		{"version", "", `"version"`},
		{"status", "DONE", `"status"`},
		{"expiration", "-5", `"expiration"`},
		{"lease", "012", `"lease"`},
	} {
		server, store := inProcess(t)
		require.NoError(t, claim(t.Context(), store))
		server.HSet(sampleKey, test.field, test.value)

		_, err := store.Get(t.Context(), sample().Key)
		assert.ErrorContains(t, err, test.want)
		assert.ErrorIs(t, claim(t.Context(), store), persistence.ErrRejected)
		assert.Equal(t, test.value, server.HGet(sampleKey, test.field))
	}
}

func TestReturnsWhenTheContextEndsThoughTheServerIsSilent(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	client := connect(t, redis.Options{ReadTimeout: -1, Dialer: func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		t.Cleanup(func() { theirs.Close() })
		go func() {
			_, _ = theirs.Read(make([]byte, 1))
			cancel()
			_, _ = io.Copy(io.Discard, theirs)
		}()
		return ours, nil
	}})
	assert.ErrorIs(t, claim(ctx, redisstore.New(client, nil)), context.Canceled)
}

func TestValidateRefusesUnusableClients(t *testing.T) {
	assert.ErrorContains(t, redisstore.New(nil, nil).Validate(), "client is nil")
	assert.ErrorContains(t, claim(t.Context(), redisstore.New((*redis.Client)(nil), nil)), "client is nil")
	assert.ErrorContains(t, redisstore.New(&redis.Ring{}, nil).Validate(), "Ring")
}
