package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/headtail"
)

const exitHelp = `Standard streams, signals and the exit status are the command's, and on a
terminal it gets one too. The status is 124 after a timeout, 137 when it was
killed (for memory, or with its sandbox), 126 or 127 if it could not start, and
125 when forkpen itself failed. On a terminal, Enter ~ . hangs up.`

const userHelp = "run as this `user`: a name, a UID, or either with :GROUP"

// Linux's numbers, whatever the client runs on.
const (
	sigHup  = 1
	sigKill = 9
	sigPipe = 13
)

var errHungUp error = Status(128 + sigHup)

// commandFlags are the flags that say how a command runs.
type commandFlags struct {
	user, dir  string
	timeout    contract.Duration
	tty, noTTY bool
	out        *Output
	// attach, if set, is the number of a command that is running already.
	attach uint64
	// temporary says that the sandbox ends with the command.
	temporary bool
	// receipt is the file that its receipt then goes to.
	receipt string
	// lasting says that the command goes on if we hang up. follow, if set, runs beside it.
	lasting bool
	follow  func(context.Context, client.CommandInfo)
	noInput bool
}

func newCommandFlags(cmd *cobra.Command) *commandFlags {
	c := &commandFlags{}
	f := cmd.Flags()
	f.StringVarP(&c.user, "user", "u", "", userHelp)
	f.StringVarP(&c.dir, "workdir", "w", "", "run in this `directory` of the sandbox")
	f.Var(durationFlag(&c.timeout), "timeout", "kill the command and its session after this `duration`")
	f.BoolVarP(&c.tty, "tty", "t", false, "give the command a terminal, even if you have none")
	f.BoolVarP(&c.noTTY, "no-tty", "T", false, "give it none, even if you have one")
	c.out = NewOutput(cmd)
	f.Lookup("json").Usage = "print the exit and up to 1 MiB of each stream as JSON"
	cmd.MarkFlagsMutuallyExclusive("tty", "no-tty")
	return c
}

func (c *commandFlags) timeLimit() time.Duration { return time.Duration(c.timeout) }

// result is what --json prints.
type result struct {
	Sandbox string `json:"sandbox"`
	client.Exit
	Stdout        string `json:"stdout"`
	Stderr        string `json:"stderr"`
	StdoutDropped int64  `json:"stdout_dropped,omitempty"`
	StderrDropped int64  `json:"stderr_dropped,omitempty"`
}

// command runs c on our own standard streams.
func (a *app) command(ctx context.Context, sb *client.Sandbox, how *commandFlags, c client.Command) (r result, err error) {
	c.Dir, c.Timeout, c.Stdout, c.Stderr, c.Lost = how.dir, how.timeLimit(), os.Stdout, os.Stderr, warnLost
	if !isNull(os.Stdin) && !how.noInput {
		c.Stdin = os.Stdin
	}
	stdout, stderr := headtail.Writer{Limit: 1 << 20}, headtail.Writer{Limit: 1 << 20}
	if how.out.JSON {
		c.Stdout, c.Stderr = &stdout, &stderr
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	restore := func() {}
	if how.tty || !how.noTTY && !how.out.JSON && isTerminal(os.Stdin) && isTerminal(os.Stdout) && isTerminal(os.Stderr) {
		if restore, err = useTerminal(&c, func() { cancel(errHungUp) }); err != nil {
			return r, err
		}
		defer restore()
	}

	var p *client.Process
	if how.attach == 0 {
		p, err = sb.As(how.user).Start(ctx, c)
	} else if p, err = sb.Attach(ctx, how.attach, client.AttachOptions{Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, Lost: func(int64) {}}); err == nil && c.Terminal != nil {
		_ = sb.Resize(ctx, p.ID, *c.Terminal)
	}
	if client.HasReason(err, client.SandboxEnded) && how.temporary { // its budget may be spent before the command starts
		if now, getErr := a.opened.Get(ctx, sb.ID); getErr == nil && now.Cause != "" {
			r.Sandbox, r.Exit, err = sb.ID, client.Exit{Code: -1, Cause: now.Cause, Detail: err.Error()}, nil
		}
		return r, err
	} else if err != nil {
		return r, err
	}
	if c.Terminal != nil {
		go followResizes(ctx, func() { _ = sb.Resize(ctx, p.ID, *terminalSize()) })
	}
	if how.follow != nil {
		go how.follow(ctx, p.CommandInfo)
	}
	forward := forwarder(ctx, cancel, sb, p.ID)
	defer a.interrupts.divert(func(s syscall.Signal) {
		if how.lasting && (s == syscall.SIGHUP || c.Terminal != nil) {
			cancel(errHungUp)
		} else {
			forward(s)
		}
	})()

	if r.Exit, err = p.Wait(); errors.Is(err, syscall.EPIPE) {
		_ = sb.Signal(ctx, p.ID, sigPipe)
	} else if errors.Is(err, errHungUp) && !how.lasting {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		_ = sb.Signal(ctx, p.ID, sigHup)
	} else if client.HasReason(err, client.Unavailable) || client.HasReason(err, client.Asleep) {
		err = fmt.Errorf("%w; if the command still runs, `forkpen attach %s %d` goes back to it", err, sb.ID, p.ID)
	}
	if err != nil && c.Terminal != nil && isTerminal(os.Stdout) {
		fmt.Print(resetModes)
	}
	if r.Sandbox = sb.ID; err == nil && !r.Success() && !how.out.JSON && how.follow == nil {
		restore()
		if how.temporary {
			warnRefusals(ctx, sb, time.Time{}, "--allow")
		} else {
			warnRefusals(ctx, sb, p.StartedAt, "forkpen net allow "+or(sb.Name, sb.ID))
		}
	}
	r.Stdout, r.StdoutDropped = collected(&stdout)
	r.Stderr, r.StderrDropped = collected(&stderr)
	return r, err
}

func collected(w *headtail.Writer) (string, int64) {
	text := w.Text()
	return client.Output(text).String(), text.Dropped
}

func warnLost(bytes int64) { warn("%d bytes of output were dropped while nobody read them", bytes) }

func isNull(f *os.File) bool {
	info, err := f.Stat()
	null, nullErr := os.Stat(os.DevNull)
	return err != nil || nullErr == nil && os.SameFile(info, null)
}

// forwarder passes our signals on to a command. Code that nobody reviewed may
// ignore them, so the third kills it. If they cannot be passed on, or even that
// does not end it, we give up.
func forwarder(ctx context.Context, giveUp context.CancelCauseFunc, sb *client.Sandbox, command uint64) func(syscall.Signal) {
	count := 0
	return func(s syscall.Signal) {
		number := int(s)
		if count++; count == 2 {
			warn("one more signal kills the command")
		} else if count == 3 {
			number = sigKill
		} else if count > 3 {
			giveUp(Status(128 + s))
		}
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		if err := sb.Signal(ctx, command, number); err != nil && !client.HasReason(err, client.Conflict) && !client.HasReason(err, client.SandboxEnded) {
			giveUp(Status(128 + s))
		}
	}
}

// report prints how a command ended, where its status does not say, and
// returns that status.
func (c *commandFlags) report(r result) error {
	if err := c.out.Print(r, ""); err != nil {
		return err
	}
	if r.Cause != client.Exited && r.Cause != client.Signalled && !c.out.JSON {
		warn("%s", strings.Replace(r.Detail, "raise resources.memory", "raise --memory, or the contract's resources.memory", 1))
	}
	switch {
	case r.Cause == client.TimedOut:
		return Status(statusTimedOut)
	case r.Cause == client.PlatformFault || r.Cause == client.NodeLost:
		return Status(statusFailed)
	case r.Code < 0:
		return Status(128 + sigKill)
	}
	return Status(r.Code)
}
