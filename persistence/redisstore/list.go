package redisstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lambdaonce/lambdaonce/persistence"
)

const scanCount = 1000

var globCharacter = regexp.MustCompile(`[\\*?\[\]]`)

// List implements [persistence.Lister] with SCAN, on one primary after another.
func (s *Store) List(ctx context.Context, query persistence.Query) iter.Seq2[persistence.Page, error] {
	return func(yield func(persistence.Page, error) bool) {
		nodes, err := s.primaries(ctx)
		for cursor := uint64(0); err == nil && len(nodes) > 0; {
			var page persistence.Page
			if page, cursor, err = s.scan(ctx, nodes[0], query, cursor); err == nil && !yield(page, nil) {
				return
			}
			if cursor == 0 {
				nodes = nodes[1:]
			}
		}
		if err != nil {
			yield(persistence.Page{}, fmt.Errorf("redisstore: listing, which takes SCAN and HMGET, failed: %w", err))
		}
	}
}

func (s *Store) scan(ctx context.Context, node redis.Cmdable, query persistence.Query, cursor uint64) (page persistence.Page, next uint64, _ error) {
	pattern := globCharacter.ReplaceAllString(s.prefix+query.Name, `\$0`) + "*"
	names, next, err := node.ScanType(ctx, cursor, pattern, scanCount, "hash").Result()
	if err != nil {
		return page, 0, err
	}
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

// primaries returns the servers that hold the keys, in a random order.
func (s *Store) primaries(ctx context.Context) (nodes []redis.Cmdable, _ error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	switch client := s.client.(type) {
	case *redis.ClusterClient:
		var mu sync.Mutex
		err := client.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
			mu.Lock()
			defer mu.Unlock()
			nodes = slices.Insert(nodes, rand.IntN(len(nodes)+1), redis.Cmdable(node))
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
		return []redis.Cmdable{client}, nil
	}
	return nil, fmt.Errorf("%T is not a redis.UniversalClient", s.client)
}
