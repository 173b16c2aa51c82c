package main

import (
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

func TestTheTemplateHasTheSettingsThatAreMeasured(t *testing.T) {
	template := string(rig.Must(rig.ReadFile("template.yaml"))(t))
	for _, setting := range templateSettings {
		name, value, _ := strings.Cut(setting, "=")
		assert.Regexp(t, `(?m)^ +`+name+`: "?`+regexp.QuoteMeta(value)+`"?\s`, template)
	}
}

func TestAFunctionTrustsTheServerByTheBundleAndIsTimed(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark reads Linux's clocks and /proc")
	}
	dynamo := rig.Must(startSecureDynamo(t.Context()))(t)
	defer dynamo.close()
	program := rig.Must(compile(t.Context(), "wrapped"))(t)

	start := coldStart{contender: contender{program, templateSettings}}
	if assert.NoError(t, start.sample(t.Context(), dynamo)) {
		assert.Positive(t, start.first[0])
		assert.Greater(t, start.whole[0], start.first[0])
	}
	assert.Equal(t, map[string]int{"GetItem": 1, "PutItem": 2}, dynamo.proxy.Counts())
}
