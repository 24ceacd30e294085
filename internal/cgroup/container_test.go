package cgroup

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

const scratchVar = "FORKPEN_TEST_CGROUP"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inV2Group runs the test again in a v2 cgroup of its own, which needs no controllers, and there returns that.
func inV2Group(t *testing.T, namespaces uintptr) (dir string, inside bool) {
	if dir := os.Getenv(scratchVar); dir != "" {
		other := exec.Command("sleep", "1000")
		must(t, other.Start())
		t.Cleanup(func() { _, _ = other.Process.Kill(), other.Wait() })
		return dir, true
	}
	root := v2Root
	if !IsV2() {
		root += "/unified"
	}
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	must(t, err)
	group := unified(filepath.Join(root, own[""], fmt.Sprint("forkpen-test-", os.Getpid())))
	if os.Geteuid() != 0 || group.Make() != nil {
		t.Skip("this needs root, and a mount of cgroup v2")
	}
	defer func() { must(t, group.Remove(context.Background())) }()
	f, err := os.Open(group.Dirs["cpu"])
	must(t, err)
	defer f.Close()
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), scratchVar+"="+f.Name())
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces, Unshareflags: syscall.CLONE_NEWNS, UseCgroupFD: true, CgroupFD: int(f.Fd())}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return "", false
}

func TestAContainerUsesItsOwnCgroup(t *testing.T) {
	own, inside := inV2Group(t, syscall.CLONE_NEWPID)
	if !inside {
		return
	}
	dir := t.TempDir()
	must(t, unix.Mount("proc", "/proc", "proc", 0, ""))
	must(t, os.Mkdir(own+"/below", 0o755))
	must(t, unix.Mount(own, dir, "", unix.MS_BIND, ""))
	defer func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) }()
	must(t, unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
	must(t, unified(dir+"/gone").Remove(t.Context()))

	must(t, openUp(dir+"/below"))
	if unix.Access(dir, unix.W_OK) != unix.EROFS {
		t.Fatal("a mount that has more than our own cgroup was made writable")
	}
	must(t, openUp(dir))
	must(t, stepAside(dir))
	left, err := os.ReadFile(dir + "/cgroup.procs")
	must(t, err)
	moved, err := cgroups.GetPids(filepath.Join(dir, ownLeaf))
	must(t, err)
	if len(left) > 0 || len(moved) != 2 || !slices.Contains(moved, 1) {
		t.Fatalf("moved %v, and left %q", moved, left)
	}
}

func TestOtherProgramsStayWhereTheyAre(t *testing.T) {
	if dir, inside := inV2Group(t, 0); inside {
		if err := stepAside(dir); err == nil || !strings.Contains(err.Error(), "shared with other programs") {
			t.Fatal(err)
		}
	}
}
