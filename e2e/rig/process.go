package rig

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"
)

// startLimit is long because Python starts slowly on a busy machine.
const startLimit = 2 * time.Minute

// Process is a child process that does not outlive this one.
type Process struct {
	cmd    *exec.Cmd
	output tail
	exited chan struct{}
}

// StartProcess starts the command and collects its output.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.WaitDelay = time.Second // A grandchild may hold the output open.
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	// However this process ends, its end of the pipe closes and the read returns.
	watchdog := exec.Command("sh", "-c", `read -r _; kill -9 "$0"`, strconv.Itoa(cmd.Process.Pid))
	_, err := watchdog.StdinPipe()
	if err == nil {
		err = watchdog.Start()
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, fmt.Errorf("start a watchdog: %w", err)
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
		_ = watchdog.Process.Kill()
		_ = watchdog.Wait()
	}()
	return p, nil
}

// Close kills the process, as a crash would, and waits until it is gone.
func (p *Process) Close() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.exited
}

// Output returns the latest of what the process has printed.
func (p *Process) Output() string { return p.output.String() }

// Await polls until ready is true. It fails if the process ends first.
func (p *Process) Await(ctx context.Context, ready func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	name := filepath.Base(p.cmd.Path)
	for !ready() {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-p.exited:
			return fmt.Errorf("%s ended before it was ready (%s):\n%s", name, p.cmd.ProcessState, p.Output())
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w\n%s", name, ctx.Err(), p.Output())
		}
	}
	return nil
}

// FreeAddress returns a loopback host:port that was free a moment ago, for a
// program that cannot pick its own.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// tail keeps at least the last tailSize bytes written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

const tailSize = 1 << 20

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	if len(t.text) > 2*tailSize {
		t.text = t.text[len(t.text)-tailSize:]
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
