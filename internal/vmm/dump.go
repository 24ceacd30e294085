package vmm

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sort"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/hostfs"
)

// A Dump writes the memory of a machine that stands still to a new, sparse file.
//
// QEMU's own migration would touch every page, and its stream could not be mapped. This reads
// from QEMU only the pages that it has changed, and the rest from the file that it started with.
type Dump struct {
	PIDFile string
	// Memory is as in the Launch.
	Memory, To string
}

// window is how much is copied at a time.
const window = 1 << 20

// A copier has all open that a Dump needs.
type copier struct {
	pid                int
	base, pagemap, out *os.File
	extents            []hostfs.Extent // of base
	// start is where QEMU has the memory.
	start, size int64
}

func (d *Dump) do() error {
	c, err := d.open()
	if err != nil {
		return err
	}
	// Writes to one file take turns, so more would only wait.
	failures := make([]error, min(runtime.NumCPU(), 3))
	var next atomic.Int64
	var workers sync.WaitGroup
	for i := range failures {
		workers.Go(func() {
			buf := make([]byte, window)
			for at := next.Add(window) - window; at < c.size && failures[i] == nil; at = next.Add(window) - window {
				failures[i] = c.copy(buf[:min(window, c.size-at)], at)
			}
		})
	}
	workers.Wait()
	return cmp.Or(cmp.Or(failures...), c.out.Truncate(c.size), c.out.Close())
}

func (d *Dump) open() (c copier, _ error) {
	text, err := os.ReadFile(d.PIDFile)
	if c.pid, _ = strconv.Atoi(string(text)); err == nil {
		c.pagemap, err = os.Open(fmt.Sprintf("/proc/%d/pagemap", c.pid))
	}
	if err == nil {
		c.base, err = os.Open(d.Memory)
	}
	if err == nil {
		c.extents, c.size, err = hostfs.Extents(c.base)
	}
	if err == nil {
		c.start, err = findMapping(c.pid, c.base)
	}
	if err == nil {
		c.out, err = os.OpenFile(d.To, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	return c, err
}

func (c *copier) copy(buf []byte, at int64) error {
	page := int64(os.Getpagesize())
	flags := make([]byte, int64(len(buf))/page*8)
	if _, err := c.pagemap.ReadAt(flags, (c.start+at)/page*8); err != nil {
		return fmt.Errorf("read QEMU's page map: %w", err)
	}
	local, remote, changed := changedPages(buf, flags, c.start+at)
	i := sort.Search(len(c.extents), func(i int) bool { return c.extents[i].Start+c.extents[i].Size > at })
	switch inBase := i < len(c.extents) && c.extents[i].Start < at+window; {
	case changed == len(buf):
	case inBase:
		if _, err := c.base.ReadAt(buf, at); err != nil {
			return err
		}
	case changed == 0:
		return nil
	default:
		clear(buf)
	}
	if changed > 0 {
		if n, err := unix.ProcessVMReadv(c.pid, local, remote, 0); n != changed {
			return errors.Join(errors.New("QEMU's memory cannot be read"), err)
		}
	}
	return hostfs.WriteData(c.out, buf, at)
}

// changedPages returns the runs of pages that are the process's own copies, as parts of buf and of its memory, and their size.
func changedPages(buf, flags []byte, address int64) (local []unix.Iovec, remote []unix.RemoteIovec, size int) {
	const present, swapped, ofFile = 1 << 63, 1 << 62, 1 << 61
	page := os.Getpagesize()
	for at, next := 0, -1; at < len(buf); at += page {
		if f := binary.NativeEndian.Uint64(flags[at/page*8:]); f&(present|swapped) == 0 || f&ofFile != 0 {
			continue
		} else if at != next {
			local, remote = append(local, unix.Iovec{Base: &buf[at]}), append(remote, unix.RemoteIovec{Base: uintptr(address) + uintptr(at)})
		}
		last := len(local) - 1
		remote[last].Len += page
		local[last].SetLen(remote[last].Len)
		size, next = size+page, at+page
	}
	return local, remote, size
}

// findMapping returns where a process has the start of a file.
func findMapping(pid int, f *os.File) (int64, error) {
	var st unix.Stat_t
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err = errors.Join(err, unix.Fstat(int(f.Fd()), &st)); err != nil {
		return 0, err
	}
	// The device is not compared, since on overlayfs and btrfs it is not the one that stat gives.
	for line := range strings.Lines(string(maps)) {
		var start, end, offset int64
		var rights, device, path string
		var inode uint64
		if _, err := fmt.Sscanf(line, "%x-%x %s %x %s %d %s", &start, &end, &rights, &offset, &device, &inode, &path); err == nil && inode == st.Ino && offset == 0 && rights == "rw-p" {
			return start, nil
		}
	}
	return 0, errors.New("QEMU does not have its guest's memory")
}
