package pgtest

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// start returns once the program lets a client in at the URL.
func start(ctx context.Context, url string, cmd *exec.Cmd) (*process, error) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd, make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
	}()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		conn, err := pgconn.Connect(ctx, url)
		if err == nil {
			return p, conn.Close(ctx)
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-p.exited:
		case <-ctx.Done():
			p.quit()
		}
		return nil, fmt.Errorf("%s did not start: %w\n%s", cmd.Path, err, &output)
	}
}

// quit ends the process, if there is one, at once. Unlike SIGKILL, SIGQUIT takes
// the server's children and shared memory with it.
func (p *process) quit() {
	if p != nil {
		_ = p.cmd.Process.Signal(syscall.SIGQUIT)
		<-p.exited
	}
}
