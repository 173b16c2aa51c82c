package emf

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// CloudWatch's limits. It drops the metrics of a line that breaks one.
const (
	maxDimensions     = 30
	maxDimensionName  = 250
	maxDimensionValue = 1024
)

var validNamespace = regexp.MustCompile(`^[\w./#-][\w./#: -]{0,254}$`)

// Config says where metrics go. The zero value is ready for use.
type Config struct {
	// Namespace is the CloudWatch namespace. Default: "LambdaOnce".
	Namespace string

	// Dimensions are added to every metric, beside "Name", which is the wrapped
	// function's. Use them for a service or a stage. Default: none.
	Dimensions map[string]string

	// Writer gets each line in one Write. Default: os.Stdout.
	Writer io.Writer
}

func (c Config) resolve() (Config, error) {
	c.Namespace = cmp.Or(c.Namespace, "LambdaOnce")
	if c.Writer == nil {
		c.Writer = os.Stdout
	}
	switch {
	case !validNamespace.MatchString(c.Namespace):
		return c, fmt.Errorf("Config.Namespace: %q must be up to 255 letters, digits, spaces and . - _ / # : that start with neither a space nor a colon", c.Namespace)
	case strings.HasPrefix(c.Namespace, "AWS/"):
		return c, errors.New(`Config.Namespace: "AWS/" is kept for AWS's own metrics`)
	case len(c.Dimensions) >= maxDimensions:
		return c, fmt.Errorf("Config.Dimensions: there are %d, and the limit is %d", len(c.Dimensions), maxDimensions-1)
	}
	for _, name := range c.dimensionNames() {
		switch {
		case !isDimensionText(name, maxDimensionName) || name[0] == ':':
			return c, fmt.Errorf("Config.Dimensions: the name %q must be 1 to %d printable ASCII characters, with no colon first", name, maxDimensionName)
		case isMember(name):
			return c, fmt.Errorf("Config.Dimensions: the observer itself writes %q; choose another name", name)
		case !isDimensionText(c.Dimensions[name], maxDimensionValue):
			return c, fmt.Errorf("Config.Dimensions: the value of %q must be 1 to %d printable ASCII characters", name, maxDimensionValue)
		}
	}
	return c, nil
}

// levelToPass returns the level that a line needs to pass Lambda's log filter, or
// "" if it needs none. A line without a level counts as INFO.
func levelToPass() string {
	if level := os.Getenv("AWS_LAMBDA_LOG_LEVEL"); slices.Contains([]string{"WARN", "ERROR", "FATAL"}, level) {
		return level
	}
	return ""
}

func (c Config) dimensionNames() []string { return slices.Sorted(maps.Keys(c.Dimensions)) }

func isDimensionText(text string, limit int) bool {
	return len(text) <= limit && strings.TrimSpace(text) != "" &&
		!strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// dimensionValue escapes a function's name where CloudWatch would refuse it.
func dimensionValue(name string) string {
	if isDimensionText(name, maxDimensionValue) {
		return name
	}
	quoted := strconv.QuoteToASCII(name)
	return quoted[:min(len(quoted), maxDimensionValue)]
}
