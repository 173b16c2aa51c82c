package phases

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/failure"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
	"github.com/lambdaonce/lambdaonce/internal/typed"
)

var errPanicked = errors.New("a step panicked")

// reply is how the remote call ended.
type reply[Answer any] struct {
	answer  Answer
	failure *result.Failure // nil on success
}

func (f *function[In, Request, Answer, Out, W]) run(ctx context.Context, in In) (out Out, err error) {
	ctx, attempt, err := enter(ctx, f.config.Name)
	if err != nil {
		return out, err
	}
	ctx, stop := typed.OutlastFinal(ctx, attempt.Journal)
	defer stop()
	p := &progress{config: f.config, attempt: attempt, downstreamKey: idempotency.AttemptFrom(ctx).DownstreamKey(f.config.Name)}
	defer func() {
		if p.unfinished { // An outcome would end the key, with the call unrecorded.
			_ = attempt.Journal.Withhold(fmt.Errorf("phases: no outcome was stored, so that a retry can finish %q: %w", f.config.Name, cmp.Or(err, errPanicked)))
		}
	}()
	resumed, err := p.load(ctx)
	if err == nil {
		err = p.takeName(ctx)
	}
	if err != nil {
		return out, err
	}

	var ended reply[Answer]
	if resumed {
		ended, err = f.resume(ctx, p)
	} else {
		ended, err = f.begin(ctx, p, in)
	}
	if err != nil {
		return out, err
	}
	return f.runFinish(ctx, p, ended)
}

// begin runs Prepare and, once its writes and its request are committed, Call.
func (f *function[In, Request, Answer, Out, W]) begin(ctx context.Context, p *progress, in In) (none reply[Answer], err error) {
	request, err := f.runPrepare(ctx, p, in)
	if err != nil {
		return none, err
	}
	return f.runCall(ctx, p, request)
}

func (f *function[In, Request, Answer, Out, W]) runPrepare(ctx context.Context, p *progress, in In) (none Request, err error) {
	tx, pending := new(Tx[W]), p.attempt.Inside(f.config.Name).Pending
	if err := pending.Enter(); err != nil {
		return none, fmt.Errorf("phases: Prepare did not run: %w", err)
	}
	defer pending.Discard()
	request, err := f.prepare(lend(ctx, pending), tx, in)
	added := tx.close()
	if err != nil {
		return none, err
	}
	encoded, request, err := jsonio.RoundTrip(request)
	if err != nil {
		return none, fmt.Errorf("phases: the request cannot be saved: %w", err)
	}
	return request, p.saveRequest(ctx, encoded, append(pending.Close(false), added...))
}

// resume takes the reply from the first that has it: the saved state, Reconcile, Call.
func (f *function[In, Request, Answer, Out, W]) resume(ctx context.Context, p *progress) (none reply[Answer], err error) {
	if saved := p.state.Reply; saved != nil {
		answer, err := readSaved[Answer](p, "answer", saved.Answer)
		return reply[Answer]{answer, saved.Failure}, err
	}
	request, err := f.request(p)
	if err != nil {
		return none, err
	}
	switch found, err := f.reconcile(ctx, p.downstreamKey, request); {
	case err != nil:
		return none, neverFinal(err, "Reconcile reports a refusal with Declined")
	case found.verdict == cannotTell:
		return none, ErrUnresolved
	case found.verdict == happened:
		return keep(ctx, p, found.answer, found.refusal), nil
	}
	if request, err = f.request(p); err != nil {
		return none, err
	}
	return f.runCall(ctx, p, request)
}

func (f *function[In, Request, Answer, Out, W]) runCall(ctx context.Context, p *progress, request Request) (none reply[Answer], err error) {
	if err := p.attempt.Journal.Start(ctx); err != nil {
		return none, fmt.Errorf("phases: Call did not start: %w", err)
	}
	answer, err := f.call(ctx, p.downstreamKey, request)
	if err = typed.DropForeignFinal(ctx, err); Retryable(err) {
		return none, err
	}
	return keep(ctx, p, answer, err), nil
}

// keep saves how the call ended, and returns it as a retry would read it.
func keep[Answer any](ctx context.Context, p *progress, answer Answer, refusal error) reply[Answer] {
	ended := reply[Answer]{answer: answer}
	if refused := failure.Of(idempotency.Final(refusal)); refused != nil {
		ended.failure = new(failure.Store(p.protect(refused)))
	}
	// An answer that cannot be saved must not hold up Finish: the call has had its
	// effect, and a retry would get the answer from Reconcile.
	if encoded, answer, err := jsonio.RoundTrip(answer); err == nil {
		ended.answer = answer
		_ = p.saveReply(ctx, savedReply{Answer: encoded, Failure: ended.failure})
	}
	return ended
}

func (f *function[In, Request, Answer, Out, W]) runFinish(ctx context.Context, p *progress, ended reply[Answer]) (none Out, err error) {
	request, err := f.request(p)
	if err != nil {
		return none, err
	}
	var refusal error
	if ended.failure != nil {
		refusal = p.protect(failure.Restore(*ended.failure))
	}
	tx := new(Tx[W])
	out, err := f.finish(lend(ctx, p.attempt.Pending), tx, request, ended.answer, refusal)
	writes := tx.close()

	passedOn := refusal != nil && errors.Is(err, refusal)
	if err != nil && !passedOn {
		return none, neverFinal(err, "Finish may pass on only the failure that it was given")
	}
	// The writes record what the remote side did, so they stand even if the code
	// around this function goes on to fail for good.
	if err := p.attempt.Pending.Attach(writes, true); err != nil {
		return none, err
	}
	p.unfinished = false
	if passedOn {
		return none, idempotency.Final(err)
	}
	return out, nil
}

// request decodes anew for each step, so that none sees another's changes.
func (f *function[In, Request, Answer, Out, W]) request(p *progress) (Request, error) {
	return readSaved[Request](p, "request", p.state.Request)
}
