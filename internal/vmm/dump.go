package vmm

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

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

func (d *Dump) do() error {
	text, err := os.ReadFile(d.PIDFile)
	if err != nil {
		return err
	}
	pid, _ := strconv.Atoi(string(text))
	base, baseErr := os.Open(d.Memory)
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
	if err = errors.Join(err, baseErr); err != nil {
		return err
	}
	extents, size, err := hostfs.Extents(base)
	if err != nil {
		return err
	}
	start, err := findMapping(pid, base)
	if err != nil {
		return err
	}
	out, err := os.OpenFile(d.To, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	page := int64(os.Getpagesize())
	entries := bufio.NewReaderSize(io.NewSectionReader(pagemap, start/page*8, size/page*8), 1<<20)
	buf, flags := make([]byte, window), make([]byte, window/page*8)
	for at := int64(0); at < size && err == nil; at += window {
		buf = buf[:min(window, size-at)]
		if _, err := io.ReadFull(entries, flags[:int64(len(buf))/page*8]); err != nil {
			return err
		}
		for len(extents) > 0 && extents[0].Start+extents[0].Size <= at {
			extents = extents[1:]
		}
		local, remote, changed := changedPages(buf, flags, start+at)
		if inBase := len(extents) > 0 && extents[0].Start < at+window; inBase && changed < len(buf) {
			_, err = base.ReadAt(buf, at)
		} else if changed == 0 {
			continue
		} else if changed < len(buf) {
			clear(buf)
		}
		if changed > 0 && err == nil {
			if n, readErr := unix.ProcessVMReadv(pid, local, remote, 0); n != changed {
				return errors.Join(errors.New("QEMU's memory cannot be read"), readErr)
			}
		}
		if err == nil {
			err = hostfs.WriteData(out, buf, at)
		}
	}
	return errors.Join(err, out.Truncate(size), out.Close())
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
