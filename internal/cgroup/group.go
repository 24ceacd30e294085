// Package cgroup limits and counts the CPU, memory and threads of sandboxes,
// on cgroup v1 and v2 alike. It only ever makes children of the caller's own
// cgroup.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

// A Group is one cgroup: a directory for each controller. On v2 they are all
// the same one. Its JSON form is part of the keeper's protocol.
type Group struct {
	V2   bool              `json:"v2"`
	Dirs map[string]string `json:"dirs"`
}

var controllers = []string{"cpu", "cpuacct", "memory", "pids"}

func unified(dir string) *Group {
	g := &Group{V2: true, Dirs: map[string]string{}}
	for _, c := range controllers {
		g.Dirs[c] = dir
	}
	return g
}

// Paths returns the group's directories, each once.
func (g *Group) Paths() []string { return slices.Compact(slices.Sorted(maps.Values(g.Dirs))) }

// Child names a group below g. It need not exist.
func (g *Group) Child(name string) *Group {
	child := &Group{V2: g.V2, Dirs: map[string]string{}}
	for c, dir := range g.Dirs {
		child.Dirs[c] = filepath.Join(dir, name)
	}
	return child
}

// Children returns the names of the groups below g.
func (g *Group) Children() []string {
	var names []string
	for _, dir := range g.Paths() {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.IsDir() {
				names = append(names, entry.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Make creates the group, if it is not there.
func (g *Group) Make() error {
	for _, dir := range g.Paths() {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// Remove deletes the group and those below it. Processes that do not leave by
// themselves are killed. A group that is not there is no error.
func (g *Group) Remove(ctx context.Context) error {
	for _, name := range g.Children() {
		if err := g.Child(name).Remove(ctx); err != nil {
			return err
		}
	}
	for _, dir := range g.Paths() {
		for wait := 250 * time.Microsecond; ; wait = min(2*wait, 50*time.Millisecond) {
			err := unix.Rmdir(dir)
			// A new container has the path of the last one's cgroup on a read-only mount.
			if err == nil || err == unix.ENOENT || err == unix.EROFS && unix.Access(dir, unix.F_OK) == unix.ENOENT {
				break
			}
			if err != unix.EBUSY || ctx.Err() != nil {
				return fmt.Errorf("remove cgroup %s: %w", dir, err)
			}
			kill(dir)
			time.Sleep(wait)
		}
	}
	return nil
}

func kill(dir string) {
	if cgroups.WriteFile(dir, "cgroup.kill", "1") == nil {
		return
	}
	// A PID may be reused at any time. A pidfd of one that is still listed
	// after it was opened is the right process, or a dead one.
	before, _ := cgroups.GetPids(dir)
	handles := map[int]int{}
	for _, pid := range before {
		if fd, err := unix.PidfdOpen(pid, 0); err == nil {
			handles[pid] = fd
		}
	}
	after, _ := cgroups.GetPids(dir)
	for pid, fd := range handles {
		if slices.Contains(after, pid) {
			_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)
		}
		_ = unix.Close(fd)
	}
}

func (g *Group) write(controller, file string, value any) error {
	return cgroups.WriteFile(g.Dirs[controller], file, fmt.Sprint(value))
}

// SetMemory limits memory, with no swap on top.
func (g *Group) SetMemory(bytes int64) error {
	limit, swapLimit, swap := "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes
	if g.V2 {
		limit, swapLimit, swap = "memory.max", "memory.swap.max", 0
	}
	err := g.write("memory", limit, bytes)
	if errors.Is(err, unix.EINVAL) && g.write("memory", swapLimit, swap) == nil {
		err = g.write("memory", limit, bytes) // v1 never lets it be above the other
	}
	if err != nil {
		return err
	}
	err = g.write("memory", swapLimit, swap)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case g.V2: // the kernel has no swap
		return nil
	}
	return g.write("memory", "memory.swappiness", 0) // swap is not counted: keep out of it
}

// SetThreads limits the number of threads.
func (g *Group) SetThreads(n int64) error { return g.write("pids", "pids.max", n) }

// CPUPeriod is the time over which a CPU limit is measured, in microseconds.
// It is the kernel's default.
const CPUPeriod = 100_000

// Unlimited lifts a limit on CPU.
const Unlimited = -1

// SetCPU limits CPU time to this many thousandths of a CPU.
func (g *Group) SetCPU(millis int64) error {
	quota := millis * CPUPeriod / 1000 // on v1, any negative one is no limit
	if g.V2 && millis == Unlimited {
		return g.write("cpu", "cpu.max", "max")
	}
	if g.V2 {
		return g.write("cpu", "cpu.max", fmt.Sprint(quota, " ", CPUPeriod))
	}
	err := g.write("cpu", "cpu.cfs_quota_us", quota)
	if errors.Is(err, unix.EINVAL) && g.ancestorQuotaBelow(quota) {
		return nil // v1 refuses a quota above an ancestor's, which then is the limit
	}
	return err
}

func (g *Group) ancestorQuotaBelow(quota int64) bool {
	for dir := filepath.Dir(g.Dirs["cpu"]); ; dir = filepath.Dir(dir) {
		q, err := readInt(dir, "cpu.cfs_quota_us")
		period, _ := readInt(dir, "cpu.cfs_period_us")
		if err != nil || period == 0 {
			return false
		}
		if q > 0 && q*CPUPeriod/period < quota {
			return true
		}
	}
}

// SetIdle makes the group run only on CPU time that its siblings do not want,
// or gives it its fair share again.
func (g *Group) SetIdle(idle bool) error {
	pick := func(yes, no int) string {
		if idle {
			return strconv.Itoa(yes)
		}
		return strconv.Itoa(no)
	}
	if err := g.write("cpu", "cpu.idle", pick(1, 0)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if g.V2 { // before Linux 5.15
		return g.write("cpu", "cpu.weight", pick(1, 100))
	}
	return g.write("cpu", "cpu.shares", pick(2, 1024))
}
