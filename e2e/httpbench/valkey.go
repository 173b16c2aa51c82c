package httpbench

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/redis/go-redis/v9"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

// roundTrip is added to each request to Valkey, as between availability zones.
const roundTrip = time.Millisecond

// Valkey is a server that both sides keep their keys on.
type Valkey struct {
	client   *redis.Client
	process  *rig.Process
	requests atomic.Int64
}

// StartValkey starts valkey-server on loopback.
func StartValkey(ctx context.Context) (*Valkey, error) {
	address, err := rig.FreeAddress()
	if err != nil {
		return nil, err
	}
	host, port, _ := strings.Cut(address, ":")
	process, err := rig.StartProcess(exec.CommandContext(ctx, "valkey-server", "--bind", host, "--port", port, "--save", ""))
	if err != nil {
		return nil, fmt.Errorf("%w; `.ci/run install` puts it in .tools/env/bin", err)
	}
	v := &Valkey{client: redis.NewClient(&redis.Options{Addr: address}), process: process}
	if err := process.Await(ctx, func() bool { return strings.Contains(process.Output(), "Ready to accept") }); err != nil {
		v.Close()
		return nil, err
	}
	v.client.AddHook(distance{&v.requests})
	return v, nil
}

// Close stops the server.
func (v *Valkey) Close() {
	v.client.Close()
	v.process.Close()
}

// distance delays and counts each request.
type distance struct{ requests *atomic.Int64 }

func (d distance) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		d.requests.Add(1)
		time.Sleep(roundTrip)
		return next(ctx, command)
	}
}

func (distance) DialHook(next redis.DialHook) redis.DialHook { return next }

func (distance) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// fiberStorage has the two methods that Fiber's middleware calls, at one request each.
type fiberStorage struct {
	fiber.Storage
	client *redis.Client
}

func (s fiberStorage) GetWithContext(ctx context.Context, key string) ([]byte, error) {
	value, err := s.client.Get(ctx, key).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	return value, err
}

func (s fiberStorage) SetWithContext(ctx context.Context, key string, value []byte, lifetime time.Duration) error {
	return s.client.Set(ctx, key, value, lifetime).Err()
}

// fiberLock holds across processes, as Fiber's own does not. It is the cheapest such
// lock: one request to take it, and one to drop it if it is still ours.
type fiberLock struct {
	client *redis.Client
	owner  string
}

var unlock = redis.NewScript(`return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`)

func (l fiberLock) Lock(key string) error {
	for {
		if taken, err := l.client.SetNX(context.Background(), "lock:"+key, l.owner, time.Minute).Result(); taken || err != nil {
			return err
		}
	}
}

func (l fiberLock) Unlock(key string) error {
	return unlock.Run(context.Background(), l.client, []string{"lock:" + key}, l.owner).Err()
}
