//go:build !linux

package pgtest

import (
	"os/exec"
	"os/user"
)

// runAs does nothing, so here the tests cannot be run as root.
func runAs(*exec.Cmd, *user.User) {}
