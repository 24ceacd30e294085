package guest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/wire"
)

// A freezer holds all commands still, with the agent's own changes to files, and
// keeps a clock that stands still with them.
type freezer struct {
	cgroup  int // that has all commands
	machine *machine
	// mu is read-locked during each such change, and each fork: a child that froze before it executed would hang the agent.
	mu       sync.RWMutex
	frozenAt time.Time     // zero unless frozen
	lost     time.Duration // in all earlier freezes
	thawed   chan struct{}
	turn     int // counts the freezes and thaws
}

// lockThawed read-locks mu at a time when commands are not frozen.
func (f *freezer) lockThawed() {
	for f.mu.RLock(); !f.frozenAt.IsZero(); f.mu.RLock() {
		thawed := f.thawed
		f.mu.RUnlock()
		<-thawed
	}
}

func (f *freezer) frozen() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.frozenAt.IsZero()
}

// use reads or writes a file of the cgroup, wherever root has since mounted that.
func (f *freezer) use(name string, mode int, call func(int, []byte) (int, error), data []byte) error {
	fd, err := syscall.Openat(f.cgroup, name, mode|syscall.O_CLOEXEC, 0)
	if err == nil {
		_, err = call(fd, data)
		_ = syscall.Close(fd)
	}
	return err
}

func (f *freezer) set(value string) error {
	return f.use("cgroup.freeze", syscall.O_WRONLY, syscall.Write, []byte(value))
}

// A gate is a connection whose call, while it changes files, lets a freeze in only as it waits for the host's data.
// It lets none in as it replies: the host would take the connection for free, and might send the thaw on it.
type gate struct {
	wire.Stream
	freezer *freezer // set during such a call
}

func (g *gate) Read(p []byte) (int, error) {
	if f := g.freezer; f != nil {
		f.mu.RUnlock()
		defer f.lockThawed()
	}
	return g.Stream.Read(p)
}

// changing runs a call that changes files, so that nothing is changed or acknowledged that a checkpoint lacks.
func (g *gate) changing(f *freezer, call func() error) error {
	f.lockThawed()
	defer f.mu.RUnlock()
	g.freezer = f
	defer func() { g.freezer = nil }()
	return call()
}

// freeze returns once no command is in the middle of a system call, and the disk has all that they wrote.
func (f *freezer) freeze() error {
	turn, err := f.freezeCommands()
	f.mu.RLock() // against a thaw
	defer f.mu.RUnlock()
	if err != nil || f.machine == nil {
		return err
	} else if f.turn != turn {
		return errOvertaken
	}
	return f.machine.holdDisk()
}

var errOvertaken = fault.Conflict.Errorf("a later call has overtaken the freeze")

// freezeCommands returns its turn.
//
// gVisor never counts two kinds of thread as frozen. One waits in vfork for a frozen child, so all run again for a moment.
// The other waits for its tracer, and then it is enough that none runs or sleeps. That cannot tell a frozen thread
// from one in a write to the host's disk, for which a checkpoint of memory still waits.
func (f *freezer) freezeCommands() (int, error) {
	f.mu.Lock()
	f.turn++
	turn, err := f.turn, f.set("1")
	if err == nil && f.frozenAt.IsZero() {
		f.frozenAt, f.thawed = time.Now(), make(chan struct{})
	}
	f.mu.Unlock()
	began := time.Now()
	for looked := began; err == nil; time.Sleep(200 * time.Microsecond) {
		events := make([]byte, 256)
		switch err = f.use("cgroup.events", syscall.O_RDONLY, syscall.Read, events); {
		case bytes.Contains(events, []byte("frozen 1")):
			return turn, nil
		case time.Since(began) > 20*time.Second:
			return turn, fault.Conflict.Errorf("a process would not hold still; try again")
		case err == nil && time.Since(looked) > 20*time.Millisecond+time.Since(began)/8:
			states := threadStates()
			if still := !strings.ContainsAny(states, "RS"); still && strings.Contains(states, "t") {
				return turn, nil
			} else if still {
				err = f.ease(turn)
			}
			looked = time.Now()
		}
	}
	return turn, err
}

// threadStates has the letter of each thread that is not the agent's.
func threadStates() string {
	var states []byte
	names, _ := filepath.Glob("/proc/[1-9]*/task/*/stat")
	for _, name := range names {
		stat, _ := os.ReadFile(name)
		if p, ok := parseProcess(0, string(stat)); ok && !strings.HasPrefix(name, "/proc/1/") {
			states = append(states, p.state)
		}
	}
	return string(states)
}

// ease lets frozen commands run for a moment, whose length varies so that it fits no loop of theirs.
func (f *freezer) ease(turn int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.turn != turn {
		return errOvertaken
	}
	err := f.set("0")
	time.Sleep(rand.N(10 * time.Millisecond))
	return errors.Join(err, f.set("1"))
}

func (f *freezer) thaw() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.frozenAt.IsZero() {
		return nil
	}
	f.machine.releaseDisk()
	f.turn++
	f.lost += time.Since(f.frozenAt)
	f.frozenAt = time.Time{}
	close(f.thawed)
	return f.set("0")
}

// now is the time, less all that commands have spent frozen. It waits for a thaw.
func (f *freezer) now() time.Time {
	f.lockThawed()
	defer f.mu.RUnlock()
	return time.Now().Add(-f.lost)
}

// after is time.After by that clock. With zero, the channel is never closed.
func (f *freezer) after(d time.Duration) (_ <-chan struct{}, stop func()) {
	if d <= 0 {
		return nil, func() {}
	}
	passed, end := make(chan struct{}), f.now().Add(d)
	timer := time.AfterFunc(d, func() {
		for left := end.Sub(f.now()); left > 0; left = end.Sub(f.now()) {
			time.Sleep(left)
		}
		close(passed)
	})
	return passed, func() { timer.Stop() }
}
