// Package deploy_test checks template.yaml and compose.yaml.
package deploy_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

// template is what the tests read of template.yaml. A short intrinsic reads as
// its argument: `!GetAtt Table.Arn` is "Table.Arn".
type template struct {
	Globals struct {
		Function properties `yaml:"Function"`
	} `yaml:"Globals"`
	Resources map[string]resource `yaml:"Resources"`
}

type resource struct {
	Type                string     `yaml:"Type"`
	DeletionPolicy      string     `yaml:"DeletionPolicy"`
	UpdateReplacePolicy string     `yaml:"UpdateReplacePolicy"`
	Properties          properties `yaml:"Properties"`
}

type properties struct {
	CodeURI     string `yaml:"CodeUri"`
	Environment struct {
		Variables map[string]string `yaml:"Variables"`
	} `yaml:"Environment"`
	Policies []struct {
		Statement []struct {
			Effect   string   `yaml:"Effect"`
			Action   []string `yaml:"Action"`
			Resource string   `yaml:"Resource"`
		} `yaml:"Statement"`
	} `yaml:"Policies"`

	TimeToLive struct {
		AttributeName string `yaml:"AttributeName"`
		Enabled       bool   `yaml:"Enabled"`
	} `yaml:"TimeToLiveSpecification"`

	Rest map[string]any `yaml:",inline"`
}

const (
	functionType = "AWS::Serverless::Function"
	tableType    = "AWS::DynamoDB::Table"
)

func readTemplate(t *testing.T) template {
	t.Helper()
	var parsed template
	require.NoError(t, yaml.Unmarshal(rig.Must(rig.ReadFile("template.yaml"))(t), &parsed))
	return parsed
}

// inRepository returns a command for a program on PATH.
func inRepository(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), rig.Must(rig.Tool(program))(t), args...)
	cmd.Dir = rig.Must(rig.Path("."))(t)
	return cmd
}

func TestTemplatePassesCfnLint(t *testing.T) {
	t.Parallel()
	cmd := inRepository(t, "cfn-lint", "template.yaml")
	cmd.Env = append(cmd.Environ(), rig.Env("")...)

	output, err := cmd.CombinedOutput()

	assert.NoError(t, err, string(output))
}

func TestDataOutlivesTheStack(t *testing.T) {
	resources := readTemplate(t).Resources
	require.Equal(t, tableType, resources["IdempotencyTable"].Type)
	for name, r := range resources {
		if r.Type == tableType || r.Type == "AWS::SQS::Queue" {
			assert.Equal(t, "RetainExceptOnCreate", r.DeletionPolicy, name)
			assert.Equal(t, "Retain", r.UpdateReplacePolicy, name)
		}
	}
}

func TestComposeFileIsValid(t *testing.T) {
	t.Parallel()
	output, err := inRepository(t, "docker-compose", "--profile", "sam", "config", "--quiet").CombinedOutput()

	assert.NoError(t, err, string(output))
}
