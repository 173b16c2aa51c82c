package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaonce/lambdaonce/idempotency/oncetype"
	"github.com/lambdaonce/lambdaonce/internal/fault"
)

func (c *Call) noteFault(doing string, err error) {
	c.event.Fault = errors.Join(c.event.Fault, fmt.Errorf("%s: %w", doing, err))
}

func (c *Call) warn(ctx context.Context, message string, detail slog.Attr) {
	Logger(c.config.Logger).WarnContext(ctx, "idempotency: "+message, "name", c.config.Name, "key", c.Key(), detail)
}

// End gives back a claim that was not run, and then logs and observes the call,
// whose caller gets the given error. Final says that it is the key's Final error.
func (c *Call) End(ctx context.Context, err error, final bool) oncetype.Outcome {
	if c.held != nil {
		c.held.giveBack(ctx)
	}
	event := c.event
	event.Name, event.Key, event.Err = c.config.Name, c.Key(), err
	if event.Attempt == 0 {
		event.Outcome = outcomeWithoutRun(event.Outcome, err, final)
	}
	c.log(ctx, event)
	if c.config.Observer != nil {
		event.Duration = time.Since(c.began)
		event.StoreRequests, event.StoreTime = int(c.storeRequests.Load()), time.Duration(c.storeTime.Load())
		c.config.Observer(ctx, event)
	}
	return event.Outcome
}

func outcomeWithoutRun(sofar oncetype.Outcome, err error, final bool) oncetype.Outcome {
	switch {
	case sofar == oncetype.OutcomeRefused, sofar == oncetype.OutcomeReplayed && (err == nil || final):
		return sofar
	case errors.Is(err, fault.InProgress.Err):
		return oncetype.OutcomeInProgress
	case errors.Is(err, fault.Mismatch.Err):
		return oncetype.OutcomeMismatch
	case errors.Is(err, fault.Abandoned.Err):
		return oncetype.OutcomeAbandoned
	case errors.Is(err, fault.ResultLost.Err):
		return oncetype.OutcomeResultLost
	case errors.Is(err, fault.Store.Err):
		return oncetype.OutcomeStoreFailed
	case errors.Is(err, fault.BadInput.Err):
		return oncetype.OutcomeRefused
	case sofar == oncetype.OutcomeReplayed && !errors.Is(err, fault.NotStarted.Err):
		return sofar // the replay hook failed
	default:
		return oncetype.OutcomeNotStarted
	}
}

// log reports what an operator should know of. It leaves out the errors of the
// function, of hooks and of codecs, which may quote the payload.
func (c *Call) log(ctx context.Context, event oncetype.Event) {
	level, cause := slog.LevelError, event.Fault
	var message string
	switch {
	case event.Outcome == oncetype.OutcomeUnstored:
		message = "the outcome was returned but not stored"
	case event.Outcome == oncetype.OutcomeStoreFailed:
		message, cause = "the store failed", errors.Join(unlessWrapped[fault.StoreError](event.Err), event.Fault)
	case event.Outcome == oncetype.OutcomeResultLost:
		message = "a stored result cannot be replayed"
	case event.Outcome == oncetype.OutcomeAbandoned:
		message = "an abandoned attempt waits for an operator"
	case event.Outcome == oncetype.OutcomeLeaseLost:
		message = "the function outlived its lease"
	case event.Outcome == oncetype.OutcomeUnprotected && event.Fault != nil:
		level, message, cause = slog.LevelWarn, "a call without a key ran unprotected", unlessWrapped[fault.NoKeyError](cause)
	case event.Fault != nil:
		message = "the key stays held until its lease ends"
	case event.Takeover:
		level, message = slog.LevelWarn, "the function ran again after an abandoned attempt"
	default:
		return
	}
	attrs := []slog.Attr{
		slog.String("name", event.Name), slog.String("key", event.Key),
		slog.String("outcome", string(event.Outcome)), slog.Int("attempt", event.Attempt),
	}
	if cause != nil {
		attrs = append(attrs, slog.String("error", cause.Error()))
	}
	Logger(c.config.Logger).LogAttrs(ctx, level, "idempotency: "+message, attrs...)
}

var untouchedDefault = slog.Default()

// Logger returns the configured logger, or else the default. Under Lambda's JSON
// log format the text of slog's own default counts as INFO, and may be dropped.
func Logger(configured *slog.Logger) *slog.Logger {
	if configured == nil && slog.Default() == untouchedDefault && os.Getenv("AWS_LAMBDA_LOG_FORMAT") == "JSON" {
		return slog.New(slog.NewJSONHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: lambdacontext.ReplaceAttr}))
	}
	return cmp.Or(configured, slog.Default())
}

// unlessWrapped returns an error of the given kind, or nil if a hook has put its own text around it.
func unlessWrapped[Kind error](err error) error {
	if _, own := err.(Kind); own { //nolint:errorlint // only the outermost matters
		return err
	}
	return nil
}
