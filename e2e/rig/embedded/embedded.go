// Package embedded runs the kumo emulator in this process. It stands apart from
// package rig because kumo is slow to compile, above all for the race detector.
package embedded

import (
	"context"

	"github.com/sivchari/kumo"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

// Start serves DynamoDB, with transactions, and SQS. All servers in a process
// share their state, so name things with [rig.UniqueName]. It has the signature
// of the other starters and never fails.
func Start(context.Context) (*rig.Server, error) {
	server := kumo.NewServer()
	return &rig.Server{URL: server.URL, Stop: server.Close}, nil
}
