package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lambdaonce/lambdaonce/persistence"
)

const defaultScanCount = 1000

var globCharacter = regexp.MustCompile(`[\\*?\[\]]`)

// ListInProgress scans one page of a server's or a cluster's keys for records
// in progress. The cursor is empty at first, then the page's Next. It examines
// about limit keys, or 1,000 if that is 0. As with any SCAN, a record can be on
// two pages, and one that moves to another shard meanwhile can be on none.
func ListInProgress(ctx context.Context, client redis.UniversalClient, options *Options, cursor string, limit int32) (persistence.Page, error) {
	s := New(client, options)
	if err := s.Validate(); err != nil {
		return persistence.Page{}, err
	}
	pattern := globCharacter.ReplaceAllString(s.prefix, `\$0`) + "*"
	names, next, err := scan(ctx, client, pattern, cursor, cmp.Or(limit, defaultScanCount))
	if err == nil {
		names, err = unfinished(ctx, client, names)
	}
	if err != nil {
		return persistence.Page{}, fmt.Errorf("redisstore: listing, which takes SCAN and HMGET, failed: %w", err)
	}

	page := persistence.Page{Next: next}
	for _, name := range names {
		switch record, err := s.Get(ctx, strings.TrimPrefix(name, s.prefix)); {
		case errors.Is(err, persistence.ErrRejected):
			page.Unreadable = append(page.Unreadable, err)
		case err != nil:
			return persistence.Page{}, err
		case record != nil && record.Status == persistence.InProgress && !record.Expired(time.Now()):
			page.Records = append(page.Records, *record)
		}
	}
	return page, nil
}

// unfinished drops the completed records in one round trip, without their data.
func unfinished(ctx context.Context, client redis.Cmdable, names []string) (kept []string, _ error) {
	pipeline := client.Pipeline()
	statuses := make([]*redis.SliceCmd, len(names))
	for i, name := range names {
		statuses[i] = pipeline.HMGet(ctx, name, "status")
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return nil, err
	}
	for i, name := range names {
		if statuses[i].Val()[0] != string(persistence.Completed) {
			kept = append(kept, name)
		}
	}
	return kept, nil
}
