// Package docs_test checks the Markdown files.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	codeSpan    = regexp.MustCompile("`[^`]*`")
	localLink   = regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func TestRelativeLinksAndAnchorsResolve(t *testing.T) {
	root := os.DirFS(rig.Must(rig.Path("."))(t))
	prose := func(page string) string {
		return codeBlock.ReplaceAllString(string(rig.Must(fs.ReadFile(root, page))(t)), "")
	}
	for _, page := range pages(t, "*.md", "docs/*.md", "docs/*/*.md") {
		for _, link := range localLink.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose(page), ""), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = path.Join(path.Dir(page), link[1])
			}
			if _, err := fs.Stat(root, target); assert.NoError(t, err, page) && anchor != "" {
				assert.Contains(t, anchors(prose(target)), anchor, "%s links to %s", page, target)
			}
		}
	}
}

func pages(t *testing.T, patterns ...string) (found []string) {
	for _, pattern := range patterns {
		matches := rig.Must(fs.Glob(os.DirFS(rig.Must(rig.Path("."))(t)), pattern))(t)
		require.NotEmpty(t, matches, pattern)
		found = append(found, matches...)
	}
	return found
}

// anchors names a page's headings as GitHub does.
func anchors(text string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		names = append(names, "#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}
