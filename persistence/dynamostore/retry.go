package dynamostore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"
)

// The SDK's pauses can add up to more than a Lambda's default timeout. These
// add up to about a second at most for a failing service, and to about ten for
// conflicts, which pass as soon as another writer is done.
const (
	firstPause       = 20 * time.Millisecond
	maxPause         = 250 * time.Millisecond
	maxTries         = 8
	maxConflictTries = 40
)

// exchange is one request with its repeats.
type exchange struct {
	// inDoubt says that a try may have been applied, whatever a later one was told.
	inDoubt bool
}

// retry sends a request until it gets a lasting answer, runs out of tries, or
// the context ends.
func retry[Reply any](ctx context.Context, e *exchange, send func(context.Context) (Reply, error)) (Reply, error) {
	pause := firstPause
	for try := 1; ; try++ {
		reply, err := hedge(ctx, e, send)
		if err == nil || try >= triesFor(err) {
			return reply, err
		}
		e.inDoubt = e.inDoubt || !turnedAway(err)
		select {
		case <-ctx.Done():
			return reply, fmt.Errorf("%w after %w", ctx.Err(), err)
		case <-time.After(rand.N(pause)):
		}
		pause = min(2*pause, maxPause)
	}
}

// hedge sends a request again if a third of its time passes in silence, and takes
// whichever answers first. One dead connection would otherwise use up a short
// invocation. The first stays under way, since it may only be slow.
func hedge[Reply any](ctx context.Context, e *exchange, send func(context.Context) (Reply, error)) (Reply, error) {
	deadline, limited := ctx.Deadline()
	if !limited {
		return send(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var secondReply Reply
	var secondErr error
	secondDone := make(chan struct{})
	second := time.AfterFunc(time.Until(deadline)/3, func() {
		defer close(secondDone)
		defer cancel()
		secondReply, secondErr = send(ctx)
	})
	reply, err := send(ctx)
	if second.Stop() {
		return reply, err
	}
	e.inDoubt = true
	overtaken := err != nil && ctx.Err() != nil
	cancel()
	<-secondDone
	if overtaken {
		return secondReply, secondErr
	}
	return reply, err
}

// reject marks an error that repeating would not cure, unless a try is in doubt.
func (e *exchange) reject(err error) error {
	if e.inDoubt {
		return err
	}
	return rejectedError{err}
}

// triesFor says how often a request that ends in this error is worth sending.
// Every write is conditional, so repeating one is safe.
func triesFor(err error) int {
	code := errorCode(err)
	if cancelled, ok := errors.AsType[*types.TransactionCanceledException](err); ok {
		_, code = decidingReason(cancelled)
	}
	switch {
	case isConflict(code):
		return maxConflictTries
	case isThrottle(code), awsretry.IsErrorRetryables(awsretry.DefaultRetryables).IsErrorRetryable(err).Bool():
		return maxTries
	}
	return 1
}

// turnedAway reports whether DynamoDB said that it did not apply the request.
func turnedAway(err error) bool {
	code := errorCode(err)
	return code == "TransactionCanceledException" || isThrottle(code) || isConflict(code) && code != "TransactionInProgressException"
}

// isConflict and isThrottle take an error code or a cancellation reason.
func isConflict(code string) bool {
	switch code {
	case "TransactionConflict", "TransactionConflictException", "TransactionInProgressException", "ReplicatedWriteConflictException":
		return true
	}
	return false
}

func isThrottle(code string) bool {
	switch code {
	case "ProvisionedThroughputExceeded", "ProvisionedThroughputExceededException", "ThrottlingError", "ThrottlingException", "RequestLimitExceeded":
		return true
	}
	return false
}

func errorCode(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}
