package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

const (
	mebibyte = 1 << 20
	// smallestFunction is the least memory that Lambda gives, in MiB.
	smallestFunction = 128
	// memoryAim is how many times the plain handler's peak ours may be at the limit.
	memoryAim = 1.5
	// newCalls are enough for the collector to reach its steady state. The last is then repeated.
	newCalls = 4
)

func measureMemory(ctx context.Context, p *programs) ([]row, error) {
	var rows []row
	for _, l := range loads() {
		if !p.wanted.MatchString(l.name) {
			continue
		}
		for _, size := range []int{payloadLimit / 10, payloadLimit} {
			ours, plain, err := l.peaks(ctx, p, size)
			if err != nil {
				return nil, fmt.Errorf("%s, %d bytes: %w", l.name, size, err)
			}
			r := row{l.name + "; a tenth", plainHandler, "MiB", ours, plain, noTarget}
			if size == payloadLimit {
				r.measure, r.target = l.name+"; at the limit", min(plain/smallestFunction, 1)
				// The plain handler does not refuse input or inflate a key, so there we need only fit.
				if l.refusal == "" && !strings.Contains(l.keyPath, "gzip") {
					r.target = max(r.target, 1/memoryAim)
				}
			}
			rows = append(rows, r)
		}
	}
	return rows, nil
}

// peaks sends the same calls to a new process of each side.
func (l load) peaks(ctx context.Context, p *programs, size int) (ours, plain float64, err error) {
	server, err := rig.StartMinidyn(ctx)
	if err != nil {
		return 0, 0, err
	}
	defer server.Close()
	event := l.event(size)
	if len(event) > 6*mebibyte {
		return 0, 0, fmt.Errorf("Lambda would not deliver %d bytes", len(event)) //nolint:staticcheck // It starts with a name.
	}
	plain, want, err := l.peak(ctx, p.heavyPlain, server.URL, event)
	if err != nil {
		return 0, 0, err
	}
	ours, got, err := l.peak(ctx, p.heavy, server.URL, event)
	switch {
	case err != nil, l.refusal != "" && size < payloadLimit:
	case l.refusal == "":
		err = exchange{response: l.body(want)}.check(l.body(got))
	case !bytes.Contains(got, []byte(l.refusal)):
		err = fmt.Errorf("the answer is %.200s, without %q", got, l.refusal)
	}
	return ours, plain, err
}

// peak also returns the last response, or the text of a refusal.
func (l load) peak(ctx context.Context, program, endpoint string, event []byte) (peak float64, answer []byte, err error) {
	f, _, err := function(ctx, program, endpoint)
	if err != nil {
		return 0, nil, err
	}
	f.Env = append(f.Env, "HANDLER="+l.handler, "KEY_PATH="+l.keyPath)
	worker, err := f.Start(ctx)
	if err != nil {
		return 0, nil, err
	}
	defer worker.Close()
	for call := range newCalls + 1 {
		answer, err = worker.Invoke(ctx, bytes.ReplaceAll(event, []byte(callMark), fmt.Append(nil, "call-", min(call+1, newCalls))))
		if refusal, ok := errors.AsType[*rig.FunctionError](err); ok && l.refusal != "" {
			answer = []byte(refusal.Message)
		} else if err != nil {
			return 0, nil, fmt.Errorf("%w\n%s", err, worker.Logs())
		}
	}
	peak, err = peakMemory(worker.PID())
	return peak / mebibyte, answer, err
}

// body leaves out an HTTP response's headers, in which the sides differ.
func (l load) body(response []byte) []byte {
	var http events.APIGatewayV2HTTPResponse
	if l.handler != "http" || json.Unmarshal(response, &http) != nil {
		return response
	}
	return []byte(http.Body)
}

// peakMemory returns bytes. It reads /proc, since the figure that wait gives includes the parent's.
func peakMemory(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, figure, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(figure, &kibibytes)
	return kibibytes * 1024, err
}
