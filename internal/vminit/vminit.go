// Package vminit is the first process of a virtual machine. It makes of the bare
// kernel what gVisor gives the agent from the start: a root, devices, a network and a cgroup.
//
// The root is an overlay. Its upper layer is on the machine's own disk, and under
// the template's image lies a skeleton with the mount points, so that those are no change of the sandbox's.
package vminit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/wire"
)

const self = wire.AgentMount + "/forkpen-guest"

// Boot prepares the machine, and becomes the agent, with these arguments. It returns only if it cannot.
func Boot(args []string) error {
	runtime.LockOSThread() // a namespace is a thread's, until that executes
	var disk int
	err := steps(prepare, func() error { return loadModules(wire.LaterModules...) }, network, func() (err error) {
		disk, err = enterRoot()
		return err
	}, tune, enterCgroups)
	if err != nil {
		return err
	}
	return unix.Exec(self, append([]string{self, fmt.Sprint("-machine-disk=", disk)}, args...), []string{"HOME=/", "GOMAXPROCS=1", "GODEBUG=decoratemappings=0,containermaxprocs=0,updatemaxprocs=0"})
}

func steps(all ...func() error) error {
	for _, step := range all {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// prepare mounts the kernel's own file systems, and its modules.
func prepare() error {
	const modprobe = wire.AgentMount + "/" + ModprobeName
	err := errors.Join(
		mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		mount("sysfs", "/sys", "sysfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		mount("devtmpfs", "/dev", "devtmpfs", unix.MS_NOSUID, "mode=755"),
		os.Symlink(self, modprobe),
	)
	if err == nil {
		set("kernel/modprobe", modprobe)
		err = loadModules(wire.FirstModules...)
	}
	if err != nil {
		return err
	}
	return mountDisk(wire.ModulesDisk, wire.ModulesMount, "erofs", unix.MS_RDONLY, "")
}

func mount(source, dir, kind string, flags uintptr, options string) error {
	err := os.MkdirAll(dir, 0o755)
	if err == nil {
		err = unix.Mount(source, dir, kind, flags, options)
	}
	if err != nil {
		return fmt.Errorf("mount %s on %s: %w", kind, dir, err)
	}
	return nil
}

// device finds a disk by its serial number.
func device(serial string) (string, error) {
	files, _ := filepath.Glob("/sys/block/vd*/serial")
	for _, file := range files {
		if text, _ := os.ReadFile(file); strings.TrimSpace(string(text)) == serial {
			return "/dev/" + filepath.Base(filepath.Dir(file)), nil
		}
	}
	return "", fmt.Errorf("the kernel has not found the disk %q; it needs virtio_mmio, virtio_blk and ACPI", serial)
}

func mountDisk(serial, dir, kind string, flags uintptr, options string) error {
	path, err := device(serial)
	if err != nil {
		return err
	}
	return mount(path, dir, kind, flags, options)
}

// set changes a setting that the kernel may lack.
func set(name, value string) { _ = os.WriteFile("/proc/sys/"+name, []byte(value), 0) }

func tune() error {
	for name, value := range map[string]string{
		// What is not written yet is lost with the machine, and delays each pause.
		"vm/dirty_bytes": "67108864", "vm/dirty_background_bytes": "16777216", "vm/dirty_expire_centisecs": "200", "vm/dirty_writeback_centisecs": "200",
		// The contract has the limits, and the kernel's own depend on its memory.
		"kernel/threads-max": "1048576", "kernel/pid_max": "4194304", "vm/overcommit_memory": "1", "vm/max_map_count": "1048576",
		"fs/inotify/max_user_instances": "8192", "fs/inotify/max_user_watches": "1048576",
		"net/ipv4/tcp_slow_start_after_idle": "0",
	} {
		set(name, value)
	}
	return errors.Join(
		unix.Sethostname([]byte(wire.Hostname)),
		unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 65536, Max: 1 << 20}),
		unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}),
	)
}

// enterCgroups leaves the agent outside the cgroup that all others see as the root.
// So its limits, and a freeze, hold also for those that Docker makes.
func enterCgroups() error {
	const root, inner = "/sys/fs/cgroup", "/sys/fs/cgroup/sandbox"
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := mount("cgroup2", root, "cgroup2", flags, ""); err != nil {
		return err
	}
	outside, err := os.OpenFile(root+"/cgroup.procs", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer outside.Close()
	controllers, err := os.ReadFile(root + "/cgroup.controllers")
	if err == nil {
		err = os.WriteFile(root+"/cgroup.subtree_control", []byte("+"+strings.Join(strings.Fields(string(controllers)), " +")), 0)
	}
	err = errors.Join(err, os.Mkdir(inner, 0o755), os.WriteFile(inner+"/cgroup.procs", []byte("1"), 0), unix.Unshare(unix.CLONE_NEWCGROUP), unix.Unmount(root, unix.MNT_DETACH))
	if err == nil {
		_, err = outside.WriteString("1")
	}
	if err != nil {
		return fmt.Errorf("set up cgroups: %w", err)
	}
	return mount("cgroup2", root, "cgroup2", flags, "")
}
