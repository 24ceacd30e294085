package steward

import (
	"archive/tar"
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// UnreadSize is the PAX record that has the size of a file which is left empty in
// an export, since it has more than maxHoles of holes.
const UnreadSize = "FORKPEN.size"

const maxHoles = 1 << 30

// ExportUpper writes a disk's upper layer as tar. With whole, that has all that a template keeps of a file, and holes in full.
func ExportUpper(dir string, to io.Writer, whole bool) error {
	if err := confine(dir); err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(to, 256<<10)
	e := &exporter{tar.NewWriter(buffered), whole, map[uint64]string{}}
	switch err := unix.Chdir("upper"); {
	case errors.Is(err, unix.ENOENT): // it has never booted
	case err != nil:
		return err
	default:
		if err := walk("./", e.add, func() error { return nil }); err != nil {
			return errors.Join(err, buffered.Flush())
		}
	}
	return errors.Join(e.Close(), buffered.Flush())
}

type exporter struct {
	*tar.Writer
	whole      bool
	firstNames map[uint64]string // of files that have several
}

func (e *exporter) add(dir, name string, st *unix.Stat_t) (err error) {
	h := &tar.Header{Name: dir + name, Format: tar.FormatPAX}
	if e.whole {
		h.Mode, h.Uid, h.Gid, h.ModTime = int64(st.Mode&0o7777), int(st.Uid), int(st.Gid), time.Unix(st.Mtim.Unix())
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		h.Typeflag = tar.TypeDir
		for _, attribute := range xattrs(name) {
			// The first is gVisor's on a host's disk.
			if key := string(attribute[0]); key == "user.overlay.opaque" && !e.whole || key == "trusted.overlay.opaque" {
				h.PAXRecords = map[string]string{"SCHILY.xattr.trusted.overlay.opaque": string(attribute[1])}
			}
		}
	case unix.S_IFLNK:
		h.Typeflag = tar.TypeSymlink
		h.Linkname, err = os.Readlink(name)
	case unix.S_IFCHR:
		h.Typeflag, h.Devmajor, h.Devminor = tar.TypeChar, int64(unix.Major(st.Rdev)), int64(unix.Minor(st.Rdev))
	case unix.S_IFIFO:
		h.Typeflag = tar.TypeFifo
	case unix.S_IFREG:
		return e.addFile(h, name, st)
	default:
		return nil
	}
	return errors.Join(err, e.WriteHeader(h))
}

func (e *exporter) addFile(h *tar.Header, name string, st *unix.Stat_t) error {
	h.Typeflag = tar.TypeReg
	if first, seen := e.firstNames[st.Ino]; seen {
		h.Typeflag, h.Linkname = tar.TypeLink, first
		return e.WriteHeader(h)
	} else if e.whole && st.Nlink > 1 {
		e.firstNames[st.Ino] = h.Name
	} else if !e.whole && st.Size-st.Blocks*512 > maxHoles {
		h.PAXRecords = map[string]string{UnreadSize: strconv.FormatInt(st.Size, 10)}
		return e.WriteHeader(h)
	}
	f, err := os.OpenFile(name, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	h.Size = st.Size
	if err = e.WriteHeader(h); err == nil {
		_, err = io.CopyN(e, f, st.Size)
	}
	return err
}

type framer struct{ io.Writer }

func (f framer) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	} else if err := binary.Write(f.Writer, binary.BigEndian, uint32(len(p))); err != nil {
		return 0, err
	}
	return f.Writer.Write(p)
}

// Frames reads what Export sends, up to its Result.
type Frames struct {
	From  io.Reader
	left  uint32
	ended bool
}

func (f *Frames) Read(p []byte) (n int, err error) {
	if f.left == 0 && !f.ended {
		err = binary.Read(f.From, binary.BigEndian, &f.left)
		f.ended = err == nil && f.left == 0
	}
	if f.ended {
		return 0, io.EOF
	} else if err == nil {
		n, err = f.From.Read(p[:min(len(p), int(f.left))])
		f.left -= uint32(n)
	}
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
