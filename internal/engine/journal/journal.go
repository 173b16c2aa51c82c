// Package journal is the stored form of unfinished work: the saved input, and the
// outcomes of steps. The newest entries are in the key's record, which every
// write bills whole, and the others in sibling pages that are written once.
package journal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/format"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// Kind is what an entry holds.
type Kind byte

// The kinds, as they are stored. A sealed entry has the capital letter.
const (
	// Input is a resumable call's input, as JSON.
	Input Kind = 'i'
	// Value is a step's value, as JSON.
	Value Kind = 'v'
	// Failure is a step's Final error, as the JSON of a result.Failure.
	Failure Kind = 'f'
	// Started has no data. It names a step that was open, and may have no outcome yet.
	Started Kind = 's'
	// Request and Reply are the state of phases before and after their call.
	Request Kind = 'r'
	Reply   Kind = 'a'

	// These make up the rest of a Head, and have a number as their data.
	resumable Kind = 't'
	pageRun   Kind = 'p'

	letterCase = 'a' - 'A'
)

// Entry is one saved thing.
type Entry struct {
	Kind Kind
	// Name is a step's, or empty.
	Name string
	Data []byte
	// Sealed says that Data went through Config.Codec.
	Sealed bool
}

// IsStep reports whether the entry is the outcome of a step.
func (e Entry) IsStep() bool { return e.Kind == Value || e.Kind == Failure }

// MaxStepName is the length of the longest name, in bytes.
const MaxStepName = 256

// CheckStepName returns why no step can have the name, or nil.
func CheckStepName(name string) error {
	if strings.TrimSpace(name) == "" || len(name) > MaxStepName || !utf8.ValidString(name) {
		return fmt.Errorf("its name must be UTF-8 text of 1 to %d bytes", MaxStepName)
	}
	return nil
}

// Head is the part of a journal that is in the key's record. It is a value: its
// methods return a changed copy.
type Head struct {
	// Resumable says that there is an Input entry, here or in a page.
	Resumable bool
	// Tenant is Lambda's tenant ID at the call that saved the input.
	Tenant string
	// Resumes counts the attempts that began from the saved input alone.
	Resumes int

	runs    []run
	entries []Entry
}

// Open reads the head of an in-progress record, which may have no journal.
func Open(record *persistence.Record) (head Head, _ error) {
	if record.Encoding == "" {
		return head, nil
	}
	content, err := result.Unpack(context.Background(), record, func(context.Context, string) (*persistence.Record, error) {
		return nil, errDamaged // A head has no parts.
	})
	switch {
	case err != nil:
		return head, err
	case content.Kind == result.State: // format version 1
		return head.With(Entry{Kind: Request, Data: content.Data}), nil
	}
	entries, err := parse(content.Data)
	if err != nil || content.Kind != result.Journal {
		return head, damaged(record.Key)
	}
	for _, entry := range entries {
		switch number, _ := binary.Uvarint(entry.Data); {
		case entry.Kind != resumable && entry.Kind != pageRun:
			head.entries = append(head.entries, entry)
		case number > math.MaxUint16:
			return Head{}, damaged(record.Key)
		case entry.Kind == resumable:
			head.Resumable, head.Tenant, head.Resumes = true, entry.Name, int(number)
		default:
			head.runs = append(head.runs, run{entry.Name, int(number)})
		}
	}
	return head, nil
}

// With adds entries.
func (h Head) With(entries ...Entry) Head {
	h.entries = slices.Concat(h.entries, entries)
	return h
}

// Pack writes the head into the record, which from then on is unfinished work
// with no expiry. It changes nothing if the data would take more than room bytes.
func (h Head) Pack(record *persistence.Record, room int) (fits bool) {
	var data []byte
	if h.Resumable {
		data = appendNumber(data, resumable, h.Tenant, min(h.Resumes, math.MaxUint16))
	}
	for _, run := range h.runs {
		data = appendNumber(data, pageRun, run.id, run.pages)
	}
	data = appendEntries(data, h.entries...)
	if len(data) > room*hopefulCompression {
		return false
	}
	packed := *record
	if parts, err := result.Pack(&packed, result.Content{Kind: result.Journal, Data: data}, format.Rules{}); err != nil ||
		len(parts) > 0 || len(packed.Data) > room {
		return false
	}
	if packed.Expires = (time.Time{}); packed.Started.IsZero() {
		packed.Started = time.Now().Truncate(time.Second)
	}
	*record = packed
	return true
}

// hopefulCompression saves compressing what will hardly fit anyway.
const hopefulCompression = 8

func appendNumber(data []byte, kind Kind, name string, number int) []byte {
	return appendEntries(data, Entry{Kind: kind, Name: name, Data: binary.AppendUvarint(nil, uint64(number))})
}

func appendEntries(data []byte, entries ...Entry) []byte {
	for _, entry := range entries {
		if entry.Sealed {
			entry.Kind -= letterCase
		}
		data = append(binary.AppendUvarint(append(data, byte(entry.Kind)), uint64(len(entry.Name))), entry.Name...)
		data = append(binary.AppendUvarint(data, uint64(len(entry.Data))), entry.Data...)
	}
	return data
}

var errDamaged = errors.New("it is damaged")

// UnreadableError is in the error of saved work that no retry by this program can
// read. Unlike a cause beside it, its text quotes none of that work.
type UnreadableError string

func (e UnreadableError) Error() string { return string(e) }

func damaged(key string) error {
	return fault.Store.Errorf("%w", UnreadableError("the saved work of "+key+" is damaged, or a later release wrote it"))
}

func parse(data []byte) (entries []Entry, err error) {
	field := func() (read []byte) {
		length, n := binary.Uvarint(data)
		if n <= 0 || length > uint64(len(data)-n) {
			err = errDamaged
			return nil
		}
		read, data = data[n:][:length:length], data[n:][length:]
		return read
	}
	for len(data) > 0 && err == nil {
		entry := Entry{Kind: Kind(data[0]) | letterCase, Sealed: data[0]&letterCase == 0}
		if !slices.Contains([]Kind{Input, Value, Failure, Started, Request, Reply, resumable, pageRun}, entry.Kind) {
			return nil, errDamaged
		}
		data = data[1:]
		entry.Name, entry.Data = string(field()), field()
		entries = append(entries, entry)
	}
	return entries, err
}
