package vminit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/wire"
)

const ownMount = "/own"

// bareDirs lie on the disk itself, beside the upper layer: Docker's overlays cannot be on another.
var bareDirs = []string{"docker", "containerd"}

func mountOwn() error {
	// The host's file is sparse, so its tables are zero already.
	return mountDisk(wire.OwnDisk, ownMount, "ext4", unix.MS_NOATIME, "discard,noinit_itable,errors=remount-ro,commit=2")
}

// enterRoot returns a descriptor of the machine's own disk, which outlasts an exec.
func enterRoot() (disk int, err error) {
	const image, skeleton, root = "/image", "/skeleton", "/new"
	err = steps(mountOwn, func() (err error) {
		if disk, err = unix.Open(ownMount, unix.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
			grow(disk)
		}
		return err
	}, func() error { return mountDisk(wire.ImageDisk, image, "erofs", unix.MS_RDONLY, "") })
	if err != nil {
		return 0, err
	}
	moved := map[string]string{"/proc": "/proc", "/sys": "/sys", "/dev": "/dev", wire.AgentMount: wire.AgentMount}
	for _, name := range bareDirs {
		if os.MkdirAll(ownMount+"/"+name, 0o711) == nil {
			moved["/var/lib/"+name] = ownMount + "/" + name
		}
	}
	trees := map[string]int{}
	for to, from := range moved {
		tree, openErr := unix.OpenTree(unix.AT_FDCWD, from, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		trees[to], err = tree, errors.Join(err, openErr, os.MkdirAll(skeleton+to, 0o755))
	}
	const sbin = skeleton + "/usr/local/sbin"
	err = errors.Join(err, os.MkdirAll(sbin, 0o755), os.Symlink(self, sbin+"/"+ModprobeName), os.MkdirAll(ownMount+"/upper", 0o755), os.MkdirAll(ownMount+"/work", 0o755))
	if err == nil {
		// With these options the upper layer says by itself all that has changed.
		err = mount("overlay", root, "overlay", unix.MS_NOATIME,
			"lowerdir="+image+":"+skeleton+",upperdir="+ownMount+"/upper,workdir="+ownMount+"/work,redirect_dir=off,metacopy=off,index=off")
	}
	if err == nil {
		err = errors.Join(unix.Chdir(root), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."))
	}
	for to, tree := range trees {
		if err == nil && moved[to] == to {
			err = attach(tree, to)
		} else if err == nil {
			_ = unix.MoveMount(tree, "", unix.AT_FDCWD, to, unix.MOVE_MOUNT_F_EMPTY_PATH) // the files there are the user's
		}
	}
	if err != nil {
		return 0, fmt.Errorf("mount the root: %w", err)
	}
	return disk, errors.Join(furnishDev(), unix.Mount("", wire.AgentMount, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
}

func attach(tree int, dir string) error {
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		_, _ = os.Remove(dir), os.Mkdir(dir, 0o755) // root has removed or replaced it
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// grow has the file system fill a disk that is larger than the one that it was saved from. If it cannot, it is as it was.
func grow(disk int) {
	const resize = 0x40086610 // EXT4_IOC_RESIZE_FS, which does nothing if the size is right
	path, _ := device(wire.OwnDisk)
	if f, err := os.Open(path); err == nil {
		defer f.Close()
		size, _ := f.Seek(0, io.SeekEnd)
		blocks := uint64(size / 4096)
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(disk), resize, uintptr(unsafe.Pointer(&blocks)))
	}
}

func furnishDev() error {
	const flags = unix.MS_NOSUID | unix.MS_NODEV
	err := errors.Join(
		mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"),
		mount("shm", "/dev/shm", "tmpfs", flags, "mode=1777"),
		os.Symlink("/proc/self/fd", "/dev/fd"),
	)
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		err = errors.Join(err, os.Symlink(fmt.Sprint("/proc/self/fd/", fd), "/dev/"+name))
	}
	// The kernel may lack any of these. Opening one loads its module.
	_, _ = mount("mqueue", "/dev/mqueue", "mqueue", flags, ""), os.Mkdir("/dev/net", 0o755)
	for name, minor := range map[string]uint32{"/dev/net/tun": 200, "/dev/fuse": 229, "/dev/loop-control": 237} {
		_ = unix.Mknod(name, unix.S_IFCHR|0o600, int(unix.Mkdev(10, minor)))
	}
	_, _ = os.Chmod("/dev/net/tun", 0o666), os.Chmod("/dev/fuse", 0o666)
	return err
}
