package main

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/format"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
	"github.com/lambdaonce/lambdaonce/persistence/pgstore"
	"github.com/lambdaonce/lambdaonce/persistence/redisstore"
)

// location holds the flags that lead to a store.
type location struct {
	*invocation
	table                 *table
	postgres              *postgres
	redisURL, redisPrefix string
	redisCluster          bool
}

func newLocation(inv *invocation) *location {
	l := &location{invocation: inv, table: newTable(inv)}
	l.postgres = newPostgres(inv, l.table)
	flags := inv.group("Valkey or Redis, in place of a table")
	flags.StringVar(&l.redisURL, "redis", "", "a redis:// or rediss:// `URL`; the password may be in $REDISCLI_AUTH")
	flags.StringVar(&l.redisPrefix, "redis-prefix", "idempotency:", "the `text` before each key")
	flags.BoolVar(&l.redisCluster, "redis-cluster", false, "the URL is that of a cluster")
	return l
}

// use calls do with an engine on the store, within the time limit.
func (l *location) use(keyFormat persistence.Format, do func(context.Context, *engine.Engine) error) error {
	const triesInTime = 6
	return l.open(keyFormat, func(ctx context.Context, store persistence.Store) error {
		eng, err := engine.New(engine.Config{Store: store, Format: keyFormat, StoreTimeout: max(l.table.timeout/triesInTime, time.Millisecond)})
		if err != nil {
			return exitUsage.fromLibrary(err)
		}
		return do(ctx, eng)
	})
}

func (l *location) open(keyFormat persistence.Format, do func(context.Context, persistence.Store) error) error {
	onPostgres, err := l.postgres.chosen()
	if err := cmp.Or(
		err,
		l.exclude("redis", "table", "region", "profile", "endpoint-url"),
		l.require("redis", "redis-prefix", "redis-cluster"),
	); err != nil {
		return err
	}
	if format.Of(keyFormat).Shared && l.given("redis", "postgres") != "" {
		return exitUsage.errorf("keys in a Powertools format are kept only in DynamoDB")
	}
	if onPostgres {
		return l.postgres.use(func(ctx context.Context, store *pgstore.Store) error { return do(ctx, store) })
	}
	ctx, cancel := l.table.context()
	defer cancel()
	if l.given("redis") != "" {
		return l.useRedis(ctx, do)
	}
	client, err := l.table.connect(ctx)
	if err != nil {
		return err
	}
	return do(ctx, dynamostore.New(client, l.table.name, &l.table.layout))
}

func (l *location) useRedis(ctx context.Context, do func(context.Context, persistence.Store) error) error {
	client, err := l.redisClient()
	if bad, ok := errors.AsType[*url.Error](err); ok {
		err = bad.Err // The URL may hold a password.
	}
	if err != nil {
		return exitUsage.errorf("--redis: %w", err)
	}
	defer client.Close()
	return do(ctx, redisstore.New(client, &redisstore.Options{Prefix: l.redisPrefix}))
}

func (l *location) redisClient() (redis.UniversalClient, error) {
	logging.Disable()
	password := os.Getenv("REDISCLI_AUTH")
	if l.redisCluster {
		options, err := redis.ParseClusterURL(l.redisURL)
		if err != nil {
			return nil, err
		}
		options.Password, options.ContextTimeoutEnabled = cmp.Or(options.Password, password), true
		return redis.NewClusterClient(options), nil
	}
	options, err := redis.ParseURL(l.redisURL)
	if err != nil {
		return nil, err
	}
	options.Password, options.ContextTimeoutEnabled = cmp.Or(options.Password, password), true
	return redis.NewClient(options), nil
}
