package dynamostore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// Only its message tells what a ValidationException is about.
var (
	aboutSize = regexp.MustCompile(`(?i)\bsize\b`)
	aboutKeys = regexp.MustCompile(`(?i)\bkeys?\b|schema`)
)

// rejectedError matches [persistence.ErrRejected] and keeps its own message.
type rejectedError struct{ error }

func (e rejectedError) Unwrap() error { return e.error }

func (rejectedError) Is(target error) bool { return target == persistence.ErrRejected }

// explain puts the cause and its remedy in front of the SDK's error.
func (s *Store) explain(sent *exchange, operation string, err error) error {
	advice, lasting := s.diagnose(operation, err)
	err = fmt.Errorf("dynamostore: %s: %w", advice, err)
	if lasting {
		return sent.reject(err)
	}
	return err
}

func (s *Store) diagnose(operation string, err error) (advice string, lasting bool) {
	table := "table " + s.table
	permission := "dynamodb:" + operation + " on " + table
	remedy := fmt.Sprintf("check that the keys of %s are the strings %s, or name its keys in Options", table, strings.Join(s.layout.keyAttrs(), " and "))
	if operation == commitOperation {
		permission = "dynamodb:PutItem on " + table + ", and each attached write's action on its table"
		remedy = "check the attached writes, and " + remedy
		table += " or a table of the attached writes"
	}

	switch code := errorCode(err); code {
	case "ResourceNotFoundException":
		return table + " does not exist in this account and Region, or is not active yet: create it, or correct the name", true
	case "AccessDeniedException":
		return "access is denied: allow " + permission, true
	case "UnrecognizedClientException", "InvalidSignatureException", "MissingAuthenticationTokenException", "ExpiredTokenException":
		return "DynamoDB does not accept the client's credentials: check or renew them", true
	case "ValidationException":
		switch message := err.Error(); {
		case aboutSize.MatchString(message):
			return "an item or its key is too large for " + table, true
		case aboutKeys.MatchString(message):
			return "DynamoDB finds the request invalid: " + remedy, true
		}
		return "DynamoDB finds the request invalid", true
	default:
		if isThrottle(code) {
			return table + " is throttled: raise its capacity or use on-demand billing", false
		}
	}
	if _, ok := errors.AsType[smithy.InvalidParamsError](err); ok {
		return "the request is incomplete", true
	}
	const route = "check the endpoint and, in a VPC, the route to it"
	if _, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return "DynamoDB did not answer: " + route, false
	}
	failed := operation + " on " + table + " failed"
	switch response, ok := errors.AsType[*smithyhttp.ResponseError](err); {
	case ok && response.HTTPStatusCode() >= http.StatusInternalServerError:
		return failed + " on the server's side: try again later", false
	case errorCode(err) != "", errors.Is(err, context.Canceled):
		return failed, false
	case errors.Is(err, context.DeadlineExceeded):
		return "DynamoDB did not answer in time: " + route + ", or allow more time", false
	}
	return failed + ": check the client's credentials, Region and endpoint", false
}
