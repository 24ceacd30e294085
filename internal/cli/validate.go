package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/handoff"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/workspace"
)

// A validation is also what --json prints.
type validation struct {
	Commit  string `json:"commit"`
	Sandbox string `json:"sandbox"`
	Passed  bool   `json:"passed"`
	// Steps are those that ran: the set-up, and the checks up to the first that failed.
	Steps []step `json:"steps"`

	planned workspace.Validation
}

type step struct {
	Command string  `json:"command"`
	Seconds float64 `json:"seconds"`
	client.Exit
}

func (a *app) validate() *cobra.Command {
	cmd := &cobra.Command{
		Use: "validate [AGENT]", Short: "Run checks on exactly one commit, in a fresh sandbox, and get a receipt",
		Long: `Run the set-up and then each check on exactly one commit, in a fresh sandbox that has
no agent's files and no key. That is an agent's latest commit or, with --rev, any of this
repository's, such as a pull request's. The status is 0 if all pass, and 1 if one does not.`,
		Example: `  forkpen validate --check 'cargo test' --check 'cargo clippy -- -D warnings'
  forkpen validate --rev FETCH_HEAD --contract ci.yaml --check 'make test' --receipt receipt.json`,
		Args: Arguments(0, 1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	f := cmd.Flags()
	checks := f.StringArrayP("check", "c", nil, "run this shell `command` (default: the toolchain's tests)")
	commit, rev := f.String("commit", "", commitHelp), f.String("rev", "", "take this `revision` of your own repository, and no agent's")
	file := f.String("receipt", "", "also write the signed receipt to this `file`")
	flags, out := newProjectFlags(cmd), NewOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if f.Changed("rev") && (*rev == "" || len(args) > 0 || *commit != "") {
			return usageError(cmd, "--rev takes a revision, and goes with no agent and no --commit")
		} else if *file != "" {
			if err := checkWritable(*file); err != nil {
				return fmt.Errorf("--receipt: %w", err)
			}
		}
		repo, err := handoff.Open(ctx, ".")
		if err != nil {
			return err
		}
		p, err := a.plan(ctx, flags, repo)
		if err != nil {
			return err
		}
		v := &validation{}
		if *rev != "" {
			v.planned, err = p.ValidationOfRevision(ctx, *rev, *checks)
		} else {
			v.planned, err = validationOfAgent(ctx, a.opened, p, repo, strings.Join(args, ""), *commit, *checks)
		}
		if work, ok := v.planned.From.(*handoff.Work); ok {
			defer work.Close()
		}
		if v.Commit = v.planned.Commit; err == nil {
			err = repo.SetValidated(v.Commit, nil) // only the last one counts
		}
		if err != nil {
			return err
		}
		signed, err := v.run(ctx, p, map[bool]*os.File{true: os.Stderr, false: os.Stdout}[out.JSON])
		if signed != nil && *file != "" {
			err = cmp.Or(err, writeReceipt(*file, signed))
		}
		if err == nil && v.Passed {
			err = repo.SetValidated(v.Commit, signed)
		}
		if err != nil {
			return err
		}
		err = out.Print(v, fmt.Sprintf("%.12s %s; `forkpen receipt show %s` has the receipt", v.Commit, map[bool]string{true: "passed", false: "FAILED"}[v.Passed], v.Sandbox))
		return cmp.Or(err, map[bool]error{false: Status(1)}[v.Passed])
	}
	return cmd
}

// validationOfAgent returns the agent's work as its From, to be closed, also with an error.
func validationOfAgent(ctx context.Context, c *client.Client, p *workspace.Plan, repo *handoff.Repo, name, commit string, checks []string) (v workspace.Validation, _ error) {
	w, err := workspace.Find(ctx, c, repo, name)
	if err != nil {
		return v, fmt.Errorf("%w; for a commit of your own, give --rev", err)
	}
	work, err := fetchWork(ctx, w, repo, commit)
	if err != nil {
		return v, err
	}
	return p.ValidationOfWork(ctx, w, work, checks)
}

// run returns the receipt, if there was a sandbox.
func (v *validation) run(ctx context.Context, p *workspace.Plan, output *os.File) (signed []byte, err error) {
	sb, err := p.CreateFor(ctx, v.planned, lease)
	if err != nil {
		return nil, err
	}
	v.Sandbox = sb.ID
	live, stop := context.WithCancel(ctx)
	go renew(live, sb)
	err = v.check(live, sb, output)
	if stop(); cmp.Or(discard(ctx, sb), ctx.Err()) != nil {
		return nil, cmp.Or(err, ctx.Err(), fmt.Errorf("sandbox %s could not be deleted, so it has no receipt yet", sb.ID))
	}
	signed, receiptErr := sb.Receipt(ctx)
	return signed, cmp.Or(err, receiptErr)
}

func (v *validation) check(ctx context.Context, sb *client.Sandbox, output io.Writer) error {
	notes, err := handoff.Clone(ctx, v.planned.From, sb, handoff.Checkout{Commit: v.Commit})
	if warnAll(notes); err != nil {
		return err
	}
	for _, script := range v.planned.Scripts {
		warn("running %s", script)
		began, lines := time.Now(), &quotedLines{to: output}
		exit, err := sb.Exec(ctx, client.Command{Args: []string{"sh", "-ec", script}, Dir: handoff.Dir, Env: map[string]string{"CI": "true"}, Stdout: lines, Stderr: lines, Lost: warnLost})
		if err = cmp.Or(err, lines.flush()); err != nil {
			return err
		} else if exit.Cause == client.PlatformFault || exit.Cause == client.NodeLost {
			return errors.New(exit.Detail)
		}
		if v.Steps = append(v.Steps, step{script, time.Since(began).Round(time.Millisecond).Seconds(), exit}); !exit.Success() {
			warn("that failed: %s", exit.Detail)
			warnRefusals(ctx, sb, time.Time{}, "--allow")
			return nil
		}
	}
	v.Passed = true
	return nil
}

// quotedLines marks each line of a check's as its own, so that none can pass for ours, act on a terminal, or be a command to a CI's runner.
type quotedLines struct {
	to   io.Writer
	line []byte
}

func (q *quotedLines) Write(p []byte) (n int, err error) {
	for _, b := range p {
		if b != '\n' && b != '\r' {
			q.line = append(q.line, b)
		}
		if (b == '\n' || b == '\r' || len(q.line) == 64<<10) && err == nil {
			err = q.flush()
		}
	}
	return len(p), err
}

func (q *quotedLines) flush() (err error) {
	if len(q.line) > 0 {
		_, err = fmt.Fprintln(q.to, inert("| "+plain.Colourless(strings.ReplaceAll(string(q.line), "\t", "    "))))
	}
	q.line = q.line[:0]
	return err
}
