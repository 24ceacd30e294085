package guest

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	pb "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

// A command is a process that the host started, with its session.
type command struct {
	id      uint64
	pid     int
	args    []string // shortened, for listing
	dir     string
	user    string
	tag     string
	note    atomic.Pointer[[]byte] // until it is over
	started time.Time
	// waitForOutput makes the command last until its pipes are closed.
	waitForOutput bool
	// sweep ends what is left of its session when it ends, and pinned keeps it from being forgotten.
	sweep  bool
	pinned atomic.Bool

	streams *streams
	input   *input
	output  *output

	reaped    chan syscall.WaitStatus
	killed    chan struct{} // closed when the whole session was told to go
	killOnce  sync.Once
	over      chan struct{} // closed when its processes are gone, after overAt is set
	overAt    time.Time
	reclaimed atomic.Bool // one of its processes was killed for memory
	oomKills  int64       // the machine's count when it started
}

func newCommand(req *pb.Start, args []string, dir string, u user, s *streams, spare *allowance) *command {
	cmd := &command{
		args: shorten(args), dir: text(dir), user: text(u.name), tag: req.Tag, started: time.Now(),
		waitForOutput: req.WaitForOutput && req.Terminal == nil,
		streams:       s, input: newInput(s.in, req.Terminal != nil), output: newOutput(spare),
		reaped: make(chan syscall.WaitStatus, 1), killed: make(chan struct{}), over: make(chan struct{}),
	}
	cmd.note.Store(new(req.Note))
	return cmd
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// shorten cuts arguments to what fits in a reply.
func shorten(args []string) []string {
	room := 32 << 10
	var short []string
	for _, arg := range args {
		if len(arg) > room {
			return append(short, text(arg[:max(room, 0)])+"…")
		}
		short = append(short, text(arg))
		room -= len(arg) + 8
	}
	return short
}

func (cmd *command) describe() *pb.Command {
	return &pb.Command{
		Id: cmd.id, Pid: int32(cmd.pid), Args: cmd.args, Dir: cmd.dir, User: cmd.user,
		Terminal: cmd.streams.terminal != nil, StartedUnixNano: cmd.started.UnixNano(), Exit: cmd.output.exited(),
		Tag: cmd.tag, Over: closed(cmd.over),
	}
}

// run returns once the process has ended and all that it wrote is in its
// output. Children that it left keep running, and keep their pipes.
func (cmd *command) run(expired <-chan struct{}) *pb.Exit {
	var drained sync.WaitGroup
	pumped := make(chan struct{}, len(cmd.streams.out))
	for stream, f := range cmd.streams.out {
		drained.Add(1)
		go func() {
			cmd.pump(stream, f, sync.OnceFunc(drained.Done))
			pumped <- struct{}{}
		}()
	}
	exit := &pb.Exit{}
	var status syscall.WaitStatus
	select {
	case status = <-cmd.reaped:
	case <-expired:
		cmd.kill()
		status = <-cmd.reaped
		exit.TimedOut = status.Signal() == syscall.SIGKILL || cmd.waitForOutput // or else it had ended, and was not reaped yet
	}
	for open := cap(pumped); cmd.waitForOutput && open > 0 && !closed(cmd.killed); open-- {
		select {
		case <-pumped:
		case <-cmd.killed:
		case <-expired:
			exit.TimedOut = true
			cmd.kill()
		}
	}
	if closed(cmd.killed) || cmd.sweep {
		endSession(cmd.pid)
	}
	cmd.note.Store(new([]byte))
	cmd.overAt = time.Now()
	close(cmd.over)

	exit.Code = int32(status.ExitStatus())
	if status.Signaled() {
		exit.Signal = int32(status.Signal())
		exit.Code = 128 + exit.Signal
	}
	exit.OutOfMemory = cmd.reclaimed.Load() && exit.Code != 0

	for _, f := range cmd.streams.out {
		_ = f.SetReadDeadline(time.Unix(1, 0)) // tells pump to drain
	}
	drained.Wait()
	_ = cmd.streams.in.Close() // for a terminal, this is the hang-up
	cmd.output.finish(exit)
	return exit
}

var buffers = sync.Pool{New: func() any { return new([blockSize]byte) }}

// pump copies f to the output until every writer has closed it. It calls
// drained once it has all that was written before the process ended.
func (cmd *command) pump(stream pb.Stream, f *os.File, drained func()) {
	defer drained()
	if f != cmd.streams.terminal { // closing that would hang up on a program that has only redirected its streams
		defer f.Close()
	}
	buf := buffers.Get().(*[blockSize]byte)
	defer buffers.Put(buf)
	for {
		n, err := f.Read(buf[:])
		cmd.output.write(stream, buf[:n])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			// A pipe holds 1 MiB at most. More than that comes from a child.
			for left := 1 << 20; left > 0; left -= n {
				if control(f, func(fd int) (err error) { n, err = syscall.Read(fd, buf[:]); return err }) != nil || n == 0 {
					break
				}
				cmd.output.write(stream, buf[:n])
			}
			drained()
			err = f.SetReadDeadline(time.Time{})
		}
		if err != nil {
			return
		}
	}
}

func (cmd *command) kill() {
	cmd.killOnce.Do(func() { close(cmd.killed) })
	_ = syscall.Kill(-cmd.pid, syscall.SIGKILL)
}

func (cmd *command) signal(req *pb.Signal) error {
	if closed(cmd.over) {
		return fault.Conflict.Errorf("command %d has ended", cmd.id)
	}
	target, sig := -cmd.pid, syscall.Signal(req.Signal)
	if req.LeaderOnly {
		target = cmd.pid
	}
	if sig == syscall.SIGKILL {
		cmd.kill()
		select {
		case <-cmd.over:
		case <-time.After(3 * time.Second):
		}
	} else if err := syscall.Kill(target, sig); err != nil && err != syscall.ESRCH {
		return err
	}
	return nil
}

func (cmd *command) resize(size *pb.Size) error {
	switch {
	case cmd.streams.terminal == nil:
		return fault.Conflict.Errorf("command %d has no terminal", cmd.id)
	case cmd.output.exited() != nil:
		return fault.Conflict.Errorf("command %d has ended", cmd.id)
	}
	return cmd.streams.setSize(size)
}

func (cmd *command) attach(c call, f *pb.Follow) error {
	r, err := cmd.output.follow(f)
	if err != nil {
		return err
	}
	return cmd.stream(c, r)
}

func (cmd *command) stream(c call, r *reader) error {
	defer r.leave()
	if err := c.Send(cmd.describe()); err != nil {
		return err
	}
	gone := c.gone()
	for {
		out, err := r.next(gone)
		if err != nil {
			return err
		}
		if out == nil {
			return c.End()
		}
		if err := c.Send(out); err != nil || out.Exit != nil {
			return err
		}
	}
}
