package journal_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/gunzip"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// A change here strands every unfinished key during an upgrade.
func TestTheStoredFormIsPinned(t *testing.T) {
	const stored = "t\x04acme\x01\x02" + "p\x03RUN\x01\x01" + "V\x06charge\x02\xde\xad" + "f\x04ship\x02{}"
	record := persistence.Record{Key: "checkout#abc"}
	input := journal.Entry{Kind: journal.Input, Data: bytes.Repeat([]byte("1"), 100<<10)}
	steps := []journal.Entry{
		{Kind: journal.Value, Name: "charge", Data: []byte("\xde\xad"), Sealed: true},
		{Kind: journal.Failure, Name: "ship", Data: []byte("{}")},
	}
	head, pages := journal.Head{Resumable: true, Tenant: "acme", Resumes: 2}.With(input).Write(&record, "RUN")
	_, none := head.With(steps...).Write(&record, "RUN")
	assert.Empty(t, none)
	assert.Equal(t, [2]string{"journal", stored}, [2]string{record.Encoding, string(record.Data)})

	require.Len(t, pages, 1)
	assert.Equal(t, [3]string{"checkout#abc.RUN.0", "page", "checkout#abc"}, [3]string{pages[0].Key, pages[0].Encoding, journal.Parent(&pages[0])})
	inflated, err := gunzip.Bytes(pages[0].Data, 1<<20)
	require.NoError(t, err)
	assert.Equal(t, "i\x00\x80\xa0\x06111", string(inflated[:8]))

	opened, err := journal.Open(&record)
	require.NoError(t, err)
	assert.Equal(t, [3]any{true, "acme", 2}, [3]any{opened.Resumable, opened.Tenant, opened.Resumes})
	entries, err := opened.Load(t.Context(), &record, func(context.Context, string) (*persistence.Record, error) { return &pages[0], nil })
	require.NoError(t, err)
	assert.Equal(t, append([]journal.Entry{input}, steps...), entries)
}

func FuzzOpen(f *testing.F) {
	f.Add([]byte("t\x04acme\x01\x02p\x03RUN\x01\x01v\x01a\x011"))
	f.Add([]byte("v\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := journal.Open(&persistence.Record{Encoding: "journal", Data: data}); err != nil {
			assert.ErrorIs(t, err, fault.Store.Err)
		}
	})
}
