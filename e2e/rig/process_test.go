package rig_test

import (
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

func TestChildEndsWhenItsParentIsKilled(t *testing.T) {
	if os.Getenv("RIG_TEST_PARENT") != "" {
		child := exec.Command("sleep", "60")
		child.ExtraFiles = []*os.File{os.NewFile(3, "pipe")}
		rig.Must(rig.StartProcess(child))(t)
		require.NoError(t, rig.Must(os.FindProcess(os.Getpid()))(t).Kill())
		time.Sleep(time.Minute)
	}

	// The pipe ends when the last process that inherited it does.
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "RIG_TEST_PARENT=1")
	parent.ExtraFiles = []*os.File{writer}
	require.ErrorContains(t, parent.Run(), "killed")
	require.NoError(t, writer.Close())

	require.NoError(t, reader.SetReadDeadline(time.Now().Add(20*time.Second)))
	_, err = io.ReadAll(reader)
	assert.NoError(t, err)
}

func TestAwaitShowsWhyAProcessEnded(t *testing.T) {
	process := rig.Use(rig.StartProcess(exec.Command("sh", "-c", "echo no such table; exit 3")))(t)

	err := process.Await(t.Context(), func() bool { return false })

	assert.ErrorContains(t, err, "exit status 3")
	assert.ErrorContains(t, err, "no such table")
}
