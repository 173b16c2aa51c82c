package phases

import (
	"context"
	"errors"
	"fmt"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/jsonio"
	"github.com/lambdaonce/lambdaonce/internal/result"
)

// reply is how the remote call ended.
type reply[Answer any] struct {
	answer  Answer
	failure *result.Failure // nil on success
}

func (f *function[In, Request, Answer, Out, W]) run(ctx context.Context, in In) (out Out, err error) {
	ctx, progress, err := enter(ctx)
	if err != nil {
		return out, err
	}
	journal := &journal{Config: f.Config, progress: progress, key: idempotency.AttemptFrom(ctx).Key}
	resumed, err := journal.load(ctx)
	if err == nil && !resumed {
		err = f.runPrepare(ctx, journal, in)
	}
	if err != nil {
		return out, err
	}

	ended, err := f.obtainReply(ctx, journal, resumed)
	if err != nil {
		return out, err
	}
	return f.runFinish(ctx, journal, ended)
}

func (f *function[In, Request, Answer, Out, W]) runPrepare(ctx context.Context, journal *journal, in In) error {
	tx := new(Tx[W])
	request, err := f.prepare(ctx, tx, in)
	writes := tx.close()
	if err != nil {
		return err
	}
	encoded, _, err := roundTrip(request)
	if err != nil {
		return fmt.Errorf("phases: the request cannot be saved: %w", err)
	}
	return journal.saveRequest(ctx, encoded, writes)
}

// obtainReply takes the reply from the first that has it: the saved state,
// Reconcile, Call.
func (f *function[In, Request, Answer, Out, W]) obtainReply(ctx context.Context, journal *journal, resumed bool) (ended reply[Answer], err error) {
	if saved := journal.state.Reply; saved != nil {
		answer, err := readSaved[Answer](journal, "answer", saved.Answer)
		return reply[Answer]{answer, saved.Failure}, err
	}
	key := idempotency.AttemptFrom(ctx).DownstreamKey(f.Name)
	found := NothingHappened[Answer]()
	if resumed {
		if found, err = f.runReconcile(ctx, journal, key); err != nil {
			return ended, err
		}
	}
	if found.verdict == nothingHappened {
		if found, err = f.runCall(ctx, journal, key); err != nil {
			return ended, err
		}
	}

	ended.answer = found.answer
	if found.refusal != nil {
		if ended.failure = storedForm(idempotency.Final(found.refusal)); ended.failure == nil {
			return ended, errors.New("phases: the call's failure cannot be saved")
		}
	}
	// An answer that cannot be saved must not hold up Finish: the call has had its
	// effect, and a retry would get the answer from Reconcile.
	if encoded, answer, err := roundTrip(ended.answer); err == nil {
		ended.answer = answer
		_ = journal.saveReply(ctx, savedReply{Answer: encoded, Failure: ended.failure})
	}
	return ended, nil
}

func (f *function[In, Request, Answer, Out, W]) runReconcile(ctx context.Context, journal *journal, key string) (found Finding[Answer], err error) {
	request, err := f.request(journal)
	if err != nil {
		return found, err
	}
	if found, err = f.reconcile(ctx, key, request); err != nil {
		return found, neverFinal(err, "Reconcile reports a refusal with Declined")
	}
	if found.verdict == cannotTell {
		return found, ErrUnresolved
	}
	return found, nil
}

func (f *function[In, Request, Answer, Out, W]) runCall(ctx context.Context, journal *journal, key string) (found Finding[Answer], err error) {
	request, err := f.request(journal)
	if err != nil {
		return found, err
	}
	if ctx.Err() != nil { // The lease may be gone, and a successor at work.
		return found, fmt.Errorf("phases: Call did not start: %w", context.Cause(ctx))
	}
	switch answer, err := f.call(ctx, key, request); {
	case err == nil:
		return Happened(answer), nil
	case isFinal(err):
		return Declined(answer, err), nil
	default:
		return found, err
	}
}

func (f *function[In, Request, Answer, Out, W]) runFinish(ctx context.Context, journal *journal, ended reply[Answer]) (none Out, err error) {
	request, err := f.request(journal)
	if err != nil {
		return none, err
	}
	var failure error
	if ended.failure != nil {
		failure = restore(*ended.failure)
	}
	tx := new(Tx[W])
	out, err := f.finish(ctx, tx, request, ended.answer, failure)
	writes := tx.close()

	passedOn := failure != nil && errors.Is(err, failure)
	if err != nil && !passedOn {
		return none, neverFinal(err, "Finish may pass on only the failure that it was given")
	}
	// The writes record what the remote side did, so they stand even if the code
	// around this function goes on to fail for good.
	if err := journal.progress.Attach(writes, true); err != nil {
		return none, err
	}
	if passedOn {
		return none, idempotency.Final(err)
	}
	return out, nil
}

// request decodes anew for each step, so that none sees another's changes.
func (f *function[In, Request, Answer, Out, W]) request(journal *journal) (Request, error) {
	return readSaved[Request](journal, "request", journal.state.Request)
}

// roundTrip returns a value's JSON, and the value as a retry would read it.
func roundTrip[T any](value T) ([]byte, T, error) {
	encoded, err := jsonio.Encode(value)
	if err == nil {
		value, err = jsonio.DecodeExact[T](encoded)
	}
	return encoded, value, err
}
