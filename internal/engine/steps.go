package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
)

var errStillRunning = errors.New("it is still running")

// Running returns the context of the attempt's function.
func (j *Journal) Running() context.Context { return j.running }

// Track runs a step, which is open until its outcome is stored or it is known to
// have had no effect. The verdict of one step says nothing of another that is open.
func (j *Journal) Track(ctx context.Context, name string, step func() error) (err error) {
	j.mu.Lock()
	if j.open == nil {
		j.open = map[string]error{}
	}
	if j.open[name] = errStillRunning; !j.closed {
		j.held.call.event.StepsRun++
	}
	j.mu.Unlock()

	err = step()
	effect, _ := cutEffect(err)
	cause, _ := cutEffect(context.Cause(ctx)) // A step that another's error cut off may return that error.
	harmless := effect == None && cause != None

	j.mu.Lock()
	defer j.mu.Unlock()
	if j.open[name] = err; err == nil || harmless {
		delete(j.open, name)
	}
	j.stepHadNoEffect = j.stepHadNoEffect || harmless
	return err
}

// deferOpenSteps has the names of the open steps stored, but for the one given. A later
// attempt replays a Final error at once, and so may return it before it comes to them.
// The caller holds mu.
func (j *Journal) deferOpenSteps(except string) {
	for _, name := range slices.Sorted(maps.Keys(j.open)) {
		entry := journal.Entry{Kind: journal.Started, Name: name}
		if _, noted := j.saved[slotOf(entry)]; !noted && name != except {
			j.keep(entry)
			j.deferred = append(j.deferred, entry)
		}
	}
}

// unvisited names the steps of earlier attempts that this one has not come to.
func (j *Journal) unvisited() (names []string) {
	for at := range j.saved {
		if at.name != "" && !j.visited[slot{journal.Value, at.name}] {
			names = append(names, at.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// OpenStep returns why a step's Final error may not end the key yet, or nil. It
// passes over a step whose error is settled, such as an inner call's Final error.
func (j *Journal) OpenStep(settled func(error) bool) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(j.open)) {
		if !settled(j.open[name]) {
			return cmp.Or(j.withheld, fmt.Errorf("idempotency: a step's Final error cannot end %s yet, since step %q may have had effects "+
				"and has no outcome; if it need not run again, have it return Final or NoEffect: %w", j.held.call.Key(), name, j.open[name]))
		}
	}
	if names := j.unvisited(); len(names) > 0 {
		return cmp.Or(j.withheld, fmt.Errorf("idempotency: a step's Final error cannot end %s yet, since step %q ran in an earlier attempt and this one "+
			"has not come to it; call each Step even after another has failed, or drop it with lambdaonce forget --step", j.held.call.Key(), names[0]))
	}
	return nil
}

// effectOf is cutEffect for the function's error, whose mark may be one step's.
func (j *Journal) effectOf(err error) (Effect, error) {
	effect, err := cutEffect(err)
	j.mu.Lock()
	defer j.mu.Unlock()
	if effect == None && j.stepHadNoEffect && len(j.open) > 0 {
		return Unknown, err
	}
	return effect, err
}
