package cgroup

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// openUp makes a container's own cgroup writable. One that is not privileged has it as a read-only mount, and
// nothing above it. Any other directory is left as it is.
func openUp(dir string) error {
	var mount unix.Statfs_t
	var file unix.Statx_t
	if unix.Statfs(dir, &mount) != nil || mount.Flags&unix.ST_RDONLY == 0 ||
		unix.Statx(unix.AT_FDCWD, dir, 0, 0, &file) != nil || file.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
		return nil
	}
	if err := unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("%s is read-only (%w); a container needs CAP_SYS_ADMIN, and no AppArmor profile that forbids mounts", dir, err)
	}
	return nil
}

// isContainers reports whether a v2 cgroup that has these processes, and so can limit no children, is a container's.
// The machine's own root is exempt from that rule, so a root that is not is that of a cgroup namespace.
func isContainers(dir string, pids []int) bool { return dir == v2Root || slices.Contains(pids, 1) }
