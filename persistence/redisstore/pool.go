package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// A goroutine takes a connection from the pool well within this.
const takeWait, takePoll = 100 * time.Millisecond, time.Millisecond

// CloseIdleConnections implements [persistence.Pooled]. go-redis cannot close
// them, so each gets a PING. A dead one is then out of the pool until its read
// times out, and is dropped.
func (s *Store) CloseIdleConnections() {
	ctx, cancel := context.WithTimeout(context.Background(), takeWait)
	defer cancel()
	switch client := s.client.(type) {
	case *redis.Client:
		_ = occupyIdle(ctx, client)
	case *redis.ClusterClient:
		_ = client.ForEachMaster(ctx, occupyIdle) // The next request reports a fault.
	}
}

func occupyIdle(ctx context.Context, client *redis.Client) error {
	before := client.PoolStats()
	for range before.IdleConns {
		go client.Ping(context.WithoutCancel(ctx))
	}
	for taken := uint32(0); taken < before.IdleConns && ctx.Err() == nil; time.Sleep(takePoll) {
		now := client.PoolStats()
		taken = now.Hits + now.Misses - before.Hits - before.Misses
	}
	return nil
}
