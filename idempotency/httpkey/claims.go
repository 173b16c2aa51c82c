package httpkey

import (
	"encoding/json"

	"github.com/aws/aws-lambda-go/events"
)

// httpAPIEvent decodes as events.APIGatewayV2HTTPRequest does, but takes a JWT's
// claims of any type, where that fails on all but strings.
type httpAPIEvent struct {
	events.APIGatewayV2HTTPRequest
	RequestContext struct {
		events.APIGatewayV2HTTPRequestContext
		Authorizer *struct {
			events.APIGatewayV2HTTPRequestContextAuthorizerDescription
			JWT *struct {
				Claims map[string]claimText `json:"claims"`
				Scopes []string             `json:"scopes"`
			} `json:"jwt"`
		} `json:"authorizer"`
	} `json:"requestContext"`
}

// claimText is a string's content, or any other value's JSON.
type claimText string

func (c *claimText) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(c)) != nil {
		*c = claimText(data)
	}
	return nil
}

func (e httpAPIEvent) typed() events.APIGatewayV2HTTPRequest {
	event, authorizer := e.APIGatewayV2HTTPRequest, e.RequestContext.Authorizer
	event.RequestContext = e.RequestContext.APIGatewayV2HTTPRequestContext
	if authorizer == nil {
		return event
	}
	event.RequestContext.Authorizer = &authorizer.APIGatewayV2HTTPRequestContextAuthorizerDescription
	if jwt := authorizer.JWT; jwt != nil {
		claims := make(map[string]string, len(jwt.Claims))
		for name, claim := range jwt.Claims {
			claims[name] = string(claim)
		}
		event.RequestContext.Authorizer.JWT = &events.APIGatewayV2HTTPRequestContextAuthorizerJWTDescription{Claims: claims, Scopes: jwt.Scopes}
	}
	return event
}
