package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// unfinished is a value of --state that cuts across the others.
const unfinished = "unfinished"

type listing struct {
	Records    []recordReport `json:"records"`
	Unreadable []failure      `json:"unreadable,omitempty"`
	// Cursor is where to go on. It is empty once the whole store has been read.
	Cursor string `json:"cursor,omitempty"`
}

func (l *listing) print(p *printer) {
	const row = "%-10s %-8v %-18s %-16s %s"
	if len(l.Records) == 0 {
		p.line("No records found.")
	} else {
		p.line(fmt.Sprintf(row, "STATE", "ATTEMPT", "LEASE END", "EXPIRES", "KEY"))
	}
	for _, r := range l.Records {
		expires := "never"
		if !r.Expires.IsZero() {
			expires = fromNow(r.Expires)
		}
		p.line(fmt.Sprintf(row, r.State, r.Attempt, fromNow(r.LeaseEnd), expires, r.Key))
	}
	for _, unreadable := range l.Unreadable {
		p.field("Unreadable", unreadable.String())
	}
	if l.Cursor != "" {
		p.line("There is more to read: add --cursor " + l.Cursor)
	}
}

// lister holds the flags of list.
type lister struct {
	where        *location
	states       []string
	name, cursor string
	pages        uint
	pageSize     uint16
}

func listCommand(inv *invocation) func() (report, error) {
	l := new(lister)
	flags := inv.group("What to list")
	flags.StringSliceVar(&l.states, "state", []string{string(running), string(abandoned), unfinished},
		"the `states`, of running, abandoned, released and unfinished, which is any of them with saved work")
	flags.StringVar(&l.name, "name", "", "only the keys of the function with this Config.`Name`")
	flags.UintVar(&l.pages, "pages", 100, "stop after this `number` of pages; 0 reads to the end")
	flags.Uint16Var(&l.pageSize, "page-size", 0, "the `number` of items to examine for a page (default 1 MB of them)")
	flags.StringVar(&l.cursor, "cursor", "", "go on from the `cursor` that a listing ended with")
	l.where = newLocation(inv)
	return l.list
}

func (l *lister) list() (report, error) {
	if len(l.states) == 0 {
		return nil, exitUsage.errorf("--state is empty")
	}
	for _, name := range l.states {
		if !slices.Contains([]state{running, abandoned, released, unfinished}, state(name)) {
			return nil, exitUsage.errorf("--state has %q: use running, abandoned, released or unfinished", name)
		}
	}
	found, pagesRead := &listing{Records: []recordReport{}}, uint(0)
	err := l.where.use(persistence.Native, func(ctx context.Context, store connection) error {
		for cursor := l.cursor; ; cursor = found.Cursor {
			page, err := store.list(ctx, cursor, int32(l.pageSize))
			if err != nil {
				return exitFailed.fromLibrary(err)
			}
			l.add(found, page)
			if pagesRead++; pagesRead == l.pages || page.Next == "" {
				return nil
			}
		}
	})
	switch {
	case pagesRead == 0:
		return nil, err
	case err == nil && len(found.Unreadable) > 0:
		err = fmt.Errorf("%d of the records cannot be read", len(found.Unreadable))
	}
	return found, err
}

func (l *lister) add(found *listing, page persistence.Page) {
	found.Cursor = page.Next
	for _, err := range page.Unreadable {
		found.Unreadable = append(found.Unreadable, failure{exitFailed.fromLibrary(err)})
	}
	for _, record := range page.Records {
		r := describe(target{Key: record.Key}, &record)
		name := record.Key[:max(0, strings.LastIndexByte(record.Key, '#'))]
		wanted := slices.Contains(l.states, string(r.State)) || r.Unfinished && slices.Contains(l.states, unfinished)
		if wanted && (l.name == "" || name == l.name) {
			found.Records = append(found.Records, r)
		}
	}
}
