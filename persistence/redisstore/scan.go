package redisstore

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// cursorFormat holds a checksum of the primaries' addresses, the index of one,
// and its own cursor, which means nothing to a successor.
const cursorFormat = "%x-%d-%d"

// scan is SCAN for hashes, on one primary after another.
func scan(ctx context.Context, client redis.UniversalClient, pattern, cursor string, limit int32) (names []string, next string, _ error) {
	nodes, checksum, err := primaries(ctx, client)
	if err != nil {
		return nil, "", err
	}
	var node, at uint64
	if cursor != "" {
		var earlier uint32
		if _, err := fmt.Sscanf(cursor, cursorFormat, &earlier, &node, &at); err != nil || earlier != checksum || node >= uint64(len(nodes)) {
			return nil, "", errors.New("the cursor is from another listing, or the cluster's primaries have changed: start again")
		}
	}
	if names, at, err = nodes[node].ScanType(ctx, at, pattern, int64(limit), "hash").Result(); at == 0 {
		node++
	}
	if node < uint64(len(nodes)) {
		next = fmt.Sprintf(cursorFormat, checksum, node, at)
	}
	return names, next, err
}

// primaries returns the servers that hold the keys, in a fixed order.
func primaries(ctx context.Context, client redis.UniversalClient) (nodes []redis.Cmdable, checksum uint32, _ error) {
	cluster, ok := client.(*redis.ClusterClient)
	if !ok {
		// One node of a cluster would answer with its own keys, and no error.
		hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
		if client.Process(ctx, hello) == nil && hello.Val()["mode"] == "cluster" {
			return nil, 0, errors.New(oneNode)
		}
		return []redis.Cmdable{client}, 0, nil
	}

	var mu sync.Mutex
	byAddress := map[string]*redis.Client{}
	err := cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		byAddress[node.Options().Addr] = node
		return nil
	})
	if err == nil && len(byAddress) == 0 {
		err = errors.New("no node of the cluster has any slots")
	}
	addresses := slices.Sorted(maps.Keys(byAddress))
	for _, address := range addresses {
		nodes = append(nodes, byAddress[address])
	}
	return nodes, crc32.ChecksumIEEE([]byte(strings.Join(addresses, " "))), err
}
