package redisstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lambdaonce/lambdaonce/persistence"
)

const (
	scanCount = 1000
	// bookmarks is the hash, after the prefix, of the cursors that sweeps have reached.
	bookmarks = "sweep-cursors"
)

var globCharacter = regexp.MustCompile(`[\\*?\[\]]`)

// List implements [persistence.Lister] with SCAN, on one primary after another.
// A listing of one function's unfinished work goes on where the last one stopped.
func (s *Store) List(ctx context.Context, query persistence.Query) iter.Seq2[persistence.Page, error] {
	return func(yield func(persistence.Page, error) bool) {
		nodes, err := s.primaries(ctx)
		for ; err == nil && len(nodes) > 0; nodes = nodes[1:] {
			var more bool
			if more, err = s.listNode(ctx, nodes[0], query, yield); err == nil && !more {
				return
			}
		}
		if err != nil {
			yield(persistence.Page{}, fmt.Errorf("redisstore: listing, which takes SCAN and HMGET, failed: %w", err))
		}
	}
}

// listNode keeps its place in the store, since SCAN starts only from 0 or from a
// cursor that it gave. A bookmark that cannot be read or written only loses that place.
func (s *Store) listNode(ctx context.Context, node primary, query persistence.Query, yield func(persistence.Page, error) bool) (more bool, _ error) {
	client, field, sweeps := s.client.(redis.Cmdable), node.address+" "+query.Name, query.Name != "" && query.Unfinished
	var cursor uint64
	if sweeps {
		if kept := client.HMGet(ctx, s.prefix+bookmarks, field).Val(); len(kept) == 1 {
			cursor, _ = strconv.ParseUint(fmt.Sprint(kept[0]), 10, 64)
		}
	}
	// Only a pass from 0 is sure to be whole, so one follows a pass from midway.
	for whole := false; !whole || cursor != 0; {
		whole = whole || cursor == 0
		page, next, err := s.scan(ctx, node, query, cursor)
		if err != nil {
			return false, err
		}
		if sweeps && next != cursor {
			client.HSet(ctx, s.prefix+bookmarks, field, next)
		}
		if cursor = next; !yield(page, nil) {
			return false, nil
		}
	}
	return true, nil
}

func (s *Store) scan(ctx context.Context, node redis.Cmdable, query persistence.Query, cursor uint64) (page persistence.Page, next uint64, _ error) {
	pattern := globCharacter.ReplaceAllString(s.prefix+query.Name, `\$0`) + "*"
	names, next, err := node.ScanType(ctx, cursor, pattern, scanCount, "hash").Result()
	if err != nil {
		return page, 0, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == s.prefix+bookmarks })
	// One round trip tells the completed records, without their data.
	pipeline := s.client.(redis.Cmdable).Pipeline()
	statuses := make([]*redis.SliceCmd, len(names))
	for i, name := range names {
		statuses[i] = pipeline.HMGet(ctx, name, "status")
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return page, 0, err
	}
	page.Examined = len(names)
	for i, name := range names {
		if statuses[i].Val()[0] == string(persistence.Completed) {
			continue
		}
		switch record, err := s.Get(ctx, strings.TrimPrefix(name, s.prefix)); {
		case errors.Is(err, persistence.ErrRejected):
			page.Unreadable = append(page.Unreadable, err)
		case err != nil:
			return page, 0, err
		case query.Matches(record, time.Now()):
			page.Records = append(page.Records, *record)
		}
	}
	return page, next, nil
}

// primary is a server that holds keys. Only a cluster's has an address.
type primary struct {
	redis.Cmdable
	address string
}

// primaries returns the servers that hold the keys, in a random order.
func (s *Store) primaries(ctx context.Context) (nodes []primary, _ error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	switch client := s.client.(type) {
	case *redis.ClusterClient:
		var mu sync.Mutex
		err := client.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
			mu.Lock()
			defer mu.Unlock()
			nodes = slices.Insert(nodes, rand.IntN(len(nodes)+1), primary{node, node.Options().Addr})
			return nil
		})
		if err == nil && len(nodes) == 0 {
			err = errors.New("no node of the cluster has any slots")
		}
		return nodes, err
	case redis.UniversalClient:
		// One node of a cluster would answer with its own keys, and no error.
		hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
		if client.Process(ctx, hello) == nil && hello.Val()["mode"] == "cluster" {
			return nil, errors.New(oneNode)
		}
		return []primary{{Cmdable: client}}, nil
	}
	return nil, fmt.Errorf("%T is not a redis.UniversalClient", s.client)
}
