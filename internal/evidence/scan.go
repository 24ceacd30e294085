package evidence

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/receipt"
	"github.com/forkpen/forkpen/internal/steward"
	"github.com/forkpen/forkpen/internal/wire"
)

// The limits of what is kept of one sandbox.
const (
	maxChanges       = 10_000
	maxArtifacts     = 1000
	maxArtifactBytes = contract.GiB
	maxPath          = 1024
	// maxEntries bounds the names that are remembered, for hard links.
	maxEntries = 1_000_000
)

// A scan reads the upper layer of a sandbox's files once.
type scan struct {
	asked    contract.Evidence
	blobs    *blob.Store
	keep     func(*blob.Draft) error
	template fs.FS // nil if it cannot be read
	trust    string
	// room is the most that is read.
	room int64
	// earlier, if set, has missed the contents of some artifacts.
	earlier *scan

	entries   int
	files     map[pathHash]known
	missed    map[pathHash]bool // by the first name
	changes   receipt.Changes
	artifacts []receipt.File
	kept      int64
	// leftOut counts the artifacts that are not kept, and why is for the first. With full, no more can be.
	leftOut   int
	why, full string
}

type pathHash [16]byte

func hashPath(name string) pathHash {
	sum := sha256.Sum256([]byte(path.Join("/", name)))
	return pathHash(sum[:])
}

// known is what all the names of one file share.
type known struct {
	first        pathHash
	kind         byte // as tar has it, or whiteout
	hashed, kept bool
	size         int64
	sum          [sha256.Size]byte
}

const whiteout = 'w'

func (s *scan) read(upper io.Reader) error {
	s.files, s.missed = map[pathHash]known{}, map[pathHash]bool{}
	limited := &io.LimitedReader{R: upper, N: s.room}
	tooMuch := fmt.Errorf("no more than %s is read, and the holes of sparse files count", contract.Size(s.room))
	for archive := tar.NewReader(limited); ; {
		h, err := archive.Next()
		if err == io.EOF {
			if _, err = io.Copy(io.Discard, limited); limited.N > 0 {
				return err
			}
		}
		switch {
		case limited.N == 0:
			return tooMuch
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return err
		case s.entries == maxEntries:
			return fmt.Errorf("it has more than %d files", maxEntries)
		}
		if s.entries++; h.Size >= limited.N {
			return fmt.Errorf("%w; %.100q has %s", tooMuch, path.Join("/", h.Name), contract.Size(h.Size))
		} else if err := s.take(h, archive); err != nil {
			return err
		}
	}
}

// shown is a path as a receipt can have it.
func shown(name string) string {
	if len(name) > maxPath {
		name = name[:maxPath] + "…"
	}
	return strings.ToValidUTF8(name, "\uFFFD")
}

func (s *scan) take(h *tar.Header, content io.Reader) (err error) {
	name, id := path.Join("/", h.Name), hashPath(h.Name)
	file := receipt.File{Path: shown(name)}
	if h.Typeflag == tar.TypeDir {
		// An overlay marks any new directory so, also where there was nothing to hide.
		if file.Change = "emptied"; s.asked.Diff && h.PAXRecords["SCHILY.xattr.trusted.overlay.opaque"] == "y" && s.inTemplate(name) {
			s.changed(file)
		}
		return nil
	} else if _, twice := s.files[id]; twice {
		return fmt.Errorf("it has %.100q twice", name)
	}

	k := known{first: id, kind: h.Typeflag, size: h.Size}
	unread, holes := h.PAXRecords[steward.UnreadSize]
	if h.Typeflag == tar.TypeLink {
		k = s.files[hashPath(h.Linkname)]
	} else if h.Typeflag == tar.TypeChar && h.Devmajor == 0 && h.Devminor == 0 {
		k.kind = whiteout
	} else if holes {
		k.size, _ = strconv.ParseInt(unread, 10, 64)
	}
	wanted := k.kind == tar.TypeReg && s.asked.IsArtifact(file.Path)
	var why string // that it is not kept
	if wanted && file.Path != name {
		why = fmt.Sprintf("a path must be UTF-8, and at most %d bytes", maxPath)
	} else if wanted {
		why = s.noRoom(k)
	}
	if h.Typeflag == tar.TypeReg && !holes {
		missed := s.earlier != nil && s.earlier.missed[s.earlier.files[id].first] && s.noRoom(k) == ""
		if err := s.store(&k, content, wanted && why == "" || missed); err != nil {
			return err
		}
	}
	s.files[id] = k

	if k.hashed {
		file.SHA256 = fmt.Sprintf("%x", k.sum)
	}
	switch file.Size = k.size; {
	case wanted && why == "" && k.kept:
		s.artifacts = append(s.artifacts, file)
	case wanted:
		if why == "" && s.full == "" {
			s.missed[k.first] = true
		}
		s.leftOut, s.why = s.leftOut+1, cmp.Or(s.why, why, s.full, "one is a hard link to a file that could not be read again")
	}
	if file.Change = cmp.Or(changes[k.kind], "special"); h.Typeflag == tar.TypeSymlink {
		file.Target = shown(h.Linkname)
	}
	s.changed(file)
	return nil
}

var changes = map[byte]string{tar.TypeReg: "written", tar.TypeSymlink: "linked", whiteout: "deleted"}

func (s *scan) changed(file receipt.File) {
	if s.asked.Diff && !slices.Contains(wire.BootFiles, file.Path) && !s.isOurs(file) {
		if s.changes.Total++; len(s.changes.Files) < maxChanges {
			s.changes.Files = append(s.changes.Files, file)
		}
	}
}

// isOurs reports whether a file is a store of roots exactly as the boot has left it.
func (s *scan) isOurs(file receipt.File) bool {
	sum := sha256.New()
	if slices.Contains(wire.RootStores, file.Path) && s.template != nil {
		if f, err := s.template.Open(file.Path[1:]); err == nil {
			_, _ = io.CopyN(sum, f, file.Size) // or else the sums differ
			_ = f.Close()
		}
		fmt.Fprintln(sum)
	} else if file.Path != wire.OwnRoots {
		return false
	}
	fmt.Fprint(sum, s.trust)
	return file.SHA256 == fmt.Sprintf("%x", sum.Sum(nil))
}

// noRoom says why a file cannot be one more artifact, if it cannot.
func (s *scan) noRoom(k known) string {
	if len(s.artifacts) >= maxArtifacts || !k.kept && k.size > int64(maxArtifactBytes)-s.kept {
		return fmt.Sprintf("a sandbox keeps %d of them, with %s in all", maxArtifacts, maxArtifactBytes)
	} else if !k.kept {
		return s.full
	}
	return ""
}

// store hashes a file, and with keep makes it a blob.
func (s *scan) store(k *known, content io.Reader, keep bool) (err error) {
	if !keep && !s.asked.Diff {
		return nil
	}
	sum := sha256.New()
	if content = io.TeeReader(content, sum); keep {
		draft, err := s.blobs.Create()
		if err == nil {
			defer draft.Discard()
			_, err = io.Copy(draft, content)
		}
		if err == nil {
			err = s.keep(draft)
		}
		if k.kept = err == nil; fault.DiskFull.Has(err) {
			s.full = "the server's disk is full"
		} else if s.kept += k.size; err != nil {
			return err
		}
	}
	_, err = io.Copy(io.Discard, content)
	k.sum, k.hashed = [sha256.Size]byte(sum.Sum(nil)), true
	return err
}

// inTemplate errs towards yes.
func (s *scan) inTemplate(name string) bool {
	if s.template == nil {
		return true
	}
	_, err := fs.Lstat(s.template, name[1:])
	return !errors.Is(err, fs.ErrNotExist)
}
