package guest

import (
	"cmp"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	pb "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

// How many ended commands are remembered, and the most of their output.
const (
	keepEnded       = 256
	keepEndedOutput = 16 << 20
)

// commands is the table of commands, and the reaper of every process that
// ends up as the agent's child.
type commands struct {
	cgroup     int
	freezer    freezer
	spare      allowance
	keepOutput int // of ended commands

	// mu is held from a fork until its command is in running, so that the
	// reaper never meets a PID that is about to be known.
	mu      sync.Mutex
	lastID  uint64
	byID    map[uint64]*command
	running map[int]*command
	ended   []*command // oldest first
}

func newCommands(groups cgroups, m *machine) *commands {
	t := &commands{cgroup: groups.start, byID: map[uint64]*command{}, running: map[int]*command{}}
	t.freezer.cgroup, t.freezer.machine = groups.all, m
	t.spare.free, t.keepOutput = memoryShare(2*keepRead), memoryShare(keepEndedOutput)
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	go func() {
		for range children {
			for t.reapOne() {
			}
		}
	}()
	return t
}

func (t *commands) reapOne() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	var status syscall.WaitStatus
	pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
	if cmd := t.running[pid]; cmd != nil {
		delete(t.running, pid)
		// A machine's kernel does not say whom it has killed. A shell passes such an end on as 137.
		if status.Signal() == syscall.SIGKILL && !closed(cmd.killed) || status.ExitStatus() == 128+int(syscall.SIGKILL) {
			if kills := t.freezer.machine.oomKills(); kills > cmd.oomKills {
				cmd.reclaimed.Store(true)
			}
		}
		cmd.reaped <- status
	}
	return pid > 0 || err == syscall.EINTR
}

func (t *commands) spawn(cmd *command, program string, args []string, attr *syscall.ProcAttr) (err error) {
	attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, t.cgroup
	t.mu.Lock()
	defer t.mu.Unlock()
	defer guardFork()()
	if cmd.pid, err = syscall.ForkExec(program, args, attr); err != nil {
		return err
	}
	t.lastID++
	cmd.oomKills = t.freezer.machine.oomKills()
	cmd.id = t.lastID
	t.byID[cmd.id], t.running[cmd.pid] = cmd, cmd
	return nil
}

// guardFork keeps a fork from hanging the agent. A child belongs to its user
// just before it executes, and the agent waits for it until then; if that user
// stops it there, it is killed.
func guardFork() (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(time.Second, func() {
		for {
			self, _ := readProcess(1)
			for p := range processes() {
				if p.parent == 1 && p.state == 'T' && p.name == self.name {
					_ = syscall.Kill(p.pid, syscall.SIGKILL)
				}
			}
			select {
			case <-done:
				return
			case <-time.After(time.Second):
			}
		}
	})
	return func() {
		timer.Stop()
		close(done)
	}
}

// supervise sees a command to its end, and then forgets the oldest ones.
func (t *commands) supervise(cmd *command, timeout time.Duration) *pb.Exit {
	expired, stop := t.freezer.after(timeout)
	exit := cmd.run(expired)
	stop()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = append(t.ended, cmd)
	if i := slices.IndexFunc(t.ended, func(c *command) bool { return !c.pinned.Load() }); len(t.ended) > keepEnded && i >= 0 {
		delete(t.byID, t.ended[i].id)
		t.ended = slices.Delete(t.ended, i, i+1)
	}
	held := 0
	for _, c := range slices.Backward(t.ended) {
		if held += c.output.held(); held > t.keepOutput && c != cmd {
			c.output.forget()
		}
	}
	return exit
}

func (t *commands) with(id uint64, f func(*command) error) error {
	t.mu.Lock()
	cmd, last := t.byID[id], t.lastID
	t.mu.Unlock()
	switch {
	case cmd != nil:
		return f(cmd)
	case id > 0 && id <= last:
		return fault.NotFound.Errorf("command %d ended too long ago: only the latest are remembered", id)
	}
	return fault.NotFound.Errorf("the sandbox has no command %d; `forkpen ps` gives the number for a PID", id)
}

func (t *commands) list(c call) error {
	t.mu.Lock()
	byID := maps.Clone(t.byID)
	t.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		info := byID[id].describe()
		info.Note = *byID[id].note.Load()
		if err := c.Queue(info); err != nil {
			return err
		}
	}
	return c.End()
}

func (t *commands) find(c call, req *pb.Find) error {
	t.mu.Lock()
	var matches []*command
	for _, cmd := range t.byID {
		if req.Pid != 0 && cmd.pid == int(req.Pid) || req.Pid == 0 && req.Tag != "" && cmd.tag == req.Tag {
			matches = append(matches, cmd)
		}
	}
	t.mu.Unlock()
	slices.SortFunc(matches, func(a, b *command) int { return cmp.Compare(b.id, a.id) })
	for _, within := range []time.Duration{0, time.Duration(req.OverForMs) * time.Millisecond} {
		for _, cmd := range matches {
			if !closed(cmd.over) || time.Since(cmd.overAt) < within {
				return c.Send(cmd.describe())
			}
		}
	}
	if req.Pid == 0 {
		return fault.NotFound.Errorf("process with tag %.256q not found", req.Tag)
	}
	return fault.NotFound.Errorf("process with pid %d not found", req.Pid)
}
