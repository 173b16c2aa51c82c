package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"runtime"
)

// Emulator is a function under AWS's runtime interface emulator, which is what
// `sam local` runs. It starts a new process after a timeout. Give it one
// invocation at a time, or it crashes.
type Emulator struct {
	*Process
	url string
}

// StartEmulator runs the function under the emulator that e2e/go.mod pins. Its
// Timeout counts in whole seconds.
func (f Function) StartEmulator(ctx context.Context) (*Emulator, error) {
	if f.Concurrency > 1 {
		return nil, errors.New("with Concurrency the emulator runs only a bootstrap in a system directory: use Start")
	}
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("%w: the runtime interface emulator is made for Linux", ErrMissingTool)
	}
	// The emulator's own data races are none of our business.
	program, err := build(ctx, "e2e", "aws-lambda-rie",
		"-race=false", "github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie")
	if err != nil {
		return nil, err
	}
	front, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	api, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, "--runtime-interface-emulator-address", front, "--runtime-api-address", api, f.Binary)
	cmd.Env = append(f.environ(), fmt.Sprintf("AWS_LAMBDA_FUNCTION_TIMEOUT=%.0f", f.timeout().Seconds()))
	process, err := StartProcess(cmd)
	if err != nil {
		return nil, err
	}
	err = process.Await(ctx, func() bool {
		conn, err := net.Dial("tcp", front)
		return err == nil && conn.Close() == nil
	})
	if err != nil {
		process.Close()
		return nil, err
	}
	return &Emulator{Process: process, url: "http://" + front + "/2015-03-31/functions/function/invocations"}, nil
}

// Invoke returns the function's result, a *FunctionError or ErrTimedOut.
func (e *Emulator) Invoke(ctx context.Context, event []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(event))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}

	// Errors and timeouts come with status 200, so only the body tells.
	failure := new(FunctionError)
	failed := json.Unmarshal(body, failure) == nil && failure.Type != ""
	switch {
	case bytes.HasPrefix(body, []byte("Task timed out")):
		return nil, ErrTimedOut
	case failed:
		return nil, failure
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the emulator answered %s: %s", response.Status, body)
	}
	return body, nil
}
