//go:build linux

// Package hostfs has the few file operations that the server's state relies
// on: whole-or-absent writes, locks, and unix sockets under long paths.
package hostfs

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Commit makes the open file f durable under the name path, and closes it.
func Commit(f *os.File, path string) error {
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// WriteFile replaces a file durably. After a crash it is the old or the new.
func WriteFile(path string, data []byte, mode os.FileMode) error {
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = Commit(f, path)
	}
	if err != nil {
		_ = f.Close()
		_ = os.Remove(f.Name())
	}
	return err
}

// ReadOrCreate reads a file. If there is none, it first writes what create returns, for its owner alone.
func ReadOrCreate(path string, create func() ([]byte, error)) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		if data, err = create(); err == nil {
			err = WriteFile(path, data, 0o600)
		}
	}
	return data, err
}

// ErrLocked says that another process holds a lock.
var ErrLocked = errors.New("locked")

// Lock takes the lock at path until the file is closed or the process ends.
func Lock(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return f, nil
}

// Space returns the free and total bytes of the file system that holds path.
func Space(path string) (free, total int64, err error) {
	var st unix.Statfs_t
	if err := unix.Statfs(path, &st); err != nil {
		return 0, 0, fmt.Errorf("statfs %s: %w", path, err)
	}
	return int64(st.Bavail) * st.Bsize, int64(st.Blocks) * st.Bsize, nil
}

// Listen replaces the socket at path, which closing the listener leaves there.
func Listen(network, path string) (l *net.UnixListener, err error) {
	_ = os.Remove(path)
	err = shorten(path, func(short string) error {
		l, err = net.ListenUnix(network, &net.UnixAddr{Name: short})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", path, err)
	}
	l.SetUnlinkOnClose(false)
	return l, nil
}

// Dial connects to the socket at path.
func Dial(network, path string) (conn *net.UnixConn, err error) {
	err = shorten(path, func(short string) error {
		conn, err = net.DialUnix(network, nil, &net.UnixAddr{Name: short})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", path, err)
	}
	return conn, nil
}

// shorten calls use with a name for path that fits a socket address's 108 bytes.
func shorten(path string, use func(string) error) error {
	dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	err = use(fmt.Sprintf("/proc/self/fd/%d/%s", dir, filepath.Base(path)))
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

// Sync makes a file, or a directory's entries, durable.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// DiskUse returns the bytes that what can be read at and below path takes.
func DiskUse(path string) (size int64) {
	_ = filepath.WalkDir(path, func(path string, _ fs.DirEntry, _ error) error {
		var st unix.Stat_t
		if unix.Lstat(path, &st) == nil {
			size += st.Blocks * 512
		}
		return nil
	})
	return size
}

// EmptyDir makes a directory, or removes all that is in it. One that is there needs no room on the disk.
func EmptyDir(dir string) error {
	err := os.MkdirAll(dir, 0o700)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}

// SyncTree makes all the files at and below path durable.
func SyncTree(path string) error {
	return filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		return Sync(path)
	})
}
