package phases

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
	"github.com/lambdaonce/lambdaonce/persistence"
)

const stateVersion = 1

// state is a stored format: every later release must read it.
type state struct {
	Version int             `json:"phases"`
	Name    string          `json:"name"`
	Request json.RawMessage `json:"request"`
	Reply   *savedReply     `json:"reply"`
}

type savedReply struct {
	Answer  json.RawMessage `json:"answer"`
	Failure *result.Failure `json:"failure,omitempty"`
}

// marshal splices the request in, since an encoder would check all of it again.
func (s state) marshal() ([]byte, error) {
	name, err := jsonio.Encode(s.Name)
	head, tail := fmt.Appendf(nil, `{"phases":%d,"name":%s,"request":`, s.Version, name), []byte("}")
	if err == nil && s.Reply != nil {
		var reply []byte
		reply, err = jsonio.Encode(s.Reply)
		tail = slices.Concat([]byte(`,"reply":`), reply, tail)
	}
	return slices.Concat(head, s.Request, tail), err
}

// journal keeps one attempt's state in its record.
type journal struct {
	Config
	attempt *engine.Attempt
	key     string
	state   state
	// unfinished says that a request may be saved, and Finish has not succeeded.
	unfinished bool
}

// load reads what an earlier attempt saved. State that it cannot read is an
// error, never a fresh start: the call may have been made.
func (j *journal) load(ctx context.Context) (found bool, err error) {
	data, err := j.attempt.Journal.Saved(ctx)
	if err != nil || len(data) == 0 {
		return false, err
	}
	if j.Codec != nil {
		if data, err = j.Codec.Decode(ctx, j.key, data); err != nil {
			return false, neverFinal(fmt.Errorf("phases: Config.Codec cannot decode the saved state of %s: %w", j.key, err), codecRule)
		}
	}
	switch j.state, err = jsonio.Decode[state](data); {
	case err != nil, j.state.Version == 0:
		return false, fmt.Errorf("phases: the saved state of %s is damaged, or was written with another Config.Codec", j.key)
	case j.state.Version != stateVersion:
		return false, fmt.Errorf("phases: the saved state of %s has version %d; a later release wrote it", j.key, j.state.Version)
	case j.state.Name != j.Name:
		return false, fmt.Errorf("phases: %q cannot run, since %q has unfinished work under %s; %s", j.Name, j.state.Name, j.key, oneToAKey)
	}
	return true, nil
}

func (j *journal) saveRequest(ctx context.Context, request []byte, writes []persistence.Write) error {
	j.state = state{Version: stateVersion, Name: j.Name, Request: request}
	data, err := j.encode(ctx)
	if err != nil {
		return err
	}
	err = j.attempt.Journal.Save(ctx, data, writes)
	j.unfinished = err == nil || errors.Is(err, idempotency.ErrStore)
	return err
}

// saveReply costs no request: the reply is stored only if the attempt fails.
func (j *journal) saveReply(ctx context.Context, reply savedReply) error {
	j.state.Reply = &reply
	data, err := j.encode(ctx)
	if err != nil {
		return err
	}
	return j.attempt.Journal.SaveOnFailure(data)
}

const codecRule = "a codec cannot end a key"

func (j *journal) encode(ctx context.Context) ([]byte, error) {
	data, err := j.state.marshal()
	if err != nil || j.Codec == nil {
		return data, err
	}
	if data, err = j.Codec.Encode(ctx, j.key, data); err == nil && len(data) == 0 {
		err = errors.New("it returned no bytes") // which a retry would take for a fresh start
	}
	if err != nil {
		return nil, neverFinal(fmt.Errorf("phases: Config.Codec cannot encode the state: %w", err), codecRule)
	}
	return data, nil
}

func readSaved[T any](j *journal, part string, data []byte) (T, error) {
	value, err := jsonio.DecodeExact[T](data)
	if err != nil {
		return value, fmt.Errorf("phases: the saved %s of %s no longer fits its type: %w", part, j.key, err)
	}
	return value, nil
}
