// Package testenv is what tests that run real sandboxes share: the built
// binaries, the cached templates, and a network that leads nowhere.
package testenv

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/keeper"
)

const (
	// rootVar is the checkout. It is set once the tests are in their namespace.
	rootVar = "FORKPEN_TEST_ROOT"
	// readyVar is set by `make test`, which has made the fixtures already.
	readyVar = "FORKPEN_TEST_READY"
	// binVar is a directory of the checkout that has other binaries to test.
	binVar = "FORKPEN_TEST_BIN"
)

// Main is the body of a TestMain, or of the benchmark. It makes the fixtures, which may need the package
// registries, and then runs the tests in a network namespace that has only
// loopback. It also lets the test binary serve as a keeper.
func Main(run func() int) { inNamespaces(0, run) }

// MainWithMounts is Main in a mount namespace too, so that what the tests mount goes with them.
func MainWithMounts(run func() int) { inNamespaces(syscall.CLONE_NEWNS, run) }

func inNamespaces(more uintptr, run func() int) {
	var err error
	switch {
	case len(os.Args) > 1 && os.Args[1] == keeper.Subcommand:
		err = keeper.Main(os.Args[2:])
	case os.Getenv(rootVar) == "":
		err = runIsolated(more)
	default:
		if err = netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}); err == nil {
			os.Exit(run())
		}
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runIsolated(more uintptr) error {
	root, err := os.Getwd()
	for ; err == nil && root != "/"; root = filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, "go.mod")); err == nil {
			break
		}
	}
	if os.Getenv(readyVar) == "" {
		// Packages are tested side by side, and would build over each other.
		if out, err := exec.Command("flock", filepath.Join(root, "Makefile"), "make", "-C", root, "fixtures-long").CombinedOutput(); err != nil {
			return fmt.Errorf("make fixtures-long: %v\n%s", err, out) //nolint:errorlint // not the tests' own status
		}
	}
	runtime.LockOSThread() // for Pdeathsig
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), rootVar+"="+root)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Unshareflags: more, Pdeathsig: syscall.SIGKILL}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE}
	}
	return cmd.Run()
}

// Path returns a path in the checkout.
func Path(elem ...string) string {
	return filepath.Join(append([]string{os.Getenv(rootVar)}, elem...)...)
}

// Bin returns the path of a built binary.
func Bin(name string) string { return Path(cmp.Or(os.Getenv(binVar), "bin"), name) }

// Node returns a command that runs in the directory of E2B's clients, and has
// only these variables of forkpen's or E2B's.
func Node(env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(Path(".cache", "sdk", "node"), args...)
	cmd.Dir, cmd.Env = Path("e2e", "sdk"), append(cleanEnv(), env...)
	return cmd
}

// cleanEnv is our environment without the caller's own settings, or a proxy that cannot be reached.
func cleanEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(v), "=")
		return strings.HasPrefix(name, "FORKPEN_") || strings.HasPrefix(name, "E2B_") || strings.HasPrefix(name, "OTEL_") || strings.HasSuffix(name, "_PROXY")
	})
}

// Seed returns a home that has the built-in templates and nothing else. Tests copy it.
func Seed() string { return Path(".cache", "seed") }

// Kernel returns the directory of the kernel that VMs boot.
func Kernel() string { return Path(".cache", "seed-vm", "kernel") }

// Image returns the path of a built-in template's root image.
func Image(template string) (string, error) {
	var t struct{ Digest string }
	data, err := os.ReadFile(filepath.Join(Seed(), template+".json"))
	if err == nil {
		err = json.Unmarshal(data, &t)
	}
	return filepath.Join(Seed(), "blobs", "sha256", strings.TrimPrefix(t.Digest, "sha256:")), err
}

// Eventually waits until check returns nil, and fails the test with its last error if it never does.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for wait := time.Millisecond; ; wait = min(2*wait, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still, after a minute: %v", err)
		}
		time.Sleep(wait)
	}
}
