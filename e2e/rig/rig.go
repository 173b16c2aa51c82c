// Package rig runs the project's real binaries against servers on loopback.
//
//	server, _ := rig.StartMoto(ctx)                    // or StartDynalite, StartMinidyn, embedded.Start
//	table, _ := rig.CreateTable(ctx, server.URL, "id")
//	proxy := rig.StartProxy(server.URL, nil)           // counts requests and injects faults
//	binary, _ := rig.Build(ctx, "examples/payment")
//	worker, _ := rig.Function{Binary: binary, Endpoint: proxy.URL, Env: env}.Start(ctx)
//	result, err := worker.Invoke(ctx, event)
//
// Everything returns errors, so that programs can use it. Tests wrap a call in
// [Use] or [Must]. Every child process ends with its parent.
package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// ErrMissingTool is matched by the error for a program that is not installed.
var ErrMissingTool = errors.New("a program is not installed")

// Tool finds a program on PATH.
func Tool(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrMissingTool, err)
	}
	return path, nil
}

// NodeModule finds a package that e2e/package.json pins.
func NodeModule(name string) (string, error) {
	dir, err := Path("e2e/node_modules/" + name)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(dir); err != nil {
		return "", fmt.Errorf("%w: %s (run `npm ci` in e2e)", ErrMissingTool, name)
	}
	return dir, nil
}

// Path makes a path within the repository absolute.
func Path(name string) (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "e2e", "go.mod")); err == nil {
			return filepath.Join(dir, name), nil
		}
	}
	return "", errors.New("the working directory is outside the repository")
}

// ReadFile reads a file of the repository, such as "testdata/events/payment.json".
func ReadFile(name string) ([]byte, error) {
	path, err := Path(name)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// Build compiles the program in a directory of the repository, such as
// "examples/payment", and returns its path. It is kept under .tools and built
// again only when its source changes.
func Build(ctx context.Context, dir string) (string, error) {
	return build(ctx, dir, dir, ".")
}

func build(ctx context.Context, dir, name string, args ...string) (string, error) {
	root, err := Path(".")
	if err != nil {
		return "", err
	}
	out := filepath.Join(root, ".tools", "build")
	if err := os.MkdirAll(out, 0o755); err != nil {
		return "", err
	}
	binary := filepath.Join(out, name)
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s", "-tags=lambda.norpc", "-o", binary)
	cmd.Args = append(cmd.Args, args...)
	cmd.Dir = filepath.Join(root, dir)
	// On one file system the binary arrives by a rename, so that several test
	// packages can build and run it at once.
	cmd.Env = append(cmd.Environ(), "GOTMPDIR="+out)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return binary, nil
}
