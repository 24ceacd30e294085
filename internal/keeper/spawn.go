package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/forkpen/forkpen/internal/cgroup"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/remedy"
)

// startKeeper runs Main's first step: in a delegated scope where systemd
// gives one, and otherwise in our own cgroup.
func startKeeper(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if scope := systemdScope(dir); scope != nil && run(append(scope, self, Subcommand, dir)...) == nil {
		return nil
	}
	// Through /proc, in case an upgrade has replaced our file.
	return run("/proc/self/exe", Subcommand, dir)
}

// systemdScope returns the command that runs another in a cgroup of its own.
// It is nil on cgroup v1, where systemd delegates nothing to users and root
// needs no help.
func systemdScope(dir string) []string {
	if !remedy.HasSystemd() || !cgroup.IsV2() {
		return nil
	}
	scope := []string{
		"systemd-run", "--scope", "--quiet", "--collect", "--no-ask-password",
		"--unit=" + unitName(dir) + "-" + ident.New()[:6], "--description=forkpen sandboxes",
		// This also keeps systemd from stopping the scope when the kernel kills
		// in one sandbox for memory. OOMPolicy itself is refused before 253.
		"--property=Delegate=yes",
		// Each sandbox has its own limit. systemd's default may be lower than
		// that, and is shared by all of them and the keeper.
		"--property=TasksMax=infinity",
	}
	if os.Geteuid() == 0 {
		// When the machine goes down, the service pauses the sandboxes before they are killed.
		return append(scope, "--property=Before=forkpen.service", "--")
	}
	// Under su, sudo and cron, this is all that keeps systemd-run from the user's manager.
	if own := fmt.Sprint("/run/user/", os.Geteuid()); os.Getenv("XDG_RUNTIME_DIR") != own {
		scope = append([]string{"env", "-u", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR=" + own}, scope...)
	}
	return append(scope, "--user", "--")
}

func run(args ...string) error {
	cmd := exec.Command(args[0], args[1:]...)
	if args[0] == "/proc/self/exe" {
		cmd.Args[0] = os.Args[0]
	}
	out, err := cmd.CombinedOutput()
	if text := strings.TrimSpace(string(out)); err != nil && text != "" {
		return errors.New(text)
	}
	return err
}

// reapIfOurs waits for the keeper at the other end if we are a container's first process, whose child it has become.
// It is the only orphan that the server makes.
func reapIfOurs(conn *net.UnixConn) {
	raw, err := conn.SyscallConn()
	if os.Getpid() != 1 || err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		if peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil && peer.Pid > 1 {
			keeper, _ := os.FindProcess(int(peer.Pid)) // it cannot fail on Linux
			go keeper.Wait()                           //nolint:errcheck // ends when the keeper does
		}
	})
}
