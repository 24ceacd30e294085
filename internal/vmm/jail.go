package vmm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const kvmDevice = "/dev/kvm"

// enterJail gives this thread a root that has only what QEMU needs, and nothing that it can write to.
func (l *Launch) enterJail(who *syscall.Credential) error {
	const root = "jail"
	unix.Umask(0o022)
	err := errors.Join(unix.Unshare(unix.CLONE_NEWNS), os.Mkdir(root, 0o755))
	if err == nil {
		err = errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), unix.Mount("jail", root, "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, "mode=755,size=64k"))
	}
	if err != nil {
		return err
	}
	for _, dir := range l.Dirs {
		if target, notLink := os.Readlink(dir); notLink == nil { // as /lib is
			err = errors.Join(err, os.MkdirAll(filepath.Dir(root+dir), 0o755), os.Symlink(target, root+dir))
		} else if !errors.Is(notLink, os.ErrNotExist) {
			err = errors.Join(err, show(dir, root+dir, unix.MS_NODEV))
		}
	}
	for path, source := range l.Shown {
		err = errors.Join(err, show(source, root+path, unix.MS_NODEV|unix.MS_NOEXEC))
	}
	for _, device := range []string{"/dev/null", "/dev/urandom"} {
		err = errors.Join(err, show(device, root+device, unix.MS_NOEXEC))
	}
	if l.KVM && err == nil {
		err = showKVM(root+kvmDevice, who)
	}
	if err != nil {
		return err
	}
	return errors.Join(
		unix.Chdir(root), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"),
		unix.Mount("", "/", "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NOEXEC, ""),
	)
}

// show mounts a file or a directory, read-only, and without what is mounted below it where the kernel allows that.
func show(source, target string, flags uintptr) error {
	var fs unix.Statfs_t
	info, err := os.Stat(source)
	if err = errors.Join(err, unix.Statfs(source, &fs)); err == nil && info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else if err == nil {
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o444))
	}
	if err == nil {
		if err = unix.Mount(source, target, "", unix.MS_BIND, ""); err == unix.EINVAL {
			err = errors.Join(unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""),
				unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID}))
		}
	}
	if err == nil { // in a user namespace, no flag may be dropped
		kept := uintptr(fs.Flags) & (unix.MS_NODEV | unix.MS_NOEXEC)
		err = unix.Mount("", target, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID|flags|kept, "")
	}
	if err != nil {
		return fmt.Errorf("show it %s: %w", source, err)
	}
	return nil
}

// showKVM makes a device that is QEMU's own, which only the machine's root can.
func showKVM(path string, who *syscall.Credential) error {
	var st unix.Stat_t
	if err := unix.Stat(kvmDevice, &st); err != nil {
		return fmt.Errorf("%s: %w", kvmDevice, err)
	} else if who == nil || unix.Mknod(path, unix.S_IFCHR|0o600, int(st.Rdev)) != nil {
		return show(kvmDevice, path, unix.MS_NOEXEC)
	}
	return os.Chown(path, int(who.Uid), int(who.Gid))
}
