package httpkey

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/aws/aws-lambda-go/events"
)

// The ready scopes read only what AWS has verified, never a header. Stored keys
// depend on the names that they return.

// scopeError is a ready scope's error. It quotes nothing, so it can be logged.
type scopeError string

func (e scopeError) Error() string { return string(e) }

// SingleCaller is the Scope of an API with one caller. Anyone who can reach the
// API and repeats a request with its key gets the response.
func SingleCaller(*http.Request) (string, error) { return "single", nil }

// JWTClaim returns a Scope that names the caller by the token's issuer and one of
// its claims, such as "sub". It needs an HTTP API's JWT authorizer or a REST API's
// Cognito authorizer.
func JWTClaim(name string) func(*http.Request) (string, error) {
	missing := scopeError(fmt.Sprintf("no JWT or Cognito authorizer has passed on the claim %q", name))
	return func(r *http.Request) (string, error) {
		var issuer, claim string
		switch e := r.Context().Value(eventKey{}).(type) {
		case *events.APIGatewayProxyRequest:
			claims, _ := e.RequestContext.Authorizer["claims"].(map[string]any)
			issuer, claim = idText(claims["iss"]), idText(claims[name])
		case *events.APIGatewayV2HTTPRequest:
			if authorizer := e.RequestContext.Authorizer; authorizer != nil && authorizer.JWT != nil {
				issuer, claim = authorizer.JWT.Claims["iss"], authorizer.JWT.Claims[name]
			}
		}
		if strings.TrimSpace(claim) == "" {
			return required(r, "", missing)
		}
		return issuer + "#" + claim, nil
	}
}

// Principal is a Scope that names the caller by a Lambda authorizer's
// principalId, which must differ for each caller. An HTTP API's authorizer must
// put it in its context.
func Principal(r *http.Request) (string, error) {
	var principal any
	switch e := r.Context().Value(eventKey{}).(type) {
	case *events.APIGatewayProxyRequest:
		principal = e.RequestContext.Authorizer["principalId"]
	case *events.APIGatewayV2HTTPRequest:
		if authorizer := e.RequestContext.Authorizer; authorizer != nil {
			principal = authorizer.Lambda["principalId"]
		}
	}
	return required(r, idText(principal), "no Lambda authorizer has passed on a principalId")
}

// APIKey is a Scope that names the caller by the ID of its API key. It needs a
// REST API's method that requires one.
func APIKey(r *http.Request) (string, error) {
	var id string
	if e, ok := EventFrom[events.APIGatewayProxyRequest](r.Context()); ok {
		id = e.RequestContext.Identity.APIKeyID
	}
	return required(r, id, "no REST API has checked an API key")
}

// IAMCaller is a Scope that names the caller by the ARN that signed the request,
// or by its Cognito identity. It needs IAM authorization on an API or a Function
// URL. Each session of a role is a caller of its own; see [IAMRole].
func IAMCaller(r *http.Request) (string, error) {
	var arn, identity string
	switch e := r.Context().Value(eventKey{}).(type) {
	case *events.APIGatewayProxyRequest:
		arn, identity = e.RequestContext.Identity.UserArn, e.RequestContext.Identity.CognitoIdentityID
	case *events.APIGatewayV2HTTPRequest:
		if authorizer := e.RequestContext.Authorizer; authorizer != nil && authorizer.IAM != nil {
			arn, identity = authorizer.IAM.UserARN, authorizer.IAM.CognitoIdentity.IdentityID
		}
	case *events.LambdaFunctionURLRequest:
		if authorizer := e.RequestContext.Authorizer; authorizer != nil && authorizer.IAM != nil {
			arn = authorizer.IAM.UserARN
		}
	}
	if identity != "" || strings.HasSuffix(arn, "/CognitoIdentityCredentials") {
		return required(r, identity, "all users of a Cognito identity pool share one ARN, and the event does not say which this is")
	}
	return required(r, arn, "the request has not passed IAM authorization")
}

// IAMRole is [IAMCaller] with all sessions of a role as one caller. It suits a
// service whose retry may come from another task or instance, and not a role that
// people share who must not see each other's responses.
func IAMRole(r *http.Request) (string, error) {
	caller, err := IAMCaller(r)
	if account, session, ok := strings.Cut(caller, ":assumed-role/"); ok {
		role, _, _ := strings.Cut(session, "/")
		caller = account + ":assumed-role/" + role
	}
	return caller, err
}

const errNoEvent scopeError = "this Scope reads the Lambda event, and the request came through a plain server or another adapter, " +
	"such as aws-lambda-go-api-proxy; serve the handler with httpkey.Lambda, or write a Scope that reads that adapter's context"

func required(r *http.Request, name string, missing scopeError) (string, error) {
	switch {
	case name != "":
		return name, nil
	case r.Context().Value(eventKey{}) == nil:
		return "", errNoEvent
	}
	return "", missing
}

// idText returns "" for a number that decoding may have rounded to another's ID.
func idText(value any) string {
	if number, ok := value.(float64); ok && number == math.Trunc(number) && math.Abs(number) < 1<<53 {
		return strconv.FormatInt(int64(number), 10)
	}
	text, _ := value.(string)
	return text
}
