package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	labelWidth = 13
	// maxShown is the most bytes of one value in readable output.
	maxShown = 4096
)

// report is what a command found. It is also the command's JSON.
type report interface{ print(*printer) }

// reports has one report for each message of a batch.
type reports[R report] []R

func (all reports[R]) print(p *printer) {
	for i, r := range all {
		if i > 0 {
			p.line("")
		}
		r.print(p)
	}
}

// lenient lets through whatever the library can have stored.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))

func write(out io.Writer, r report, asJSON bool) error {
	p := &printer{bufio.NewWriter(out)}
	if asJSON {
		text, err := json.Marshal(r, lenient, json.Deterministic(true))
		if err != nil {
			return err
		}
		p.line(string(text))
	} else {
		r.print(p)
	}
	return p.out.Flush()
}

// printer is the one way to standard output, so that nothing from an event or a
// record can control the terminal or pass for a line of ours.
type printer struct{ out *bufio.Writer }

func (p *printer) line(text string) {
	fmt.Fprintln(p.out, printable(text)) // Flush reports an error.
}

// field prints a labelled value, unless that is empty.
func (p *printer) field(label, value string) {
	if len(value) > maxShown {
		value = fmt.Sprintf("%s… (%d bytes; --json prints all)", strings.ToValidUTF8(value[:maxShown], ""), len(value))
	}
	if value != "" {
		p.line(fmt.Sprintf("%-*s%s", labelWidth, label, value))
	}
}

// json prints a short value on one line, and a longer one indented.
func (p *printer) json(label string, value jsontext.Value) {
	const oneLine = 100
	value = value.Clone()
	if value.Compact(lenient) != nil || len(value) <= oneLine || len(value) > maxShown || value.Indent(lenient, jsontext.WithIndent("  ")) != nil {
		p.field(label, string(value))
		return
	}
	for line := range strings.SplitSeq(string(value), "\n") {
		p.field(label, line)
		label = ""
	}
}

// printable escapes all but graphic characters, in a way that keeps the meaning
// of compact JSON.
func printable(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range text {
		switch {
		case ' ' <= r && r <= '~':
			out.WriteByte(byte(r))
		case r != utf8.RuneError && unicode.IsGraphic(r):
			out.WriteRune(r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		}
	}
	return out.String()
}

func describeTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s (%s)", t.Format(time.RFC3339), fromNow(t))
}

func fromNow(t time.Time) string {
	wait := time.Until(t).Round(time.Second)
	if wait > 0 {
		return "in " + wait.String()
	}
	return wait.Abs().String() + " ago"
}
