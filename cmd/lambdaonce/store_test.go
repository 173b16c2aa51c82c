package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/persistence/redisstore"
)

type listed struct {
	Records []shown
	Cursor  string
}

func TestListsPageByPage(t *testing.T) {
	w := newWorld(t)
	assert.JSONEq(t, `{"records": []}`, w.run("list", "--json").stdout)
	for id := range 5 {
		w.abandon(fmt.Sprintf(`{"id": %d}`, id))
	}
	w.mustInvoke(`{"id": "done"}`, returning("1"))
	_, err := w.invoke(`{"id": "failed"}`, failing(errors.New("no")))
	require.Error(t, err)
	count := func(args ...string) int {
		return len(decode[listed](t, w.run("list", append(args, "--json")...)).Records)
	}
	w.mustInvoke(order, func(context.Context) (string, error) {
		assert.Equal(t, 6, count())
		assert.Regexp(t, `^STATE .*KEY\nrunning +1 +in \d+s +in 72h\w+ +charge#\w{64}\n$`, w.run("list", "--state", "running").stdout)
		return "1", nil
	})
	assert.Equal(t, 1, count("--state", "released"))
	assert.Equal(t, 5, count("--name", "charge", "--page-size", "2"))
	assert.Equal(t, 0, count("--name", "char"))

	keys, pages := map[string]int{}, 0
	for page := (listed{}); pages == 0 || page.Cursor != ""; pages++ {
		page = decode[listed](t, w.run("list", "--json", "--pages", "1", "--page-size", "2", "--cursor", page.Cursor))
		for _, record := range page.Records {
			keys[record.Key]++
		}
	}
	assert.Len(t, keys, 5)
	assert.GreaterOrEqual(t, pages, 4)
}

func TestAListingThatFailsSaysWhereToGoOn(t *testing.T) {
	w := newWorld(t)
	w.abandon(`{"id": 1}`)
	w.abandon(`{"id": 2}`)
	w.db.Intercept(func(_ string, body []byte, forward func() dynamotest.Reply) dynamotest.Reply {
		if strings.Contains(string(body), "ExclusiveStartKey") {
			return dynamotest.Failure(http.StatusBadRequest, "ExpiredTokenException")
		}
		return forward()
	})
	out := w.run("list", "--page-size", "1")
	assert.Equal(t, exitFailed, out.code)
	assert.Regexp(t, `\nabandoned .*\nThere is more to read: add --cursor \w`, out.stdout)
	assert.Contains(t, out.stderr, "credentials")
}

func TestRedis(t *testing.T) {
	w, server := newWorld(t), miniredis.RunT(t)
	server.RequireAuth("made-up")
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), Password: "made-up"})
	defer client.Close()
	w.config.Store = redisstore.New(client, &redisstore.Options{Prefix: "app:"})
	w.flags = []string{"--redis", "redis://" + server.Addr(), "--redis-prefix", "app:"}
	t.Setenv("REDISCLI_AUTH", "made-up")
	w.abandon(order)

	assert.Equal(t, []shown{w.mustOnOrder("show", "--redis-cluster")}, decode[listed](t, w.run("list", "--json")).Records)
	assert.Len(t, decode[listed](t, w.run("list", "--json", "--redis-cluster")).Records, 1)
	w.mustOnOrder("release")
	assert.Equal(t, 2, w.nextAttempt().Number)
	w.mustOnOrder("forget", "--discard-outcome")
	assert.Equal(t, 1, w.nextAttempt().Number)

	out := w.onOrder("show", "--redis", "redis://user:secret@127.0.0.1:port")
	assert.Equal(t, exitUsage, out.code)
	assert.NotContains(t, out.stderr, "secret")
}

func TestRegionProfileAndEndpointAsInTheAWSCLI(t *testing.T) {
	w := newWorld(t)
	w.mustInvoke(order, returning("1"))
	t.Setenv("AWS_REGION", "")
	assert.Contains(t, w.onOrder("show").stderr, "name the Region")
	w.mustOnOrder("show", "--region", "us-east-1")

	t.Setenv("AWS_ENDPOINT_URL_DYNAMODB", w.db.URL)
	t.Setenv("AWS_CONFIG_FILE", tempFile(t, "[profile ops]\nregion = us-east-1\naws_access_key_id = test\naws_secret_access_key = test\n"))
	w.flags = nil
	w.mustOnOrder("show", "--profile", "ops")

	assert.Contains(t, w.onOrder("show", "--profile", "ops", "--timeout", "1ns").stderr, "--timeout has passed")

	out := w.onOrder("show", "--profile", "ops", "--table", "absent")
	assert.Equal(t, exitFailed, out.code)
	assert.Contains(t, out.stderr, "table absent does not exist")
}

func TestCheckTableExitsByItsWorstFinding(t *testing.T) {
	w := newWorld(t)
	for _, c := range []struct {
		key, ttl, replicas, want string
		code                     exitCode
	}{
		{"id", "expiration", "", "is ready", exitOK},
		{"id", "ttl", "", `Warning      TTL is on "ttl"`, exitTableWarning},
		{"pk", "ttl", "", "Problem      its key is pk (S)", exitUnsafeTable},
		{"id", "ttl", `{"RegionName":"eu-west-1"}`, "two Regions can both claim", exitUnsafeTable},
	} {
		w.db.Intercept(func(string, []byte, func() dynamotest.Reply) dynamotest.Reply {
			return dynamotest.Reply{Status: http.StatusOK, Body: fmt.Sprintf(`{
				"Table": {"KeySchema": [{"AttributeName": %q}], "Replicas": [%s]},
				"TimeToLiveDescription": {"TimeToLiveStatus": "ENABLED", "AttributeName": %q}}`, c.key, c.replicas, c.ttl)}
		})
		out := w.run("check-table")
		assert.Equal(t, c.code, out.code)
		assert.Contains(t, out.stdout, c.want)
	}
}
