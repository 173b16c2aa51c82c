package dynamostore

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"
)

// dialsAtOnce bounds the TLS handshakes. net/http starts one for each request that
// finds no idle connection. Hundreds at once take all of a small function's CPU,
// so that every request times out, loses its connection and starts another.
const dialsAtOnce = 8

// dialTurn is a request's place in the line for a new connection. Meanwhile it
// takes any that falls idle, and then leaves the line.
type dialTurn struct {
	needless chan struct{}
	end      atomic.Pointer[func()]
}

type dialTurnKey struct{}

// pacedTransport opens TLS connections a few at a time.
type pacedTransport struct{ *http.Transport }

func pace(transport *http.Transport) pacedTransport {
	dial, dialing := transport.DialContext, make(chan struct{}, dialsAtOnce)
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		turn, paced := ctx.Value(dialTurnKey{}).(*dialTurn)
		if !paced {
			return dial(ctx, network, address)
		}
		select {
		case dialing <- struct{}{}:
		case <-turn.needless:
			return nil, context.Canceled
		}
		end := sync.OnceFunc(func() { <-dialing })
		turn.end.Store(&end)
		time.AfterFunc(time.Second, end) // in case it hangs
		conn, err := dial(ctx, network, address)
		if err != nil {
			end()
		}
		return conn, err
	}
	return pacedTransport{transport}
}

func (t pacedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return t.Transport.RoundTrip(request)
	}
	turn := &dialTurn{needless: make(chan struct{})}
	defer close(turn.needless)
	ctx := httptrace.WithClientTrace(context.WithValue(request.Context(), dialTurnKey{}, turn), &httptrace.ClientTrace{
		TLSHandshakeDone: func(tls.ConnectionState, error) {
			if end := turn.end.Load(); end != nil {
				(*end)()
			}
		},
	})
	return t.Transport.RoundTrip(request.WithContext(ctx))
}
