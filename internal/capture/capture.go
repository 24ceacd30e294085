// Package capture stores what was saved of a guest: a few large files that
// never change. A capture is whole and synced, or absent.
//
// Captures come in families, which share what they have in common. The newest
// of a family lies as plain files, ready to restore. The others are lists of
// chunks, whose bytes are in the newest or in the family's packs:
//
//	FAMILY/NAME/manifest    the files, their checksums, and the saver's own notes
//	FAMILY/NAME/index       the chunks of each file, once the family has a second member
//	FAMILY/NAME/files/      the files themselves, until they are packed
//	FAMILY/packs/           compressed chunks that no plain file has
//
// Nothing is changed in place, so a restore can go on reading what is removed.
package capture

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/ident"
)

const (
	version = 1

	manifestName = "manifest"
	indexName    = "index"
	filesName    = "files"
	packsName    = "packs"
	// tempName holds drafts, unpacked copies and what is on its way out. It is emptied at each start.
	tempName = ".tmp"
)

// ErrMissing says that there is no such capture.
var ErrMissing = fault.Damaged.Errorf("is missing")

// A Manifest describes a capture.
type Manifest struct {
	Version int       `json:"version"`
	Created time.Time `json:"created"`
	Files   []File    `json:"files"`
	// Notes are the saver's.
	Notes json.RawMessage `json:"notes"`
}

// A File is one of a capture's.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	CRC  uint32 `json:"crc32c"`
	// Holes is how much of Size took no room when it was saved.
	Holes int64 `json:"holes,omitempty"`
}

func (f File) same(other File) bool { return f.Size == other.Size && f.CRC == other.CRC }

// Size is that of all the files, were they to share nothing.
func (m Manifest) Size() (size int64) {
	for _, f := range m.Files {
		size += f.Size - f.Holes
	}
	return size
}

// A Store keeps captures in a directory, for one process at a time. An ID is "FAMILY/NAME".
type Store struct {
	root string

	mu       sync.Mutex
	families map[string]*family // those in use, or not yet at rest
	scanned  bool               // whether families has had all that an earlier process left
}

// A family's fields are guarded by Store.mu. Lock order: work, then Store.mu.
type family struct {
	// work is held to move or remove chunks, and to read those of a packed capture.
	work     sync.Mutex
	users    int
	restless bool // it may have captures to pack
	members  map[string]*member
}

// A member is what we know of a capture that was used lately.
type member struct {
	readers  int
	dying    bool
	used     time.Time
	unpacked string           // a directory with a plain copy, if it is packed
	trusted  map[string]stamp // by file name
}

// Open opens the store, and removes what an earlier process left unfinished.
func Open(root string) (*Store, error) {
	s := &Store{root: root, families: map[string]*family{}}
	// A saver that outlived the last process may still be writing, so this need not succeed.
	_ = hostfs.EmptyDir(s.path(tempName))
	if err := os.MkdirAll(s.path(tempName), 0o700); err != nil {
		return nil, fmt.Errorf("open the store of snapshots: %w", err)
	}
	return s, nil
}

func (s *Store) path(elem ...string) string { return filepath.Join(s.root, filepath.Join(elem...)) }
func (s *Store) tempPath() string           { return s.path(tempName, ident.New()) }

var validID = regexp.MustCompile(`^[a-z2-7]{20}/[a-z2-7]{20}$`)

// enter returns a capture's family. The caller must call leave.
func (s *Store) enter(id string) (_ *family, leave func()) {
	name, _, _ := strings.Cut(id, "/")
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.families[name]
	if f == nil {
		f = &family{members: map[string]*member{}}
		s.families[name] = f
	}
	f.users++
	return f, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if f.users--; f.users == 0 && !f.restless && len(f.members) == 0 {
			delete(s.families, name)
		}
	}
}

// member requires Store.mu.
func (f *family) member(id string) *member {
	if f.members[id] == nil {
		f.members[id] = &member{trusted: map[string]stamp{}}
	}
	return f.members[id]
}

// A Draft is a capture that is being written.
type Draft struct {
	// Dir is where its files go.
	Dir   string
	store *Store
}

// Create starts a capture. The caller must Discard it, also after Commit.
func (s *Store) Create() (*Draft, error) {
	d := &Draft{filepath.Join(s.tempPath(), filesName), s}
	return d, os.MkdirAll(d.Dir, 0o700)
}

// Discard removes the draft unless it was committed.
func (d *Draft) Discard() { _ = os.RemoveAll(filepath.Dir(d.Dir)) }

// Commit stores the draft. Without sync, it is only for this run of the machine.
func (d *Draft) Commit(id string, notes any, sync bool) (m Manifest, err error) {
	if !validID.MatchString(id) {
		return m, fmt.Errorf("%q is not a capture's ID", id)
	}
	m = Manifest{Version: version, Created: time.Now()}
	entries, err := os.ReadDir(d.Dir)
	if err == nil {
		m.Notes, err = json.Marshal(notes)
	}
	if err != nil {
		return m, err
	}
	// The checksums are taken while the disk works.
	var syncs, sums errgroup.Group
	flush := func(path string) {
		if sync {
			syncs.Go(func() error { return hostfs.Sync(path) })
		}
	}
	m.Files = make([]File, len(entries))
	stamps := make([]stamp, len(entries))
	for i, entry := range entries {
		path := filepath.Join(d.Dir, entry.Name())
		flush(path)
		sums.Go(func() (err error) {
			m.Files[i], stamps[i], err = sum(path)
			return err
		})
	}
	flush(d.Dir)
	top := filepath.Dir(d.Dir)
	if err = sums.Wait(); err == nil {
		data, _ := json.Marshal(m) // has no value that fails
		err = os.WriteFile(filepath.Join(top, manifestName), data, 0o600)
		flush(filepath.Join(top, manifestName))
		flush(top)
	}
	if err = cmp.Or(err, syncs.Wait()); err != nil {
		return m, err
	}

	s := d.store
	f, leave := s.enter(id)
	defer leave()
	s.mu.Lock() // against the removal of the family's directory
	if err = os.MkdirAll(s.path(filepath.Dir(id)), 0o700); err == nil {
		err = os.Rename(top, s.path(id))
	}
	if err == nil {
		f.restless = true
		for i, file := range m.Files {
			f.member(id).trusted[file.Name] = stamps[i]
		}
	}
	s.mu.Unlock()
	if err != nil {
		return m, err
	}
	flush(s.path(filepath.Dir(id)))
	flush(s.root)
	if err = syncs.Wait(); err != nil {
		_ = s.Remove(id)
	}
	return m, err
}

// Manifest reads a capture's.
func (s *Store) Manifest(id string) (m Manifest, _ error) {
	data, err := os.ReadFile(s.path(id, manifestName))
	switch {
	case !validID.MatchString(id) || errors.Is(err, fs.ErrNotExist):
		return m, ErrMissing
	case err != nil:
		return m, err
	case json.Unmarshal(data, &m) != nil || m.Version < 1:
		return m, fault.Damaged.Errorf("is damaged: its manifest cannot be read")
	case m.Version > version:
		return m, fault.Unsupported.Errorf("is in format %d, and this forkpen reads up to %d; run a newer one", m.Version, version)
	}
	return m, nil
}

// Touch says that a capture is about to be used.
func (s *Store) Touch(id string) { _ = os.Chtimes(s.path(id, manifestName), time.Time{}, time.Now()) }

// Unused returns the time since a capture was stored or touched.
func (s *Store) Unused(id string) time.Duration {
	info, err := os.Stat(s.path(id, manifestName))
	if err != nil {
		return 0
	}
	return time.Since(info.ModTime())
}

// List returns every capture's ID, with those whose removal was not finished.
func (s *Store) List() (ids []string, _ error) {
	families, err := os.ReadDir(s.root)
	for _, f := range families {
		if ident.Valid(f.Name()) {
			members, failure := s.membersOf(f.Name())
			ids, err = append(ids, members...), cmp.Or(err, failure)
		}
	}
	return ids, err
}

func (s *Store) membersOf(family string) (ids []string, _ error) {
	entries, err := os.ReadDir(s.path(family))
	for _, entry := range entries {
		if ident.Valid(entry.Name()) {
			ids = append(ids, family+"/"+entry.Name())
		}
	}
	return ids, passing(err)
}

// passing returns err unless it says that something is missing or damaged for
// good. What cannot be read just now must never be taken for lost.
func passing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || fault.Damaged.Has(err) {
		return nil
	}
	return err
}

// DiskUse returns the bytes that a capture takes: its own, and an even part of its family's packs.
func (s *Store) DiskUse(id string) int64 {
	family := filepath.Dir(id)
	shared := hostfs.DiskUse(s.path(family, packsName))
	if shared > 0 {
		members, _ := s.membersOf(family)
		shared /= int64(max(len(members), 1))
	}
	return hostfs.DiskUse(s.path(id)) + shared
}

// Drop removes those files of a capture that keep refuses. It must be alone in its family.
func (s *Store) Drop(id string, keep func(name string) bool) error {
	m, err := s.Manifest(id)
	if err != nil {
		return err
	}
	had := len(m.Files)
	if m.Files = slices.DeleteFunc(m.Files, func(f File) bool { return !keep(f.Name) }); len(m.Files) < had {
		data, _ := json.Marshal(m) // has no value that fails
		if err := hostfs.WriteFile(s.path(id, manifestName), data, 0o600); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(s.path(id, filesName))
	for _, entry := range entries {
		if !keep(entry.Name()) {
			err = errors.Join(err, os.Remove(s.path(id, filesName, entry.Name())))
		}
	}
	return err
}
