package steward

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
)

// An archive is this line, and then each entry as a line of JSON followed by
// the bytes of its extents. Unlike tar as Go writes it, it keeps holes, so a
// sparse file costs what it holds.
const archiveFormat = "forkpen disk 1\n"

// An entry is a file in the current directory. After a directory come its
// contents, and then an entry with Up.
type entry struct {
	Name     []byte `json:"name,omitempty"`
	Up       bool   `json:"up,omitempty"`
	Mode     uint32 `json:"mode,omitempty"` // all of st_mode
	UID      uint32 `json:"uid,omitempty"`
	GID      uint32 `json:"gid,omitempty"`
	Modified int64  `json:"modified,omitempty"`
	// Link is a symbolic link's target, and Same the path of an earlier name of this file.
	Link    []byte      `json:"link,omitempty"`
	Same    []byte      `json:"same,omitempty"`
	Size    int64       `json:"size,omitempty"`
	Extents [][2]int64  `json:"extents,omitempty"` // offsets and lengths
	Xattrs  [][2][]byte `json:"xattrs,omitempty"`
}

// walk visits what is in the current directory, by name, from inside each
// directory: a guest can make paths longer than the kernel takes.
func walk(path string, visit func(path, name string, st *unix.Stat_t) error, up func() error) error {
	dir, err := os.Open(".")
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(0)
	if err := errors.Join(err, dir.Close()); err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		var st unix.Stat_t
		if err = unix.Lstat(name, &st); err == unix.ENOENT {
			continue
		} else if err == nil {
			err = visit(path, name, &st)
		}
		if err == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR {
			if err = unix.Chdir(name); err == nil {
				if len(path) > 64<<10 {
					return fault.TooLarge.Errorf("the disk has a path of more than 64 KiB, at %.100q", path)
				}
				err = errors.Join(walk(path+name+"/", visit, up), unix.Chdir(".."), up())
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func measure(dir string) (size int64, err error) {
	if err := confine(dir); err != nil {
		return 0, err
	}
	linked := map[uint64]bool{}
	err = walk("/", func(_, _ string, st *unix.Stat_t) error {
		if !linked[st.Ino] {
			size += max(st.Blocks*512, 1024) // an empty file takes an inode
		}
		if st.Nlink > 1 {
			linked[st.Ino] = true
		}
		return nil
	}, func() error { return nil })
	return size, err
}

// maxLinkNames bounds the paths that pack remembers for files with several names.
const maxLinkNames = 256 << 20

// pack writes no more than a disk of this quota can need, however a guest has arranged it.
func pack(dir, file string, quota int64) error {
	most := uint64(2*quota + 64<<20)
	if err := unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: most, Max: most}); err != nil {
		return err
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := confine(dir); err != nil {
		return err
	}
	w := bufio.NewWriterSize(struct{ io.Writer }{f}, 1<<20)
	_, _ = w.WriteString(archiveFormat)
	out, firstNames, remembered := json.NewEncoder(w), map[uint64]string{}, 0
	err = walk("/", func(path, name string, st *unix.Stat_t) error {
		e := entry{Name: []byte(name), Mode: st.Mode, UID: st.Uid, GID: st.Gid, Modified: st.Mtim.Nano()}
		kind := st.Mode & unix.S_IFMT
		if first, seen := firstNames[st.Ino]; seen {
			e.Same = []byte(first)
			return out.Encode(e)
		} else if st.Nlink > 1 && kind != unix.S_IFDIR {
			if remembered += len(path + name); len(path+name) >= unix.PathMax || remembered > maxLinkNames {
				return fault.TooLarge.Errorf("the disk has a hard link at a path of 4 KiB or more, or millions of them, at %.100q; remove it", path)
			}
			firstNames[st.Ino] = path + name
		}
		e.Xattrs = xattrs(name)
		switch kind {
		case unix.S_IFREG:
			return packFile(e, out, w)
		case unix.S_IFLNK:
			target, err := os.Readlink(name)
			e.Link = []byte(target)
			return errors.Join(err, out.Encode(e))
		case unix.S_IFDIR, unix.S_IFCHR: // the only device that a guest can make is an overlay's whiteout
			return out.Encode(e)
		}
		return nil
	}, func() error { return out.Encode(entry{Up: true}) })
	return errors.Join(err, w.Flush())
}

func xattrs(name string) (list [][2][]byte) {
	size, _ := unix.Llistxattr(name, nil)
	if size <= 0 {
		return nil
	}
	names, value := make([]byte, size), make([]byte, 64<<10)
	size, _ = unix.Llistxattr(name, names)
	for key := range strings.SplitSeq(string(names[:max(size, 0)]), "\x00") {
		if n, err := unix.Lgetxattr(name, key, value); err == nil && key != "security.selinux" { // that one is the host's
			list = append(list, [2][]byte{[]byte(key), slices.Clone(value[:n])})
		}
	}
	return list
}

func packFile(e entry, out *json.Encoder, w io.Writer) error {
	f, err := os.OpenFile(string(e.Name), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	extents, size, err := hostfs.Extents(f)
	if e.Size = size; err != nil {
		return err
	}
	for _, extent := range extents {
		e.Extents = append(e.Extents, [2]int64{extent.Start, extent.Size})
	}
	err = out.Encode(e)
	for i := 0; i < len(e.Extents) && err == nil; i++ {
		_, err = io.CopyN(w, io.NewSectionReader(f, e.Extents[i][0], e.Extents[i][1]), e.Extents[i][1])
	}
	return err
}

func unpack(file, dir string) error {
	// Any user of a guest may write at the top of a volume.
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	if file != "" {
		f, err := os.Open(file)
		if err != nil {
			return err
		}
		defer f.Close()
		r := bufio.NewReaderSize(f, 1<<20)
		if format, _ := r.ReadString('\n'); format != archiveFormat {
			return fault.Unsupported.Errorf("the saved disk is in a format that this forkpen does not read (%.40q); run a newer one", format)
		}
		if err := confine(dir); err != nil {
			return err
		}
		if err := unpackDir(r); err != io.EOF {
			return fmt.Errorf("restore the saved disk: %w", cmp.Or(err, errors.New("it ends too early")))
		}
	}
	return nil
}

// unpackDir fills the current directory, up to an entry with Up or io.EOF.
func unpackDir(r *bufio.Reader) error {
	for {
		var e entry
		line, err := r.ReadBytes('\n')
		if err == nil {
			err = json.Unmarshal(line, &e)
		}
		if err != nil || e.Up {
			return err
		}
		if e.Same != nil {
			err = os.Link(string(e.Same), string(e.Name))
		} else if err = e.make(r); err == nil {
			err = e.setAttributes()
		}
		if err != nil {
			return fmt.Errorf("%.100q: %w", e.Name, err)
		}
	}
}

func (e entry) make(r *bufio.Reader) error {
	name := string(e.Name)
	switch e.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		if err := cmp.Or(unix.Mkdir(name, 0o700), unix.Chdir(name)); err != nil {
			return err
		}
		return errors.Join(unpackDir(r), unix.Chdir(".."))
	case unix.S_IFLNK:
		return unix.Symlink(string(e.Link), name)
	case unix.S_IFCHR:
		return unix.Mknod(name, unix.S_IFCHR, 0)
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	for _, extent := range e.Extents {
		for at, end := extent[0], extent[0]+extent[1]; at < end; {
			data, err := r.Peek(int(min(end-at, int64(r.Size()))))
			if err != nil {
				return io.ErrUnexpectedEOF
			}
			if _, err := f.WriteAt(data, at); err != nil {
				return err
			}
			n, _ := r.Discard(len(data))
			at += int64(n)
		}
	}
	return f.Truncate(e.Size)
}

// setAttributes sets the owner first, since that clears setuid and capabilities.
func (e entry) setAttributes() error {
	name := string(e.Name)
	err := unix.Lchown(name, int(e.UID), int(e.GID))
	if err == nil && e.Mode&unix.S_IFMT != unix.S_IFLNK {
		err = unix.Chmod(name, e.Mode&0o7777)
	}
	for _, pair := range e.Xattrs {
		err = errors.Join(err, unix.Lsetxattr(name, string(pair[0]), pair[1], 0))
	}
	at := unix.NsecToTimespec(e.Modified)
	return errors.Join(err, unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW))
}
