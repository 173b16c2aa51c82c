package docs_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/e2e/rig/embedded"
)

const tutorial = "docs/getting-started.md"

var fileName = regexp.MustCompile(`^(?://|#) ([\w.]+)\n`)

// The test writes each block that starts with a file's name, and runs each console
// block, whose other lines must then be in the output, in order. An ellipsis there
// stands for any text. The sh blocks need Docker or AWS, and are left out.
func TestTheTutorialWorksFromAnEmptyFolder(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	dir, bin := filepath.Join(home, "payments"), filepath.Join(home, "bin")
	require.NoError(t, os.Mkdir(dir, 0o755))
	require.NoError(t, os.Symlink(rig.Must(rig.Path("."))(t), filepath.Join(home, "lambdaonce")))
	goEnv := strings.Fields(string(rig.Must(exec.CommandContext(t.Context(), "go", "env", "GOMODCACHE", "GOPROXY").Output())(t)))
	env := slices.Concat(os.Environ(), rig.Env(rig.Use(embedded.Start(t.Context()))(t).URL), []string{
		"GOBIN=" + bin, "PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"),
		// The modules that the project itself was built with are at hand, and checked.
		"GOPROXY=file://" + filepath.Join(goEnv[0], "cache/download") + "," + goEnv[1], "GOSUMDB=off",
	})

	ran := 0
	for _, b := range blocks(t, tutorial) {
		if name := fileName.FindStringSubmatch(b.text); name != nil {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name[1]), []byte(b.text), 0o644))
			continue
		}
		require.NotEqual(t, "go", b.language, "a Go block must start with its file's name")
		if b.language != "console" {
			continue
		}
		var script, want string
		for line := range strings.Lines(b.text) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				script += command
			} else {
				want += `(?s:.*)^` + strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*")
			}
		}
		cmd := exec.CommandContext(t.Context(), "bash", "-ec", script)
		cmd.Dir, cmd.Env = dir, env
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s%s", script, output)
		require.Regexp(t, "(?m)"+want, string(output), script)
		assert.Equal(t, strings.Count(b.text, "charging"), strings.Count(string(output), "charging"), "%s%s", script, output)
		ran++
	}
	assert.Equal(t, 5, ran)

	t.Run("the template", func(t *testing.T) {
		output, err := exec.CommandContext(t.Context(), rig.Must(rig.Tool("cfn-lint"))(t), filepath.Join(dir, "template.yaml")).CombinedOutput()
		assert.NoError(t, err, "%s", output)
	})
}
