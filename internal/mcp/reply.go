package mcp

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/headtail"
	"github.com/forkpen/forkpen/internal/plain"
)

const (
	// maxText bounds the guest's bytes in one reply, and maxNote each thing that we say, which may quote some.
	maxText = 32 << 10
	maxNote = 2 << 10
)

// A reply has what came from the guest, and then a block of our own notes, which no output can pass for.
type reply struct {
	content []sdk.Content
	notes   []string
}

func (r *reply) text(text string) {
	if text != "" {
		r.content = append(r.content, &sdk.TextContent{Text: printable(text)})
	}
}

// output adds what a program has printed.
func (r *reply) output(w *headtail.Writer) {
	t := w.Text()
	r.text(plain.Colourless(joined(t)))
	if t.Dropped > 0 {
		r.note("%d bytes of output are left out. To see them, send the output to a file, and search it or read it in parts.", t.Dropped)
	}
}

func (r *reply) note(format string, args ...any) {
	w := headtail.Writer{Limit: maxNote}
	fmt.Fprintf(&w, format, args...)
	r.notes = append(r.notes, plain.Text(strings.ReplaceAll(joined(w.Text()), "\n", " ")))
}

func (r *reply) result(err error) *sdk.CallToolResult {
	if err != nil {
		later := r.notes
		r.notes = nil
		r.note("Error: %s.%s", strings.TrimSuffix(err.Error(), "."), wayOut(err))
		r.notes = append(r.notes, later...)
	}
	if len(r.notes) > 0 {
		r.content = append(r.content, &sdk.TextContent{Text: strings.Join(r.notes, "\n")})
	}
	return &sdk.CallToolResult{Content: r.content, IsError: err != nil}
}

func joined(t headtail.Text) string {
	if t.Dropped == 0 {
		return string(t.Head)
	}
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", t.Head, t.Dropped, t.Tail)
}

// printable keeps text from acting on the terminal in which a client shows it. It also mends its UTF-8.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// wayOut adds what a model can do to the server's message, which is written for a person with the CLI.
func wayOut(err error) string {
	e, ok := errors.AsType[*client.Error](err)
	if !ok {
		return ""
	}
	switch e.Reason {
	case client.SandboxEnded:
		return " This session gets no other sandbox. Tell the user, who can connect again for a new one."
	case client.Denied, client.Unauthenticated, client.OverQuota, client.OverBudget, client.Halted, client.Unsupported, client.NoGPU:
		return " No tool can change that: tell the user."
	case client.Busy, client.Unavailable, client.Building, client.Asleep:
		return " Try again, and tell the user if it goes on."
	case client.DiskFull:
		return " Remove files that you do not need, or ask the user for more room."
	}
	return ""
}

// within returns a number that the model gave, or usual if it gave none.
func within(name string, given *int, usual, least, most int) (int, error) {
	if given == nil {
		return usual, nil
	} else if *given < least || *given > most {
		return 0, fmt.Errorf("%s is %d; give %d to %d, or leave it out", name, *given, least, most)
	}
	return *given, nil
}
