package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// maxSteps is how many steps one key may have.
const maxSteps = 1000

// Journal is the work saved under a running attempt's key. It is safe for
// concurrent use, and refuses changes once the function has returned.
type Journal struct {
	held *held
	// running is the function's context. A step may have been given another.
	running context.Context

	// The held record's turn guards these.
	head  journal.Head
	runID string
	// doubt is set once a checkpoint has no known fate.
	doubt error

	mu     sync.Mutex // guards the rest
	closed bool
	saving sync.WaitGroup
	// saved is what earlier attempts left, and the Started entries of this one.
	saved map[slot]journal.Entry
	// visited has the slots that this attempt has come to.
	visited map[slot]bool
	// steps and size are those of the whole journal.
	steps, size int
	deferred    []journal.Entry
	wrote       bool
	withheld    error
	// entered has the running steps' writes, and ownIsOpen says that the function
	// has a transaction of its own. One rules out the other.
	entered   []*Pending
	ownIsOpen bool
	// open has the error of each step that has started and may have had effects,
	// and has no outcome.
	open            map[string]error
	stepHadNoEffect bool
}

type slot struct {
	kind journal.Kind // Value for any step
	name string
}

func slotOf(entry journal.Entry) slot {
	if entry.IsStep() {
		entry.Kind = journal.Value
	}
	return slot{entry.Kind, entry.Name}
}

// load reads what earlier attempts saved, and stores an input that was too large
// to go with the claim.
func (j *Journal) load(ctx context.Context) error {
	c := j.held.call
	entries, err := j.head.Load(ctx, j.held.record, c.get)
	if err == nil && c.input != nil && !j.head.Resumable {
		j.head.Resumable, j.head.Tenant, j.wrote = true, c.request.Tenant, true
		entries, err = append(entries, *c.input), j.checkpoint(ctx, []journal.Entry{*c.input}, nil)
	}
	for _, entry := range entries {
		j.keep(entry)
		if j.size += len(entry.Data); entry.IsStep() {
			j.steps++
		}
	}
	return err
}

func (j *Journal) keep(entry journal.Entry) {
	if j.saved == nil { // Most calls have none.
		j.saved = map[slot]journal.Entry{}
	}
	j.saved[slotOf(entry)] = entry
}

// Tenant is Lambda's tenant ID at the call that saved the input. Ask before any step.
func (j *Journal) Tenant() string { return j.head.Tenant }

// Secrecy reports whether Config.Codec covers what is saved, and whether the
// function has some other codec, which does not. A nil Journal saves nothing in clear.
func (j *Journal) Secrecy() (encrypted, otherCodec bool) {
	if j == nil {
		return true, false
	}
	return j.held.call.config.Codec != nil, j.held.call.request.OtherCodec
}

// Visit takes a step's name, or the one place of another kind of entry, for this
// attempt. It returns what was saved there, or nil.
func (j *Journal) Visit(ctx context.Context, kind journal.Kind, name string) (*journal.Entry, error) {
	at := slotOf(journal.Entry{Kind: kind, Name: name})
	entry, found, err := j.visit(at)
	if err != nil || !found {
		return nil, err
	}
	if entry.Data, err = j.held.call.unseal(ctx, entry); err != nil {
		return nil, j.Withhold(err)
	}
	return &entry, nil
}

// ErrVisited is Visit's error for a second visit.
var ErrVisited = errors.New("it was used before in this attempt")

func (j *Journal) visit(at slot) (entry journal.Entry, found bool, _ error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	entry, found = j.saved[at]
	switch {
	case j.closed:
		return entry, false, errReturned
	case j.visited[at]:
		return entry, false, ErrVisited
	case j.withheld != nil:
		return entry, false, j.withheld
	case at.kind != journal.Value:
	case found:
		j.held.call.event.StepsReplayed++
	case j.steps >= maxSteps:
		return entry, false, fmt.Errorf("a key may have %d steps; give parts of the work keys of their own", maxSteps)
	default:
		j.steps++
	}
	if j.visited == nil {
		j.visited = map[slot]bool{}
	}
	j.visited[at] = true
	return entry, found, nil
}

// Start returns why nothing with an effect may start now, or nil. Once
// the attempt itself is out of time, the function can store no outcome: it might
// take this error for a step's own.
func (j *Journal) Start(ctx context.Context) error {
	switch {
	case j.running.Err() != nil:
		return j.Withhold(context.Cause(j.running))
	case !j.held.isSafe(): // The process was paused, and its timers are late.
		return j.Withhold(j.held.notRenewed())
	}
	return context.Cause(ctx)
}

// Withhold makes the attempt fail with the reason, which it returns, even if the
// function goes on to return an outcome. No further step starts. It takes nil.
func (j *Journal) Withhold(reason error) error {
	if j == nil {
		return reason
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.closed {
		j.withheld = reason
	}
	return reason
}

// Save stores an entry now, in one transaction with the writes, and renews the
// lease. After a WriteError or ErrRolledBack nothing is stored. Any other error is
// withheld too, as only a later attempt can tell what was.
func (j *Journal) Save(ctx context.Context, entry journal.Entry, writes []persistence.Write) error {
	c := j.held.call
	if err := c.checkWrites(writes); err != nil {
		return err
	}
	ctx, cancel := c.timing.outcomeContext(ctx)
	defer cancel()
	entry, err := j.admit(ctx, entry)
	if err != nil {
		return j.Withhold(err)
	}

	j.mu.Lock()
	if j.closed {
		j.mu.Unlock()
		return errReturned
	}
	if entry.Kind == journal.Failure {
		j.deferOpenSteps(entry.Name)
	}
	entries := append(j.deferred, entry) //nolint:gocritic // They move.
	j.deferred, j.wrote = nil, true
	j.saving.Add(1)
	j.mu.Unlock()
	defer j.saving.Done()

	err = j.held.inTurn(ctx, writes, func() error { return j.checkpoint(ctx, entries, writes) })
	if err != nil && !isOwnFault(err) {
		return j.Withhold(err)
	}
	return err
}

// Defer has an entry stored with the next checkpoint or with the release, at no
// request of its own.
func (j *Journal) Defer(ctx context.Context, entry journal.Entry) error {
	entry, err := j.admit(ctx, entry)
	j.mu.Lock()
	defer j.mu.Unlock()
	if err == nil && !j.closed {
		j.deferred = append(j.deferred, entry)
	}
	return err
}

// admit seals an entry, and counts it against the limit.
func (j *Journal) admit(ctx context.Context, entry journal.Entry) (journal.Entry, error) {
	entry, err := j.held.call.seal(ctx, entry)
	j.mu.Lock()
	defer j.mu.Unlock()
	if err == nil && j.size+len(entry.Data) > journal.MaxSize {
		return entry, fmt.Errorf("idempotency: %d more bytes do not fit in the saved work of %s, whose limit is %d",
			len(entry.Data), j.held.call.Key(), journal.MaxSize)
	}
	j.size += len(entry.Data)
	return entry, err
}

// close marks the function as returned. From then on the fields do not change.
func (j *Journal) close() {
	j.mu.Lock()
	j.closed = true
	leftBehind := slices.Clone(j.entered)
	j.mu.Unlock()
	for _, step := range leftBehind {
		step.Discard()
	}
	j.saving.Wait()
}

func (j *Journal) isClosed() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.closed
}

// unfinished returns why an attempt that has ended may not store an outcome.
func (j *Journal) unfinished() error {
	phases := slot{kind: journal.Request}
	if _, begun := j.saved[phases]; begun && !j.visited[phases] && j.withheld == nil {
		return fmt.Errorf("idempotency: %s has unfinished phases, and the function returned without resuming them", j.held.call.Key())
	}
	return cmp.Or(j.withheld, j.doubt)
}
