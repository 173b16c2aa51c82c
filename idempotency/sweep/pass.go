package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// maxDoublings bounds how far a key's rest grows.
const maxDoublings = 6

var errAborted = errors.New("the function panicked, or called runtime.Goexit")

// target is a function, and the way to its records.
type target struct {
	function Function
	config   idempotency.Config
	engine   *engine.Engine
	// lister is nil unless the function is resumable, and purger unless its store needs one.
	lister persistence.Lister
	purger persistence.Purger
}

func newTarget(function Function) (_ *target, err error) {
	config := function.Config()
	t := &target{function: function, config: config}
	if t.purger, err = persistence.As[persistence.Purger](config.Store); err != nil && !config.Resumable {
		return nil, errors.New("Config.Resumable is not set, so no input is saved to finish from")
	} else if !config.Resumable {
		return t, nil
	}
	if t.engine, err = engine.New(engine.Config(config)); err == nil {
		t.lister, err = persistence.As[persistence.Lister](t.engine.Config().Store)
	}
	return t, err
}

// pass is one sweep over one function's keys.
type pass struct {
	config Config
	target *target
	seats  *semaphore.Weighted

	mu     sync.Mutex // guards report
	report Report
}

// purge deletes expired records until open ends.
func (p *pass) purge(open context.Context) error {
	if p.target.purger == nil {
		return nil
	}
	deleted, err := p.target.purger.DeleteExpired(open)
	if p.count(Report{Deleted: deleted, CutShort: err != nil && open.Err() != nil}); err != nil && open.Err() == nil {
		return fmt.Errorf("sweep: deleting the expired records in the store of %s: %w", p.target.config.Name, err)
	}
	return nil
}

// run starts keys until open ends, and returns once they have ended.
func (p *pass) run(ctx, open context.Context) error {
	if p.target.lister == nil {
		return nil
	}
	var running sync.WaitGroup
	defer running.Wait()
	name, seen := p.target.config.Name, map[string]bool{}
	for page, err := range p.target.lister.List(open, persistence.Query{Name: name, Unfinished: true}) {
		if err != nil && open.Err() == nil {
			return fmt.Errorf("sweep: listing the unfinished keys of %s: %w", name, err)
		}
		for _, err := range page.Unreadable {
			p.problem(ctx, &persistence.Record{}, Problem{Stuck: true, Err: err}, err.Error())
		}
		for _, record := range page.Records {
			if seen[record.Key] {
				continue
			}
			seen[record.Key] = true
			if work := p.workFor(ctx, &record); work != nil && p.seats.Acquire(open, 1) == nil {
				running.Go(func() {
					defer p.seats.Release(1)
					work()
				})
			} else if work != nil && journal.Parent(&record) == "" {
				p.count(Report{Oldest: age(&record)})
			}
		}
		if open.Err() != nil {
			p.count(Report{CutShort: true})
			break
		}
	}
	return nil
}

// workFor returns what is to be done about a listed record, or reports it and
// returns nil.
func (p *pass) workFor(ctx context.Context, record *persistence.Record) func() {
	if journal.Parent(record) != "" {
		return func() {
			if _, err := p.target.engine.Collect(ctx, *record); err != nil {
				p.log(ctx, slog.LevelWarn, "a page of saved work could not be checked", record, err.Error())
			}
		}
	}
	head, err := journal.Open(record)
	switch rest := p.config.After << min(head.Resumes, maxDoublings); {
	case err != nil:
	case record.Running(time.Now()):
		p.count(Report{Waiting: 1, Oldest: age(record)})
		return nil
	case p.target.config.HoldAbandoned && !record.Released:
		err = idempotency.ErrAbandoned
	case head.Resumes >= p.config.MaxAttempts:
		err = fmt.Errorf("%d attempts by sweeps have failed", head.Resumes)
	case time.Since(record.LeaseEnd) < rest:
		p.count(Report{Waiting: 1, Oldest: age(record)})
		return nil
	case !head.Resumable:
		err = errors.New("it has no saved input, so only its client's retry can finish it")
	default:
		return func() { p.resume(ctx, record) }
	}
	p.problem(ctx, record, Problem{Stuck: true, Err: err}, err.Error())
	return nil
}

func (p *pass) resume(ctx context.Context, record *persistence.Record) {
	outcome, err := idempotency.OutcomeInterrupted, errAborted
	defer func() {
		cause := string(outcome) // The function's own error may quote its input.
		what, unreadable := errors.AsType[journal.UnreadableError](err)
		if panicked := recover(); panicked != nil {
			err, cause = fmt.Errorf("%w: %v", errAborted, panicked), "a panic at "+string(debug.Stack())
		} else if unreadable {
			cause = what.Error()
		} else if _, own := err.(fault.StoreError); own { //nolint:errorlint // only the outermost is surely the library's text
			cause = err.Error()
		}
		switch outcome {
		case idempotency.OutcomeCompleted, idempotency.OutcomeFinal:
			p.count(Report{Finished: 1})
		case idempotency.OutcomeReplayed, idempotency.OutcomeResultLost, idempotency.OutcomeRefused:
			// The listing was stale: the key has an outcome, or was forgotten.
		case idempotency.OutcomeInProgress, idempotency.OutcomeNotStarted, idempotency.OutcomeLeaseLost:
			p.count(Report{Waiting: 1, Oldest: age(record)})
		default:
			problem := Problem{Stuck: unreadable || outcome == idempotency.OutcomeAbandoned, Err: cmp.Or(err, idempotency.ErrStore)}
			p.problem(ctx, record, problem, cause)
		}
	}()
	outcome, err = p.target.function.Resume(ctx, record.Key)
}

func (p *pass) problem(ctx context.Context, record *persistence.Record, problem Problem, cause string) {
	problem.Key = record.Key
	one := Report{Oldest: age(record), Problems: []Problem{problem}}
	if problem.Stuck {
		one.Stuck = 1
		p.log(ctx, slog.LevelError, "an unfinished key needs an operator", record, cause)
	} else {
		one.Failed = 1
		p.log(ctx, slog.LevelWarn, "a key is still unfinished, and will be tried again", record, cause)
	}
	p.count(one)
}

func (p *pass) count(more Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report.add(more)
}

func (p *pass) log(ctx context.Context, level slog.Level, message string, record *persistence.Record, cause string) {
	config := p.target.config
	engine.Logger(config.Logger).Log(ctx, level, "sweep: "+message, "name", config.Name, "key", record.Key, "cause", cause)
}

func age(record *persistence.Record) time.Duration {
	if record.Started.IsZero() {
		return 0
	}
	return time.Since(record.Started)
}
