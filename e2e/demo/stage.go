package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"reflect"
	"slices"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/examples/provider"
)

// stage is what a scene gets, new each time.
type stage struct {
	endpoint string         // the emulator, with DynamoDB and SQS
	provider *provider.Fake // the payment provider
	env      []string       // IDEMPOTENCY_TABLE and PROVIDER_URL

	out     io.Writer
	workers []*rig.Worker
	wrong   []error
}

func perform(ctx context.Context, out io.Writer, endpoint string, scene scene) error {
	table, err := rig.CreateTable(ctx, endpoint, "id")
	if err != nil {
		return err
	}
	s := &stage{endpoint: endpoint, provider: new(provider.Fake), out: out}
	providerServer := httptest.NewServer(s.provider)
	defer providerServer.Close()
	s.env = []string{"IDEMPOTENCY_TABLE=" + table, "PROVIDER_URL=" + providerServer.URL}

	err = scene.play(ctx, s)
	for _, worker := range s.workers {
		worker.Close()
	}
	return errors.Join(append(s.wrong, err)...)
}

// function builds an example and connects it to the stage.
func (s *stage) function(ctx context.Context, dir string, env ...string) (rig.Function, error) {
	binary, err := rig.Build(ctx, dir)
	return rig.Function{Binary: binary, Endpoint: s.endpoint, Env: slices.Concat(s.env, env)}, err
}

// start runs n processes of a function until the scene ends.
func (s *stage) start(ctx context.Context, function rig.Function, n int) ([]*rig.Worker, error) {
	for range n {
		worker, err := function.Start(ctx)
		if err != nil {
			return nil, err
		}
		s.workers = append(s.workers, worker)
	}
	return slices.Clone(s.workers[len(s.workers)-n:]), nil
}

// say prints one line: what was done, what came back, and what it caused.
func (s *stage) say(action, answer, effect string) {
	fmt.Fprintf(s.out, "  %-29s %-38s %s\n", action, answer, effect)
}

// expect fails the demo, once the scene is over, unless got equals want.
func expect[T any](s *stage, what string, got, want T) {
	if !reflect.DeepEqual(got, want) {
		s.wrong = append(s.wrong, fmt.Errorf("%s: got %v, want %v", what, got, want))
	}
}
