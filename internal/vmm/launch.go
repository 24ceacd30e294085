package vmm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Launch starts QEMU, as a user with no rights, in namespaces of its own. All that it may change, it gets as descriptors.
// Descriptor 3 is passed on.
type Launch struct {
	// Args[0] is a path below one of Dirs.
	Args []string
	// Memory is a file that QEMU gets, to read only, whichever file it is told to keep its guest's memory in.
	Memory string
	// Sockets are made, and listened on.
	Sockets []string
	Files   []File
	// Incoming, if set, is a file that it reads through a pipe, whose descriptor is the last. QEMU 11 takes no other kind.
	Incoming string
	// Dirs are the host's that it sees, to read only. Shown are other files, by the path at which it sees them.
	Dirs  []string
	Shown map[string]string
	KVM   bool
	// PIDFile gets its ID.
	PIDFile string
}

// A File that is Writable is locked for as long as QEMU runs.
type File struct {
	Path     string
	Writable bool
}

func (l *Launch) do() error {
	runtime.LockOSThread() // mounts, rights and filters are this thread's, and its child's
	fds, err := l.open()
	if err != nil {
		return err
	}
	feed := func() {}
	if l.Incoming != "" {
		state, stateErr := os.Open(l.Incoming)
		r, w, err := os.Pipe()
		if err = errors.Join(err, stateErr); err != nil {
			return err
		}
		fds, feed = append(fds, r.Fd()), func() {
			_ = r.Close()
			_, _ = io.Copy(struct{ io.Writer }{w}, struct{ io.Reader }{state}) // or else QEMU says what it lacks
		}
	}
	pidFile, err := os.Create(l.PIDFile)
	if err != nil {
		return err
	}
	who, err := nobody()
	if err != nil {
		return err
	}
	if err := errors.Join(l.enterJail(who), giveUpRights(), restrictCalls()); err != nil {
		return fmt.Errorf("confine QEMU: %w", err)
	}
	pid, err := syscall.ForkExec(l.Args[0], l.Args, &syscall.ProcAttr{Dir: "/", Files: fds, Sys: &syscall.SysProcAttr{
		Setsid: true, Credential: who,
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP,
	}})
	if err != nil {
		return fmt.Errorf("start %s: %w", l.Args[0], err)
	}
	if _, err = fmt.Fprint(pidFile, pid); err != nil {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	feed()
	return err
}

func (l *Launch) open() (fds []uintptr, _ error) {
	unix.CloseOnExec(255) // the keeper's filler
	memory, err := unix.Open(l.Memory, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", l.Memory, err)
	}
	fds = []uintptr{uintptr(memory), 1, 2, LinkFD}
	for _, path := range l.Sockets {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err == nil {
			err = errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: path}), unix.Listen(fd, 8), os.Chmod(path, 0o600))
		}
		if err != nil {
			return nil, fmt.Errorf("listen on %s: %w", path, err)
		}
		fds = append(fds, uintptr(fd))
	}
	for _, f := range l.Files {
		fd, err := f.open()
		if err != nil {
			return nil, fmt.Errorf("open %s: %w", f.Path, err)
		}
		fds = append(fds, uintptr(fd))
	}
	return fds, nil
}

func (f File) open() (int, error) {
	if !f.Writable {
		return unix.Open(f.Path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	fd, err := unix.Open(f.Path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	// Two machines at once would destroy a file system. The last may be on its way out.
	for deadline := time.Now().Add(10 * time.Second); err == nil && unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return 0, errors.New("another machine has it")
		}
	}
	var st unix.Stat_t
	if err = errors.Join(err, unix.Fstat(fd, &st)); err != nil {
		return 0, err
	}
	// So it cannot fill the host's disk by making the file longer.
	return fd, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(st.Size), Max: uint64(st.Size)})
}

// unusedID is above what systemd and useradd give out, and below what some programs take for negative.
const unusedID = 0x70000000

// nobody returns the highest IDs that we have, up to unusedID. It is nil if we have only our own.
func nobody() (*syscall.Credential, error) {
	var ids [2]uint32
	for i, name := range []string{"uid_map", "gid_map"} {
		table, err := os.ReadFile("/proc/self/" + name)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(table)) {
			var first, outside, count uint64
			if _, err := fmt.Sscan(line, &first, &outside, &count); err == nil && first <= unusedID {
				ids[i] = max(ids[i], uint32(min(first+count-1, unusedID)))
			}
		}
	}
	if ids[0] == 0 {
		return nil, nil
	}
	// Without root, the user's own groups are what opens /dev/kvm.
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], NoSetGroups: ids[0] != unusedID}, nil
}

// giveUpRights leaves a child none when it executes, even as user 0.
func giveUpRights() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err == unix.EINVAL {
			break
		} else if err != nil {
			return err
		}
	}
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	err := unix.Capget(&header, &sets[0])
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return errors.Join(err, unix.Capset(&header, &sets[0]), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}))
}
