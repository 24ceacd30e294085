package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

const (
	v2Root = "/sys/fs/cgroup"
	// ownLeaf is where our own processes go on v2, which lets no cgroup have
	// both processes and limited children.
	ownLeaf = "forkpen-main"
)

var v2Controllers = []string{"cpu", "memory", "pids"}

// IsV2 reports whether this machine has cgroup v2 alone.
func IsV2() bool { return cgroups.IsCgroup2UnifiedMode() }

// Own returns the caller's cgroup.
func Own() (*Group, error) {
	if IsV2() {
		paths, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
		return unified(filepath.Join(v2Root, paths[""])), err
	}
	g := &Group{Dirs: map[string]string{}}
	for _, c := range controllers {
		dir, err := cgroups.GetOwnCgroupPath(c)
		if err != nil {
			return nil, fmt.Errorf("find the %s cgroup: %w", c, err)
		}
		g.Dirs[c] = dir
	}
	return g, nil
}

// Claim makes a group below the caller's own, in which limited groups can be made.
func Claim(name string) (*Group, error) {
	own, err := Own()
	if err != nil {
		return nil, err
	}
	if own.V2 {
		own = unified(strings.TrimSuffix(own.Dirs["cpu"], "/"+ownLeaf))
	}
	for _, dir := range own.Paths() {
		if err := openUp(dir); err != nil {
			return nil, err
		}
	}
	if own.V2 {
		if err := delegate(own.Dirs["cpu"]); err != nil {
			return nil, err
		}
	}
	g := own.Child(name)
	if err = g.Make(); err == nil && g.V2 {
		err = delegate(g.Dirs["cpu"])
	}
	if err != nil {
		_ = g.Remove(context.Background())
		return nil, err
	}
	return g, nil
}

// delegate turns the controllers on for a v2 cgroup's children.
func delegate(dir string) error {
	have, err := cgroups.ReadFile(dir, "cgroup.controllers")
	if err != nil {
		return err
	}
	for _, c := range v2Controllers {
		if !slices.Contains(strings.Fields(have), c) {
			return fmt.Errorf("the %s controller is not delegated to %s", c, dir)
		}
	}
	return enable(dir, v2Controllers)
}

// enable tries more than once, since a probe of a container may start in its cgroup at any time.
func enable(dir string, controllers []string) error {
	for tries := 0; ; tries++ {
		err := cgroups.WriteFile(dir, "cgroup.subtree_control", "+"+strings.Join(controllers, " +"))
		if !errors.Is(err, unix.EBUSY) || tries == 100 {
			return err
		}
		time.Sleep(time.Duration(tries) * time.Millisecond)
		if err := stepAside(dir); err != nil {
			return err
		}
	}
}

// stepAside moves a cgroup's processes into a leaf, if all of them are ours or our container's.
func stepAside(dir string) error {
	pids, err := cgroups.GetPids(dir)
	if err != nil {
		return err
	}
	self, err := os.Stat("/proc/self/exe")
	if err != nil {
		return err
	}
	if !isContainers(dir, pids) && slices.ContainsFunc(pids, func(pid int) bool {
		exe, err := os.Stat("/proc/" + strconv.Itoa(pid) + "/exe")
		return err != nil || !os.SameFile(exe, self)
	}) {
		return fmt.Errorf("%s is shared with other programs", dir)
	}
	leaf := unified(filepath.Join(dir, ownLeaf))
	if err := leaf.Make(); err != nil {
		return err
	}
	for _, pid := range pids {
		if err := leaf.write("cpu", "cgroup.procs", pid); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}
