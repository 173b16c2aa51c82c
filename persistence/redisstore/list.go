package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lambdaonce/lambdaonce/persistence"
)

const defaultScanCount = 1000

var globCharacter = regexp.MustCompile(`[\\*?\[\]]`)

// ListInProgress scans one page of a server's keys for records in progress. In
// a cluster, call it for each primary. The cursor is empty at first, then the
// page's Next. It examines about limit keys, or 1,000 if that is 0. As with any
// SCAN, a record can be on two pages.
func ListInProgress(ctx context.Context, node *redis.Client, options *Options, cursor string, limit int32) (persistence.Page, error) {
	s := New(node, options)
	if err := s.Validate(); err != nil {
		return persistence.Page{}, err
	}
	start, err := strconv.ParseUint(cmp.Or(cursor, "0"), 10, 64)
	if err != nil {
		return persistence.Page{}, errors.New("redisstore: the cursor is not from a listing of this server")
	}
	pattern := globCharacter.ReplaceAllString(s.prefix, `\$0`) + "*"
	names, next, err := node.ScanType(ctx, start, pattern, int64(cmp.Or(limit, defaultScanCount)), "hash").Result()
	if err == nil {
		names, err = unfinished(ctx, node, names)
	}
	if err != nil {
		return persistence.Page{}, fmt.Errorf("redisstore: listing, which takes SCAN and HMGET, failed: %w", err)
	}

	var page persistence.Page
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
	if next != 0 {
		page.Next = strconv.FormatUint(next, 10)
	}
	return page, nil
}

// unfinished drops the completed records in one round trip, without their data.
func unfinished(ctx context.Context, node *redis.Client, names []string) (kept []string, _ error) {
	pipeline := node.Pipeline()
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
