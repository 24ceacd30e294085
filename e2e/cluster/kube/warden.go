package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/cgroups"

	"github.com/forkpen/forkpen/internal/cgroup"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/ident"
)

const (
	// stateParent is on a disk, which /tmp may not be. A cluster's directory there has the name of its cgroups.
	stateParent = "/var/tmp"
	statePrefix = "forkpen-cluster-"
	stateVar    = "FORKPEN_CLUSTER_STATE"
)

// startWarden gives the warden a pipe as its descriptor 3, which closes when we end, however we do.
func startWarden() error {
	if os.Geteuid() != 0 || cgroup.IsV2() {
		return errors.New("the tests' cluster needs root, on a machine with cgroup v1")
	}
	root, err := checkout()
	if err != nil {
		return err
	}
	if os.Getenv(readyVar) == "" {
		if _, err := output(nil, "flock", filepath.Join(root, "Makefile"), "make", "-C", root, "fixtures-cluster"); err != nil {
			return err
		}
	}
	lifeline, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ours.Close()
	warden := again(roleWarden, environment(root))
	warden.ExtraFiles = []*os.File{lifeline}
	// A kill of our whole process group must spare it.
	warden.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := warden.Start(); err != nil {
		return err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-signals
		_ = ours.Close()
	}()
	return warden.Wait()
}

func ward() (err error) {
	syscall.CloseOnExec(3)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	sweep()
	state := filepath.Join(stateParent, statePrefix+ident.New()[:8])
	if err := os.Mkdir(state, 0o700); err != nil {
		return err
	}
	lock, err := hostfs.Lock(filepath.Join(state, "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	defer func() {
		if clearErr := clearAway(state); clearErr != nil {
			err = clearErr
		}
	}()
	if err := makeCgroups(state); err != nil {
		return err
	}

	runtime.LockOSThread() // for Pdeathsig
	first := again(roleInit, append(os.Environ(), stateVar+"="+state))
	first.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGKILL,
	}
	if err := first.Start(); err != nil {
		return err
	}
	go func() {
		if os.WriteFile(filepath.Join(state, "pid"), fmt.Append(nil, first.Process.Pid), 0o600) == nil {
			_, _ = io.Copy(io.Discard, os.NewFile(3, "lifeline"))
		}
		_ = first.Process.Kill()
	}()
	return first.Wait()
}

// sweep clears up after wardens that were killed themselves. Their clusters ended with them.
func sweep() {
	notes, _ := filepath.Glob(filepath.Join(stateParent, statePrefix+"*", "cgroups"))
	for _, note := range notes {
		if lock, err := hostfs.Lock(filepath.Join(filepath.Dir(note), "lock")); err == nil {
			_ = clearAway(filepath.Dir(note)) // the next tries again
			_ = lock.Close()
		}
	}
}

// makeCgroups makes a child of our own cgroup in every hierarchy, and notes them first.
func makeCgroups(state string) error {
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	if err != nil {
		return err
	}
	mounts, err := hierarchies()
	if err != nil {
		return err
	}
	var dirs []string
	for _, h := range mounts {
		path := own[""]
		for option := range strings.SplitSeq(h.options, ",") {
			path = cmp.Or(own[option], path)
		}
		dirs = append(dirs, filepath.Join(h.dir, path, filepath.Base(state)))
	}
	if err := os.WriteFile(filepath.Join(state, "cgroups"), []byte(strings.Join(dirs, "\n")), 0o600); err != nil {
		return err
	}
	for _, dir := range dirs {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} { // a new cpuset has none, and takes no process
			if value, err := cgroups.ReadFile(filepath.Dir(dir), file); err == nil {
				if err := cgroups.WriteFile(dir, file, value); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func notedCgroups(state string) []string {
	note, _ := os.ReadFile(filepath.Join(state, "cgroups"))
	return strings.Fields(string(note))
}

func joinCgroups(state string) (err error) {
	for _, dir := range notedCgroups(state) {
		err = errors.Join(err, cgroups.WriteFile(dir, "cgroup.procs", "0"))
	}
	return err
}

func clearAway(state string) error {
	group := cgroup.Group{Dirs: map[string]string{}}
	for _, dir := range notedCgroups(state) {
		if filepath.Base(dir) == filepath.Base(state) {
			group.Dirs[dir] = dir
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := group.Remove(ctx); err != nil {
		return fmt.Errorf("clear away the cluster: %w", err)
	}
	return os.RemoveAll(state)
}
