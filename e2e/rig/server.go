package rig

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"sync"

	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
)

// Server is a running emulator.
type Server struct {
	// URL is the endpoint for SDK clients.
	URL string
	// Stop ends it.
	Stop func()
}

// Close calls Stop.
func (s *Server) Close() { s.Stop() }

// StartMinidyn serves DynamoDB alone from this process. It has the signature of
// the other starters and never fails.
func StartMinidyn(context.Context) (*Server, error) {
	server := httptest.NewServer(dynamotest.Minidyn())
	return &Server{URL: server.URL, Stop: server.Close}, nil
}

// StartDynalite runs dynalite, which enforces DynamoDB's limits and reports
// consumed capacity, but has no transactions or TTL settings.
func StartDynalite(ctx context.Context) (*Server, error) {
	node, err := Tool("node")
	if err != nil {
		return nil, err
	}
	dynalite, err := NodeModule("dynalite")
	if err != nil {
		return nil, err
	}
	const script = `
		const server = require(process.argv[1])({createTableMs: 0, deleteTableMs: 0, updateTableMs: 0})
		server.listen(0, '127.0.0.1', () => console.log('http://127.0.0.1:' + server.address().port))`
	return startServer(ctx, exec.Command(node, "-e", script, dynalite))
}

// StartMoto runs moto, which has most AWS services. Its conditional writes are
// not atomic, so it is given one request at a time: a long poll holds up the rest.
func StartMoto(ctx context.Context) (*Server, error) {
	path, err := Tool("moto_server")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, "--host", "127.0.0.1", "--port", "0")
	cmd.Env = append(os.Environ(), Env("")...)
	cmd.Env = append(cmd.Env, "MOTO_IAM_LOAD_MANAGED_POLICIES=true")
	moto, err := startServer(ctx, cmd)
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(moto.URL)
	if err != nil {
		moto.Close()
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport = &http.Transport{DisableKeepAlives: true}
	var turn sync.Mutex
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		turn.Lock()
		defer turn.Unlock()
		// moto keeps working after a client hangs up, so the turn must last too.
		ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		forward.ServeHTTP(w, r.WithContext(ctx))
	}))
	return &Server{URL: front.URL, Stop: func() { moto.Close(); front.Close() }}, nil
}

var printedURL = regexp.MustCompile(`(http://127\.0\.0\.1:\d+)\s`)

// startServer runs a program that prints its URL once it listens.
func startServer(ctx context.Context, cmd *exec.Cmd) (*Server, error) {
	process, err := StartProcess(cmd)
	if err != nil {
		return nil, err
	}
	var match []string
	err = process.Await(ctx, func() bool {
		match = printedURL.FindStringSubmatch(process.Output())
		return match != nil
	})
	if err != nil {
		process.Close()
		return nil, err
	}
	return &Server{URL: match[1], Stop: process.Close}, nil
}
