package phases

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/failure"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
	"github.com/lambdaonce/lambdaonce/persistence"
)

const stateVersion = 1

// state is a stored format: every later release must read it. The journal has one
// with the request and, later, one with the reply. Format version 1 had both in one.
type state struct {
	Version int             `json:"phases"`
	Name    string          `json:"name"`
	Request json.RawMessage `json:"request,omitempty"`
	Reply   *savedReply     `json:"reply,omitempty"`
}

type savedReply struct {
	Answer  json.RawMessage `json:"answer"`
	Failure *result.Failure `json:"failure,omitempty"`
}

// progress is one attempt's state, and its way into the journal.
type progress struct {
	config        Config
	attempt       *engine.Attempt
	downstreamKey string
	state         state
	// unfinished says that a request may be saved, and Finish has not succeeded.
	unfinished bool
}

// load reads what an earlier attempt saved. State that it cannot read is an
// error, never a fresh start: the call may have been made.
func (p *progress) load(ctx context.Context) (found bool, err error) {
	for _, kind := range []journal.Kind{journal.Request, journal.Reply} {
		entry, err := p.attempt.Journal.Visit(ctx, kind, "")
		if errors.Is(err, engine.ErrVisited) {
			return false, errSecondRun
		} else if entry == nil {
			return found, err
		}
		found, p.unfinished = true, true
		saved, err := p.decode(ctx, entry.Data)
		if err != nil {
			return true, err
		}
		if p.state.Reply = saved.Reply; kind == journal.Request {
			p.state = saved
		}
	}
	return true, nil
}

// takeName keeps a step from sharing the name, and so the downstream key.
func (p *progress) takeName(ctx context.Context) error {
	if _, err := p.attempt.Journal.Visit(ctx, journal.Value, p.config.Name); err != nil {
		return fmt.Errorf("phases: the name %q cannot be used: %w", p.config.Name, err)
	}
	return nil
}

func (p *progress) saveRequest(ctx context.Context, request []byte, writes []persistence.Write) error {
	p.state = state{Version: stateVersion, Name: p.config.Name, Request: request}
	data, err := p.encode(ctx, p.state)
	if err == nil {
		err = p.attempt.Journal.Save(ctx, journal.Entry{Kind: journal.Request, Data: data}, writes)
	}
	p.unfinished = err == nil
	return err
}

// saveReply costs no request: it goes with a later write, if the attempt has one.
func (p *progress) saveReply(ctx context.Context, reply savedReply) error {
	data, err := p.encode(ctx, state{Version: stateVersion, Name: p.config.Name, Reply: &reply})
	if err != nil {
		return err
	}
	return p.attempt.Journal.Defer(ctx, journal.Entry{Kind: journal.Reply, Data: data})
}

// protect keeps a refusal's fields from being stored in clear beside a codec.
func (p *progress) protect(refusal *failure.FinalError) *failure.FinalError {
	encrypted, otherCodec := p.attempt.Journal.Secrecy()
	return failure.Protect(refusal, encrypted || p.config.Codec != nil, otherCodec)
}

const codecRule = "a codec cannot end a key"

func (p *progress) encode(ctx context.Context, s state) ([]byte, error) {
	data, err := jsonio.Encode(s)
	if err != nil || p.config.Codec == nil {
		return data, err
	}
	if data, err = p.config.Codec.Encode(ctx, p.attempt.Key, data); err == nil && len(data) == 0 {
		err = errors.New("it returned no bytes")
	}
	if err != nil {
		return nil, neverFinal(fmt.Errorf("phases: Config.Codec cannot encode the state: %w", err), codecRule)
	}
	return data, nil
}

func (p *progress) decode(ctx context.Context, data []byte) (s state, err error) {
	key := p.attempt.Key
	if p.config.Codec != nil {
		if data, err = p.config.Codec.Decode(ctx, key, slices.Clone(data)); err != nil {
			return s, neverFinal(fmt.Errorf("phases: Config.Codec cannot decode the saved state of %s: %w", key, err), codecRule)
		}
	}
	switch s, err = jsonio.Decode[state](data); {
	case err != nil, s.Version == 0:
		return s, fmt.Errorf("phases: the saved state of %s is damaged, or was written with another Config.Codec", key)
	case s.Version != stateVersion:
		return s, fmt.Errorf("phases: the saved state of %s has version %d; a later release wrote it", key, s.Version)
	case s.Name != p.config.Name:
		return s, fmt.Errorf("phases: %q cannot run, since %q has unfinished work under %s; %s", p.config.Name, s.Name, key, oneToAKey)
	}
	return s, nil
}

func readSaved[T any](p *progress, part string, data []byte) (T, error) {
	value, err := jsonio.DecodeExact[T](data)
	if err != nil {
		return value, fmt.Errorf("phases: the saved %s of %s no longer fits its type: %w", part, p.attempt.Key, err)
	}
	return value, nil
}
