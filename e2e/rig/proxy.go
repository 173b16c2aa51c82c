package rig

import (
	"bytes"
	"encoding/json"
	"hash/crc32"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Request is a DynamoDB request that has reached a [Proxy].
type Request struct {
	// Operation is its name, such as "PutItem".
	Operation string
	// Number counts the requests, from 1, since the start or the last Reset.
	Number int
	// Body is its JSON.
	Body []byte
}

// Rule decides what happens to a request. It is called concurrently, and may
// block to hold the request back.
type Rule func(Request) Fault

// Fault is what a proxy does to one request. The zero value passes it on.
type Fault struct {
	// Delay comes first. The request goes on after it even if its sender has gone.
	Delay time.Duration
	// Kind is what follows.
	Kind FaultKind
}

// FaultKind is a way for a request to fail.
type FaultKind int

// Only Pass, DropReply and ApplyThen500 let the request reach the server.
const (
	Pass         FaultKind = iota
	DropRequest            // close the connection
	DropReply              // apply it, then close the connection
	Throttle               // ProvisionedThroughputExceededException
	Answer500              // InternalServerError
	ApplyThen500           // apply it, then InternalServerError
	Conflict               // TransactionConflictException, or that reason for a transaction's first action
)

// ProxyOptions configures a [Proxy].
type ProxyOptions struct {
	// RefusedItems adds the stored item to a failed condition that asked for it,
	// as DynamoDB does and most emulators do not. The server then gets one
	// request at a time. Default: replies are left alone.
	RefusedItems bool
}

// Proxy stands before a DynamoDB server, counts requests and injects faults.
// Requests for other services pass through untouched.
type Proxy struct {
	// URL is the endpoint for SDK clients.
	URL string

	options  ProxyOptions
	target   string
	server   *httptest.Server
	upstream *http.Transport
	turn     sync.Mutex // keeps a refusal and the read of its item together

	mu     sync.Mutex // guards the fields below
	rule   Rule
	total  int
	counts map[string]int
}

// StartProxy starts a proxy for the server at target. Options may be nil.
func StartProxy(target string, options *ProxyOptions) *Proxy {
	p := &Proxy{target: target, upstream: &http.Transport{MaxIdleConnsPerHost: 64}, counts: map[string]int{}}
	if options != nil {
		p.options = *options
	}
	p.server = httptest.NewServer(http.HandlerFunc(p.serve))
	p.URL = p.server.URL
	return p
}

// Close waits for the requests under way and stops the proxy.
func (p *Proxy) Close() {
	p.server.Close()
	p.upstream.CloseIdleConnections()
}

// SetRule applies the rule to later requests. Nil passes them all.
func (p *Proxy) SetRule(rule Rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

// Counts returns the number of requests by operation, failed ones included.
func (p *Proxy) Counts() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.counts)
}

// Reset starts the counts again and returns their total until now.
func (p *Proxy) Reset() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	total := p.total
	p.total = 0
	clear(p.counts)
	return total
}

func (p *Proxy) judge(operation string, body []byte) Fault {
	p.mu.Lock()
	p.total++
	p.counts[operation]++
	rule, number := p.rule, p.total
	p.mu.Unlock()
	if rule == nil {
		return Fault{}
	}
	return rule(Request{Operation: operation, Number: number, Body: body})
}

const targetPrefix = "DynamoDB_20120810."

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	var fault Fault
	operation, isDynamoDB := strings.CutPrefix(r.Header.Get("X-Amz-Target"), targetPrefix)
	if isDynamoDB {
		fault = p.judge(operation, body)
	}
	time.Sleep(fault.Delay)

	var answer httpReply
	switch fault.Kind {
	case Pass, DropReply, ApplyThen500:
		if isDynamoDB && p.options.RefusedItems {
			answer, err = p.forwardWithItems(r.Header, body)
		} else {
			answer, err = p.forward(r.Header, body)
		}
	}
	switch {
	case err != nil:
		answer = failure(http.StatusBadGateway, "ProxyError", err.Error())
	case fault.Kind == DropRequest, fault.Kind == DropReply:
		panic(http.ErrAbortHandler)
	case fault.Kind == Throttle:
		answer = failure(http.StatusBadRequest, "ProvisionedThroughputExceededException", "injected")
	case fault.Kind == Answer500, fault.Kind == ApplyThen500:
		answer = failure(http.StatusInternalServerError, "InternalServerError", "injected")
	case fault.Kind == Conflict:
		answer = conflict(body)
	}
	maps.Copy(w.Header(), answer.header)
	w.Header().Set("Content-Length", strconv.Itoa(len(answer.body)))
	w.Header().Set("X-Amz-Crc32", strconv.FormatUint(uint64(crc32.ChecksumIEEE(answer.body)), 10))
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body) // The client may have gone.
}

type httpReply struct {
	status int
	header http.Header
	body   []byte
}

// forward takes no context: a request that was sent is applied, whatever becomes
// of its sender.
func (p *Proxy) forward(header http.Header, body []byte) (httpReply, error) {
	request, err := http.NewRequest(http.MethodPost, p.target, bytes.NewReader(body))
	if err != nil {
		return httpReply{}, err
	}
	request.Header = header
	response, err := p.upstream.RoundTrip(request)
	if err != nil {
		return httpReply{}, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return httpReply{status: response.StatusCode, header: response.Header, body: body}, err
}

// exception is the body of an error reply.
type exception struct {
	Type                string `json:"__type"`
	Message             string
	Item                item     `json:",omitempty"`
	CancellationReasons []reason `json:",omitempty"`
}

type reason struct {
	Code    string
	Message string `json:",omitempty"`
	Item    item   `json:",omitempty"`
}

type item map[string]json.RawMessage

func (e exception) reply(status int) httpReply {
	body, _ := json.Marshal(e) // Its raw parts were decoded from JSON.
	return httpReply{status: status, header: http.Header{"Content-Type": {"application/x-amz-json-1.0"}}, body: body}
}

const typePrefix = "com.amazonaws.dynamodb.v20120810#"

func failure(status int, name, message string) httpReply {
	return exception{Type: typePrefix + name, Message: message}.reply(status)
}

func conflict(body []byte) httpReply {
	var request write
	if json.Unmarshal(body, &request) != nil || len(request.TransactItems) == 0 {
		return failure(http.StatusBadRequest, "TransactionConflictException", "injected")
	}
	reasons := []reason{{Code: "TransactionConflict"}}
	for range request.TransactItems[1:] {
		reasons = append(reasons, reason{Code: "None"})
	}
	cancelled := exception{Type: typePrefix + "TransactionCanceledException", Message: "injected", CancellationReasons: reasons}
	return cancelled.reply(http.StatusBadRequest)
}
