package httpkey_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	. "github.com/lambdaonce/lambdaonce/internal/testing/httpsuite"
)

func TestReadyScopesNameTheVerifiedCaller(t *testing.T) {
	type scope = func(*http.Request) (string, error)
	const (
		iam, lambdaAuthorizer = "apigw-v2-request-iam", "apigw-v2-request-lambda-authorizer"
		user, role            = "arn:aws:iam::111122223333:user/example-user", "arn:aws:sts::111122223333:assumed-role/billing"
	)
	for _, c := range []struct {
		scope                  scope
		sample, old, new, want string
	}{
		{httpkey.JWTClaim("claim1"), httpAPI.sample, `"claim2"`, `"iss"`, "value2#value1"},
		{httpkey.JWTClaim("sub"), restAPI.sample, `"principalId"`, `"claims":{"iss":"pool","sub":"u1"},"principalId"`, "pool#u1"},
		{httpkey.JWTClaim("sub"), httpAPI.sample, `"claim2"`, `"iss"`, ""},
		{httpkey.JWTClaim("sub"), restAPI.sample, "", "", ""},
		{httpkey.Principal, restAPI.sample, "", "", "admin"},
		{httpkey.Principal, restAPI.sample, `"admin"`, "12345678901", "12345678901"},
		{httpkey.Principal, restAPI.sample, `"admin"`, "9007199254740993", ""},
		{httpkey.Principal, lambdaAuthorizer, `"key"`, `"principalId"`, "value"},
		{httpkey.Principal, lambdaAuthorizer, "", "", ""},
		{httpkey.APIKey, restAPI.sample, "", "", "theApiKeyId"},
		{httpkey.APIKey, restAPI.sample, "theApiKeyId", "", ""},
		{httpkey.IAMCaller, restAPI.sample, "theCognitoIdentityId", "", "theUserArn"},
		{httpkey.IAMCaller, restAPI.sample, "", "", "theCognitoIdentityId"},
		{httpkey.IAMCaller, iam, "", "", "us-east-1:3f291106-8703-466b-8f2b-3ecee1ca56ce"},
		{httpkey.IAMCaller, functionURL.sample, "", "", user},
		{httpkey.IAMCaller, functionURL.sample, user, role + "/task1", role + "/task1"},
		{httpkey.IAMRole, functionURL.sample, user, role + "/task1", role},
		{httpkey.IAMRole, functionURL.sample, "", "", user},
		{httpkey.IAMRole, functionURL.sample, user, role + "/CognitoIdentityCredentials", ""},
		{httpkey.IAMCaller, "apigw-v2-request-no-authorizer", "", "", ""},
		{httpkey.IAMCaller, albSingle.sample, "", "", ""},
		{httpkey.SingleCaller, albSingle.sample, "", "", "single"},
	} {
		got := "not called"
		_, err := httpkey.Lambda(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			var err error
			got, err = c.scope(r)
			assert.Equal(t, got == "", err != nil)
		})).Invoke(t.Context(), []byte(strings.ReplaceAll(string(sample(t, c.sample)), c.old, c.new)))

		require.NoError(t, err)
		assert.Equal(t, c.want, got, "%s with %s", c.sample, c.new)
	}
}

func TestAReadyScopeServesATypedHandlerAndExplainsItsFailure(t *testing.T) {
	var log bytes.Buffer
	config := WithDefaults(httpkey.Config{Scope: httpkey.IAMCaller, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	through := func(g gateway) Response {
		h, err := g.typed(g, config, new(Orders).Create)
		require.NoError(t, err)
		return g.client(t, h)(Request{Key: "k"})
	}

	assert.Equal(t, "order 1", through(functionURL).Body)
	AssertProblem(t, through(httpAPI), http.StatusUnauthorized, "caller_unknown")
	assert.Contains(t, log.String(), "has not passed IAM authorization")
}

func TestAReadyScopeSaysWhenTheRequestCameThroughAnotherAdapter(t *testing.T) {
	for _, scope := range []func(*http.Request) (string, error){
		httpkey.JWTClaim("sub"), httpkey.Principal, httpkey.APIKey, httpkey.IAMCaller, httpkey.IAMRole,
	} {
		var log bytes.Buffer
		send := inMemory(t, httpkey.Config{Scope: scope, Logger: slog.New(slog.NewTextHandler(&log, nil))}, new(Orders).Create)

		AssertProblem(t, send(Request{Key: "k"}), http.StatusUnauthorized, "caller_unknown")
		assert.Contains(t, log.String(), "another adapter")
		assert.NotContains(t, log.String(), "authoriz")
	}
}
