package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/redact"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/wire"
	guestv1 "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

// Linger is how long a command waits for a reader whose connection was cut,
// rather than drop output.
const Linger = 10 * time.Second

// timeoutGrace is how long past a command's timeout we wait for the agent to
// say so. Root in the guest can keep it from that.
const timeoutGrace = 10 * time.Second

var errOverdue = errors.New("the command is overdue")

// A Command is what to run.
type Command struct {
	Args      []string
	Env       map[string]string
	Dir, User string
	Timeout   time.Duration
	Stdin     bool
	Terminal  *guestv1.Size
	// Purpose says in the evidence what a command of the server's own making is for.
	Purpose string

	// These are as in the agent's Start.
	BaseEnv                 map[string]string
	FromHome, WaitForOutput bool
	Tag                     string
	Note                    []byte
	joined                  bool
}

// Exit is how a command ended.
type Exit struct {
	Cause contract.Cause
	// Code is what a shell would show, or -1 if the sandbox ended first.
	Code   int
	Signal int
	Detail string
}

// A Chunk is a piece of a command's output or, last, its exit.
type Chunk struct {
	Stream guestv1.Stream
	Data   []byte
	Offset int64
	// Lost is how many bytes before Offset were dropped while nobody read them.
	Lost int64
	Exit *Exit
}

// A Process is a command, being followed.
type Process struct {
	Info *guestv1.Command

	session *Session
	ctx     context.Context
	stream  *guestclient.Stream
	// unrecorded says that this Process started the command, and owes an event for its end.
	unrecorded bool
	output     *outputSum

	// If deadline is set, cut is called once Next has waited for grace after it.
	deadline time.Time
	grace    time.Duration
	cut      context.CancelCauseFunc
}

func checkSize(size *guestv1.Size) error {
	if size.GetCols() < 1 || size.GetRows() < 1 || size.Cols > maxTerminalSide || size.Rows > maxTerminalSide {
		return fault.Invalid.Errorf("a terminal has from 1 to %d columns and rows", maxTerminalSide)
	}
	return nil
}

func checkTag(tag string) error {
	if len(tag) > maxTag {
		return fault.TooLarge.Errorf("a command's tag may have %d bytes", maxTag)
	}
	return nil
}

func checkReader(follow *guestv1.Follow) error {
	if len(follow.GetName()) > maxReader {
		return fault.TooLarge.Errorf("a reader's name may have %d bytes", maxReader)
	}
	return nil
}

// Start starts a command. ctx bounds the following of it, not the command.
// The caller must Close the Process.
func (s *Session) Start(ctx context.Context, c Command, follow *guestv1.Follow) (_ *Process, err error) {
	ctx, done := telemetry.Begin(ctx, "command_start")
	defer done(&err)
	telemetry.About(ctx, s.Sandbox.ID)
	err = first(checkArgs(c.Args), checkEnv(c.Env), checkTimeout(c.Timeout), checkReader(follow), checkTag(c.Tag))
	if err == nil && c.Terminal != nil {
		err = checkSize(c.Terminal)
	}
	if err != nil {
		return nil, err
	}
	req := &guestv1.Start{
		Env: c.Env, Dir: c.Dir, User: c.User, Stdin: c.Stdin, Terminal: c.Terminal, Follow: follow,
		BaseEnv: c.BaseEnv, FromHome: c.FromHome, WaitForOutput: c.WaitForOutput, Tag: c.Tag, Note: c.Note, Joined: c.joined,
		TimeoutMs: (c.Timeout + time.Millisecond - 1).Milliseconds(),
	}
	for _, arg := range c.Args {
		req.Args = append(req.Args, []byte(arg))
	}
	setup, _ := s.service.store.Setup(ctx, s.Sandbox.ID) // it is missing only if the sandbox has ended
	asked := map[string]string{"args": redact.Words(c.Args, setup.Env, c.Env)}
	if c.Dir != "" {
		asked["dir"] = redact.Text(c.Dir)
	}
	if c.Purpose != "" {
		asked["purpose"] = c.Purpose
	}
	if len(c.Env) > 0 {
		asked["env"] = redact.Words(slices.Sorted(maps.Keys(c.Env)))
	}
	request, err := s.Announce(ctx, "command.requested", asked)
	if err != nil {
		return nil, err
	}
	ctx, cut := context.WithCancelCause(ctx)
	stream, err := s.Guest.Start(ctx, req)
	if err != nil {
		cut(nil)
		s.record("command.failed", s.actor, map[string]string{"request": request, "reason": telemetry.Result(err)})
		return nil, err
	}
	s.record("command.started", s.actor, map[string]string{
		"command": strconv.FormatUint(stream.Command.Id, 10),
		"request": request,
		"user":    plain.Short(stream.Command.User, 64),
	})
	p := &Process{Info: stream.Command, session: s, ctx: ctx, stream: stream, grace: timeoutGrace, cut: cut}
	p.owe(newOutputSum())
	if c.Timeout > 0 {
		p.deadline = time.Now().Add(c.Timeout)
	}
	return p, nil
}

// Join is Start for a command whose descriptor wire.JoinedFile is the other end of the stream, with no agent
// between. That must say nothing until it is spoken to. ctx bounds the stream too, and the caller must Close both.
func (s *Session) Join(ctx context.Context, c Command) (wire.Stream, *Process, error) {
	c.joined = true
	p, err := s.Start(ctx, c, nil)
	if err != nil {
		return nil, nil, err
	}
	output, err := s.Guest.Attach(p.ctx, p.Info.Id, &guestv1.Follow{})
	if err != nil {
		p.Close()
		return nil, nil, err
	}
	joined := p.stream.Joined()
	p.stream = output
	return joined, p, nil
}

// Attach follows a command that was started earlier. The caller must Close the Process.
func (s *Session) Attach(ctx context.Context, command uint64, follow *guestv1.Follow) (*Process, error) {
	if err := checkReader(follow); err != nil {
		return nil, err
	}
	stream, err := s.Guest.Attach(ctx, command, follow)
	if err != nil {
		return nil, err
	}
	return &Process{Info: stream.Command, session: s, ctx: ctx, stream: stream, cut: func(error) {}}, nil
}

// Next waits for the next chunk. The sandbox's end is an exit too, with its
// cause. An error says nothing of the command, which may well be running.
func (p *Process) Next() (Chunk, error) {
	out, lost, err := p.receive()
	var exit Exit
	if ended, ok := errors.AsType[*EndedError](err); ok {
		exit = sandboxExit(ended)
	} else if err != nil && errors.Is(context.Cause(p.ctx), errOverdue) {
		exit = Exit{Cause: contract.TimedOut, Code: 128 + int(syscall.SIGKILL), Detail: "the command's timeout passed, and the sandbox did not stop it; delete the sandbox"}
	} else if err != nil {
		return Chunk{}, err
	} else if out.Exit == nil {
		p.output.add(out)
		return Chunk{Stream: out.Stream, Data: out.Data, Offset: out.Offset, Lost: lost}, nil
	} else {
		exit = p.session.Exit(p.ctx, p.Info, out.Exit)
	}
	p.recordEnd(exit, out)
	return Chunk{Offset: out.GetOffset(), Lost: lost, Exit: &exit}, nil
}

// receive charges to the grace only the time spent waiting for the guest,
// not that which a slow client takes.
func (p *Process) receive() (*guestv1.Output, int64, error) {
	if p.deadline.IsZero() {
		return p.stream.Next()
	}
	from := time.Now()
	if from.Before(p.deadline) {
		from = p.deadline
	}
	timer := time.AfterFunc(time.Until(from)+p.grace, func() { p.cut(errOverdue) })
	defer func() {
		timer.Stop()
		p.grace -= max(time.Since(from), 0)
	}()
	return p.stream.Next()
}

func sandboxExit(e *EndedError) Exit {
	return Exit{Cause: e.Sandbox.Cause, Code: -1, Detail: "the sandbox ended: " + e.Sandbox.Detail}
}

// Close stops following. The command goes on, and its end is still recorded.
func (p *Process) Close() {
	p.stream.Close()
	if p.cut(nil); p.unrecorded {
		p.unrecorded = false
		p.session.service.wg.Go(func() {
			defer p.session.service.following.add(p.session.Sandbox.ID, -1)
			p.session.recordEndOf(p.Info, p.output)
		})
	}
}

// followEarlier records the ends of the commands that an earlier server or an
// earlier guest started before a time, and that still run.
func (s *Session) followEarlier(ctx context.Context, before time.Time) {
	commands, _ := s.background().Guest.Commands(ctx)
	followed := 0
	for _, cmd := range commands {
		if !cmd.Over && cmd.StartedUnixNano < before.UnixNano() && !strings.HasPrefix(cmd.Tag, "service ") && followed < maxFollowed {
			followed++
			s.service.wg.Go(func() { s.recordEndOf(cmd, newOutputSum()) })
		}
	}
}

// maxFollowed bounds what a guest's list of commands can make us hold.
const maxFollowed = 256

// Exit gives the cause of what the agent reports of a command's end.
func (s *Session) Exit(ctx context.Context, cmd *guestv1.Command, e *guestv1.Exit) Exit {
	exit := Exit{Cause: contract.Exited, Code: int(e.Code & 0xff), Signal: int(e.Signal & 0x7f)}
	switch {
	case e.TimedOut:
		exit.Cause, exit.Detail = contract.TimedOut, "the command's timeout passed, and it was killed"
	case e.OutOfMemory || exit.Code == 128+int(syscall.SIGKILL) && s.killedByHost(ctx, cmd):
		exit.Cause = contract.OutOfMemory
		exit.Detail = fmt.Sprintf("out of memory: a process was killed at the sandbox's limit of %s; raise resources.memory", s.Sandbox.Contract.Resources.Memory)
	case exit.Signal != 0:
		exit.Cause, exit.Detail = contract.Signalled, strings.TrimSpace(fmt.Sprint("killed by signal ", exit.Signal, " ", unix.SignalName(syscall.Signal(exit.Signal))))
	default:
		exit.Detail = fmt.Sprint("exit status ", exit.Code)
	}
	return exit
}

// killedByHost reports whether the host's kernel killed for memory while a command ran.
func (s *Session) killedByHost(ctx context.Context, cmd *guestv1.Command) bool {
	usage, err := s.on().Usage(ctx, s.current())
	return err == nil && usage.OomKillUnixNano != 0 && usage.OomKillUnixNano >= cmd.StartedUnixNano
}

// Signal signals a command's process group.
func (s *Session) Signal(ctx context.Context, req *guestv1.Signal) error {
	if req.Signal < 1 || req.Signal > 64 {
		return fault.Invalid.Errorf("%d is not a signal; use 1 to 64", req.Signal)
	}
	if _, err := s.Announce(ctx, "command.signalled", map[string]string{"command": fmt.Sprint(req.Command), "signal": fmt.Sprint(req.Signal)}); err != nil {
		return err
	}
	return s.Guest.Signal(ctx, req)
}

// Resize sets the size of a command's terminal.
func (s *Session) Resize(ctx context.Context, command uint64, size *guestv1.Size) error {
	if err := checkSize(size); err != nil {
		return err
	}
	return s.Guest.Resize(ctx, &guestv1.Resize{Command: command, Size: size})
}
