package guest

import (
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"syscall"

	"github.com/forkpen/forkpen/internal/wire"
	pb "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// commandsCgroup holds every command and its descendants, and not the agent.
	commandsCgroup = cgroupRoot + "/commands"
)

// cgroups are descriptors of the one that commands start in, and of the one that limits and freezes them.
// In a virtual machine that is the root, which the agent is outside of.
type cgroups struct{ start, all int }

// boot makes any image fit to run commands.
func boot(o Options) (c cgroups, _ error) {
	debug.SetGCPercent(50) // the agent's memory counts against the sandbox
	syscall.Umask(0o022)
	if o.Durable && o.MachineDisk == 0 {
		if err := enterDurable(o.Mounts); err != nil {
			return c, err
		}
	} else if o.Reused {
		_ = syscall.Unmount("/tmp", 0) // the rest was done at the first boot, and is now the user's
	} else if err := prepareRoot(); err != nil {
		return c, err
	}
	return limit(o)
}

func prepareRoot() error {
	// gVisor puts a tmpfs on an empty /tmp. It belongs on the disk, under the disk's limit.
	if syscall.Unmount("/tmp", 0) == nil || !isDir("/tmp") {
		if err := os.MkdirAll("/tmp", 0o755); err != nil {
			return err
		}
		if info, err := os.Stat("/tmp"); err != nil || info.Mode()&os.ModeSticky == 0 {
			if err := syscall.Chmod("/tmp", 0o1777); err != nil {
				return fmt.Errorf("chmod /tmp: %w", err)
			}
		}
	}
	for path, text := range map[string]string{
		"/etc/hostname":    wire.Hostname + "\n",
		"/etc/hosts":       "127.0.0.1\tlocalhost " + wire.Hostname + "\n::1\tlocalhost ip6-localhost ip6-loopback\n",
		"/etc/resolv.conf": "nameserver " + wire.GatewayAddr.String() + "\n",
	} {
		if err := ensureFile(path, text); err != nil {
			return err
		}
	}
	return nil
}

func ensureFile(path, text string) error {
	if now, err := readSmall(path); err == nil && now == text {
		return nil
	}
	if err := os.MkdirAll("/etc", 0o755); err != nil {
		return err
	}
	// Images often leave a dangling link here.
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

// limit holds that on processes inside the guest, where passing it is EAGAIN.
// The host's own limit on the sandbox's threads would end the whole sandbox.
func limit(o Options) (c cgroups, err error) {
	all := commandsCgroup
	if err = os.Mkdir(commandsCgroup, 0o755); err == nil && o.MachineDisk != 0 {
		all, err = cgroupRoot, os.WriteFile(cgroupRoot+"/memory.max", fmt.Append(nil, o.Memory), 0)
		_ = syscall.Mount("", "/dev/shm", "", syscall.MS_REMOUNT|syscall.MS_NOSUID|syscall.MS_NODEV, fmt.Sprint("size=", o.Memory/2)) // or else it has half of the machine's
	}
	if err == nil {
		err = os.WriteFile(all+"/pids.max", []byte(strconv.Itoa(o.Processes)), 0)
	}
	const flags = syscall.O_RDONLY | syscall.O_DIRECTORY | syscall.O_CLOEXEC
	if err == nil {
		c.start, err = syscall.Open(commandsCgroup, flags, 0)
	}
	if c.all = c.start; err == nil && all != commandsCgroup {
		c.all, err = syscall.Open(all, flags, 0)
	}
	return c, err
}

func measure(c call, all *freezer) error {
	var fs syscall.Statfs_t
	if err := syscall.Statfs("/", &fs); err != nil {
		return err
	}
	var micros int64
	stat := make([]byte, 256)
	_ = all.use("cpu.stat", syscall.O_RDONLY, syscall.Read, stat)
	_, _ = fmt.Sscanf(string(stat), "usage_usec %d", &micros)
	return c.Send(&pb.Measures{CpuNanos: micros * 1000, DiskUsed: int64(fs.Blocks-fs.Bfree) * fs.Bsize, DiskTotal: int64(fs.Blocks) * fs.Bsize})
}
