package invoke_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

func TestTheProgramInTheReadmeChargesOnce(t *testing.T) {
	t.Parallel()
	snippets := regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllSubmatch(rig.Must(rig.ReadFile("README.md"))(t), -1)
	require.Len(t, snippets, 1, "each Go snippet needs a test")
	const dir = ".tools/readme"
	source := rig.Must(rig.Path(dir + "/main.go"))(t)
	require.NoError(t, os.MkdirAll(filepath.Dir(source), 0o755))
	require.NoError(t, os.WriteFile(source, snippets[0][1], 0o644))
	worker := rig.Use(newWorld(t, dir).function.Start(t.Context()))(t)

	first := rig.Must(worker.Invoke(t.Context(), payment(1, 100)))(t)
	retried := rig.Must(worker.Invoke(t.Context(), payment(1, 100)))(t)
	_, changed := worker.Invoke(t.Context(), payment(1, 200))
	worker.Kill() // Its output is now complete.

	assert.Regexp(t, `^"receipt-[0-9a-f-]{36}"$`, string(first))
	assert.Equal(t, first, retried)
	assert.Equal(t, "MismatchError", errorType(changed))
	assert.Equal(t, 1, strings.Count(worker.Logs(), "charging"))
}
