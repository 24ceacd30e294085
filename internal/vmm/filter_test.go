package vmm

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestFilter(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("there are VMs only on x86-64")
	}
	path := filepath.Join(t.TempDir(), "disk")
	f, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // and so the thread ends here
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil || restrictCalls() != nil {
			t.Error("the filter is not set")
			return
		}
		fd := int(f.Fd())
		_, socketErr := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		_, flagsErr := unix.IoctlGetInt(fd, unix.FS_IOC_GETFLAGS)
		for what, c := range map[string]struct{ got, want error }{
			"a socket":              {socketErr, unix.ENOSYS},
			"a file system's ioctl": {flagsErr, unix.ENOTTY},
			"room past the end":     {unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, 1<<20), unix.EOPNOTSUPP},
			"a hole":                {unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE|unix.FALLOC_FL_PUNCH_HOLE, 0, 1<<20), nil},
		} {
			if c.got != c.want {
				t.Errorf("%s: got %v, want %v", what, c.got, c.want)
			}
		}
		if fd, err := unix.Open(path+"-missing", unix.O_RDWR, 0); fd != MemoryFD || err != nil {
			t.Errorf("opening memory gave %d, %v", fd, err)
		}
		if _, err := unix.Open(path+"-missing", unix.O_RDWR|unix.O_CLOEXEC, 0); err != unix.ENOENT {
			t.Errorf("opening any other gave %v", err)
		}
	}()
	<-done
}
