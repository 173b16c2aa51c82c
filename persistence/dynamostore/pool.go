package dynamostore

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

// requestOptions returns what the store changes in the client for its own requests.
func requestOptions(client Client) func(*dynamodb.Options) {
	pool := newPool(client)
	return func(o *dynamodb.Options) {
		o.Retryer = aws.NopRetryer{} // An exchange does the repeating.
		if pool != nil {
			o.HTTPClient = pool
		}
		o.HTTPClient = plainBodyClient{o.HTTPClient}
	}
}

// plainBodyClient hides a request body's WriteTo. The SDK closes the body when
// the reply starts, and WriteTo then returns io.EOF as an error. If net/http has
// yet to check for the body's end, it drops the connection and the reply with it.
type plainBodyClient struct{ dynamodb.HTTPClient }

func (c plainBodyClient) Do(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
	return c.HTTPClient.Do(request)
}

// pool keeps the connections that the SDK would close. With its 10 idle ones, a
// concurrent batch would open about one for each message. The first requests
// still use the client's own, which the rest of the program keeps warm.
type pool struct {
	own, spare aws.HTTPClient
	room       int64 // in own
	inFlight   atomic.Int64
}

// newPool returns nil if the user has chosen the HTTP client or its limits.
func newPool(client Client) *pool {
	sdk, _ := client.(*dynamodb.Client)
	if sdk == nil {
		return nil
	}
	own, ok := sdk.Options().HTTPClient.(*awshttp.BuildableClient)
	if !ok {
		return nil
	}
	limits := own.GetTransport()
	if limits.MaxIdleConnsPerHost != awshttp.DefaultHTTPTransportMaxIdleConnsPerHost ||
		limits.MaxConnsPerHost != awshttp.DefaultHTTPTransportMaxConnsPerHost {
		return nil
	}
	spare := own.WithTransportOptions(func(t *http.Transport) { t.MaxIdleConns, t.MaxIdleConnsPerHost = 0, t.MaxConnsPerHost })
	return &pool{own: own, spare: spare, room: int64(limits.MaxIdleConnsPerHost)}
}

func (p *pool) Do(request *http.Request) (*http.Response, error) {
	if p.inFlight.Add(1) > p.room {
		p.inFlight.Add(-1)
		return p.spare.Do(request)
	}
	defer p.inFlight.Add(-1)
	return p.own.Do(request)
}
