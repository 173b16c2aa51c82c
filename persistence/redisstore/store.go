// Package redisstore keeps idempotency records in Valkey or Redis.
//
//	store := redisstore.New(redis.NewClient(&redis.Options{Addr: address}), nil)
//
// The guarantee lasts only as long as the server keeps a record. Set
// maxmemory-policy to noeviction, and mind that a failover or a restart can
// lose the latest writes. On AWS, MemoryDB keeps them and ElastiCache may not.
package redisstore

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lambdaonce/lambdaonce/persistence"
)

//go:embed put.lua
var putScript string

// A plain HGETALL could be answered by a replica or by the client's cache.
const getScript = `return redis.call('HGETALL', KEYS[1])`

// Options changes how records are kept.
type Options struct {
	// Prefix goes before each record's key. Defaults to "idempotency:".
	Prefix string
}

// Store is a [persistence.Store] with one hash a record. It is also a
// [persistence.Lister].
type Store struct {
	client   redis.Scripter
	prefix   string
	get, put *redis.Script
}

// New returns a store on a go-redis client: single, cluster or failover. Nil
// options are the defaults. It makes no request; a bad argument is reported by
// [Store.Validate], and so when a function is wrapped.
func New(client redis.Scripter, options *Options) *Store {
	options = cmp.Or(options, &Options{})
	return &Store{
		client: client,
		prefix: cmp.Or(options.Prefix, "idempotency:"),
		get:    redis.NewScript(getScript),
		put:    redis.NewScript(putScript),
	}
}

// Validate implements [persistence.Validator].
func (s *Store) Validate() error {
	if value := reflect.ValueOf(s.client); s.client == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return errors.New("redisstore: the client is nil")
	}
	if _, ok := s.client.(*redis.Ring); ok {
		return errors.New("redisstore: a Ring moves keys to another shard when one is down, so calls would run again: use a single, failover or cluster client")
	}
	return nil
}

// Get implements [persistence.Store].
func (s *Store) Get(ctx context.Context, key string) (*persistence.Record, error) {
	reply, err := s.run(ctx, s.get, key)
	if err != nil {
		return nil, err
	}
	return s.read(key, reply)
}

// Put implements [persistence.Store] with one script.
func (s *Store) Put(ctx context.Context, record persistence.Record, when persistence.Condition) error {
	// A time to live, unlike a time to expire, does not depend on the server's clock.
	ttl := ""
	if !record.Expires.IsZero() {
		ttl = strconv.FormatInt(max(0, time.Until(record.Expires).Milliseconds())+1, 10)
	}
	args := []any{ttl, when.Now.Unix(), "", "", "", ""}
	if seen := when.Seen; seen != nil {
		args = []any{ttl, "", seen.Revision, string(seen.Status), leaseField(seen), expiryField(seen)}
	}
	reply, err := s.run(ctx, s.put, record.Key, append(args, encode(&record)...)...)
	if err != nil || reply.Val() == int64(1) {
		return err
	}
	stored, err := s.read(record.Key, reply)
	if err != nil {
		return err
	}
	return &persistence.RefusedError{Stored: stored}
}

// run returns when the context ends, which go-redis does not do while it waits
// for a reply. The request then goes on until the client's own timeouts.
func (s *Store) run(ctx context.Context, script *redis.Script, key string, args ...any) (*redis.Cmd, error) {
	if err := cmp.Or(s.Validate(), ctx.Err()); err != nil {
		return nil, err
	}
	replies := make(chan *redis.Cmd, 1)
	go func() { replies <- script.Run(ctx, s.client, []string{s.prefix + key}, args...) }()
	select {
	case reply := <-replies:
		if err := reply.Err(); err != nil {
			return nil, fmt.Errorf("redisstore: %s: %w", s.diagnose(key, err), err)
		}
		return reply, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("redisstore: %s: %w", noAnswer, ctx.Err())
	}
}

const (
	noAnswer = "the server did not answer: check its address, TLS and the route to it"
	oneNode  = "the server is one node of a cluster: use a cluster client"
)

// diagnose gives a cause and its remedy. None of these is ErrRejected, since
// go-redis may have repeated a request that was applied the first time.
func (s *Store) diagnose(key string, err error) string {
	switch {
	case redis.IsAuthError(err):
		return "the server does not accept the client's user name and password"
	case redis.IsPermissionError(err):
		return fmt.Sprintf("access is denied: allow EVAL, EVALSHA, EXISTS, HGETALL, HMGET, HSET, PERSIST and PEXPIRE on %s*", s.prefix)
	case redis.IsOOMError(err):
		return "the server is full: add memory or shorten the TTL"
	case redis.IsReadOnlyError(err):
		return "the server is a replica: connect to the primary"
	case redis.HasErrorPrefix(err, "MOVED"):
		return oneNode
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		return fmt.Sprintf("key %q holds something else: change Options.Prefix", s.prefix+key)
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return noAnswer
	}
	return "the request failed"
}

func (s *Store) read(key string, reply *redis.Cmd) (*persistence.Record, error) {
	pairs, err := reply.StringSlice()
	if err != nil {
		return nil, fmt.Errorf("redisstore: unexpected reply: %w", err)
	}
	record, err := decode(key, pairs)
	if err != nil {
		return nil, fmt.Errorf("redisstore: %w: cannot read key %q: %w", persistence.ErrRejected, s.prefix+key, err)
	}
	return record, nil
}
