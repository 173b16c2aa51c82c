package dynamostore_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

// crowd is a TLS server that answers only once a whole wave of requests is in.
type crowd struct {
	t       *testing.T
	client  *dynamodb.Client
	arrived atomic.Pointer[sync.WaitGroup]
	opened  atomic.Int64
	// greeting counts the handshakes under way, and crowded says that over 18 were.
	greeting atomic.Int64
	crowded  atomic.Bool
}

func newCrowd(t *testing.T, tune func(*http.Transport)) *crowd {
	c := &crowd{t: t}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived := c.arrived.Load()
		arrived.Done()
		arrived.Wait()
		fmt.Fprint(w, "{}")
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			c.opened.Add(1)
		}
	}
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		defer c.greeting.Add(-1)
		if c.greeting.Add(1) > 10+8 { // the client's own, and the store's
			c.crowded.Store(true)
		}
		time.Sleep(30 * time.Millisecond)
		return nil, nil
	}}
	server.StartTLS()
	t.Cleanup(server.Close)
	c.client = dynamodb.New(dynamodb.Options{
		Region: "eu-west-1", BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("local", "local", ""),
		HTTPClient: awshttp.NewBuildableClient().WithTransportOptions(tune, func(transport *http.Transport) {
			transport.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
		}),
	})
	return c
}

// wave sends requests all at once, and counts the connections that they open.
func (c *crowd) wave(store *dynamostore.Store, requests int) int {
	var arrived, senders sync.WaitGroup
	arrived.Add(requests)
	c.arrived.Store(&arrived)
	for range requests {
		senders.Go(func() {
			if !assert.NoError(c.t, store.Put(c.t.Context(), running(), absent())) {
				arrived.Done()
			}
		})
	}
	senders.Wait()
	return int(c.opened.Swap(0))
}

func TestConnectionsAreReusedPastTheSDKsIdleLimit(t *testing.T) {
	c := newCrowd(t, func(*http.Transport) {})
	store := dynamostore.New(c.client, "payments", nil)

	assert.Equal(t, 30, c.wave(store, 30))
	// On a busy machine, net/http drops a connection now and then.
	assert.Less(t, c.wave(store, 30), 10, "the SDK alone opens 20")
	assert.Less(t, c.wave(dynamostore.New(c.client, "payments", nil), 10), 5, "the first ten are the client's own")
}

// countedConn counts its writes.
type countedConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countedConn) Write(data []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(data)
}

func TestASmallRequestIsOneWrite(t *testing.T) {
	var writes atomic.Int64
	c := newCrowd(t, func(transport *http.Transport) {
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return countedConn{conn, &writes}, err
		}
	})
	store := dynamostore.New(c.client, "payments", nil)
	for c.wave(store, 1) > 0 { // until no handshake is among the writes
		writes.Store(0)
	}
	assert.EqualValues(t, 1, writes.Load())
}

func TestConnectionsAreOpenedAFewAtATime(t *testing.T) {
	c := newCrowd(t, func(*http.Transport) {})
	assert.Equal(t, 60, c.wave(dynamostore.New(c.client, "payments", nil), 60))
	assert.False(t, c.crowded.Load())
}

func TestAnIdleLimitThatTheUserChoseStands(t *testing.T) {
	c := newCrowd(t, func(transport *http.Transport) { transport.MaxIdleConnsPerHost = 2 })
	store := dynamostore.New(c.client, "payments", nil)

	assert.Equal(t, 5, c.wave(store, 5))
	assert.GreaterOrEqual(t, c.wave(store, 5), 3)
}

func TestNoRequestTakesAConnectionThatWasIdleAtTheClosing(t *testing.T) {
	type traced struct{ dynamostore.Client }
	for name, change := range map[string]func(*dynamodb.Client) dynamostore.Client{
		"the SDK's client": func(client *dynamodb.Client) dynamostore.Client { return client },
		"a wrapped client": func(client *dynamodb.Client) dynamostore.Client { return traced{client} },
		"an http.Client": func(client *dynamodb.Client) dynamostore.Client {
			options := client.Options()
			options.HTTPClient = &http.Client{Transport: options.HTTPClient.(*awshttp.BuildableClient).GetTransport()}
			return dynamodb.New(options)
		},
	} {
		c := newCrowd(t, func(*http.Transport) {})
		store := dynamostore.New(change(c.client), "payments", nil)
		for range 3 {
			assert.Equal(t, 12, c.wave(store, 12), name)
			store.CloseIdleConnections()
		}
	}
}
