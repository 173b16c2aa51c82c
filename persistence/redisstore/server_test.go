package redisstore_test

import (
	"context"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/testing/storebench"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/redisstore"
	"github.com/lambdaonce/lambdaonce/persistence/storetest"
)

const patience, glance = 30 * time.Second, 10 * time.Millisecond

func freePort(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return strings.TrimPrefix(listener.Addr().String(), "127.0.0.1:")
}

// startServer runs Valkey or Redis until the test ends.
func startServer(t testing.TB, args ...string) *redis.Client {
	path, err := exec.LookPath("valkey-server")
	if err != nil {
		path, err = exec.LookPath("redis-server")
	}
	if err != nil {
		require.NotEqual(t, "1", os.Getenv("LAMBDAONCE_REQUIRE_TOOLS"), "neither valkey-server nor redis-server is installed")
		t.Skip("neither valkey-server nor redis-server is installed")
	}
	port := freePort(t)
	server := exec.CommandContext(t.Context(), path, append([]string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir()}, args...)...)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // It is killed, which is an error.

	address := "127.0.0.1:" + port
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, patience, glance)
	return connect(t, redis.Options{Addr: address})
}

// The user has only the commands that the documentation lists.
func TestContractOnARealServer(t *testing.T) {
	t.Parallel()
	admin := startServer(t)
	require.NoError(t, admin.ACLSetUser(t.Context(), "app", strings.Fields("on >made-up ~idempotency:* +eval +evalsha +exists +hgetall +hmget +hset +persist +pexpire +scan")...).Err())
	storetest.Run(t, redisstore.New(connect(t, redis.Options{Addr: admin.Options().Addr, Username: "app", Password: "made-up"}), nil))
}

// startCluster runs three primaries, each with a third of the slots.
func startCluster(t *testing.T) (nodes []*redis.Client) {
	const slots, shards = 16384, 3
	for i := range shards {
		busPort := freePort(t)
		node := startServer(t, "--cluster-enabled", "yes", "--cluster-port", busPort, "--cluster-announce-ip", "127.0.0.1")
		require.NoError(t, node.Do(t.Context(), "CLUSTER", "ADDSLOTSRANGE", i*slots/shards, (i+1)*slots/shards-1).Err())
		for _, earlier := range nodes {
			port := strings.TrimPrefix(node.Options().Addr, "127.0.0.1:")
			require.NoError(t, earlier.Do(t.Context(), "CLUSTER", "MEET", "127.0.0.1", port, busPort).Err())
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		require.Eventually(t, func() bool {
			return strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		}, patience, glance)
	}
	return nodes
}

func TestOnAClusterOfThree(t *testing.T) {
	t.Parallel()
	ctx, nodes := t.Context(), startCluster(t)
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].Options().Addr}, RouteRandomly: true})
	defer cluster.Close()

	storetest.Run(t, redisstore.New(cluster, nil))
	testListing(t, cluster)

	refusals := 0
	for _, node := range nodes {
		assert.Positive(t, node.DBSize(ctx).Val())
		for _, err := range redisstore.New(node, nil).List(ctx, persistence.Query{}) {
			assert.ErrorContains(t, err, "use a cluster client", "a part must not pass for the whole")
		}
		if err := claim(ctx, redisstore.New(node, nil)); err != nil {
			assert.ErrorContains(t, err, "use a cluster client")
			refusals++
		}
	}
	assert.Equal(t, len(nodes)-1, refusals)
}

func TestErrorsNameTheirCause(t *testing.T) {
	t.Parallel()
	ctx, admin := t.Context(), startServer(t)
	address, store := admin.Options().Addr, redisstore.New(admin, nil)
	as := func(options redis.Options) error { return claim(ctx, redisstore.New(connect(t, options), nil)) }

	require.NoError(t, admin.ACLSetUser(ctx, "idle", "on", ">made-up").Err())
	assert.ErrorContains(t, as(redis.Options{Addr: address, Username: "idle", Password: "wrong"}), "user name and password")
	assert.ErrorContains(t, as(redis.Options{Addr: address, Username: "idle", Password: "made-up"}), "access is denied")

	require.NoError(t, admin.Set(ctx, sampleKey, "other", 0).Err())
	assert.ErrorContains(t, claim(ctx, store), "holds something else")

	require.NoError(t, admin.Del(ctx, sampleKey).Err())
	require.NoError(t, admin.ConfigSet(ctx, "maxmemory", "1").Err())
	assert.ErrorContains(t, claim(ctx, store), "the server is full")

	assert.ErrorContains(t, as(redis.Options{MaxRetries: -1, DialerRetries: 1, Dialer: func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}
	}}), "did not answer")
}

func BenchmarkCalls(b *testing.B) { storebench.Run(b, redisstore.New(startServer(b), nil)) }
