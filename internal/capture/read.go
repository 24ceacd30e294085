package capture

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
)

// trustFor is how long a file that has not changed since it was summed is not
// read again. It is then most likely still in the page cache.
const trustFor = 10 * time.Minute

// A Reader holds a capture as plain files.
type Reader struct {
	Manifest
	Dir string
	// Close lets the files go. Whoever has them open can go on reading.
	Close func()

	store  *Store
	member *member
}

// Read makes a capture's files ready, and unpacks them if need be.
func (s *Store) Read(id string) (_ *Reader, err error) {
	r := &Reader{store: s, Dir: s.path(id, filesName)}
	if r.Manifest, err = s.Manifest(id); err != nil {
		return nil, err
	}
	f, leave := s.enter(id)
	s.mu.Lock()
	r.member, f.restless = f.member(id), true
	dying := r.member.dying
	if !dying {
		r.member.readers++ // from here on, its files stay
	}
	s.mu.Unlock()
	if dying {
		leave()
		return nil, ErrMissing
	}
	r.Close = func() {
		s.mu.Lock()
		r.member.readers--
		r.member.used = time.Now()
		s.mu.Unlock()
		leave()
	}
	if !s.isPlain(id) {
		if r.Dir, err = s.unpack(f, r, id); err != nil {
			r.Close()
			return nil, err
		}
	}
	return r, nil
}

func (s *Store) isPlain(id string) bool {
	_, err := os.Stat(s.path(id, filesName))
	return !errors.Is(err, fs.ErrNotExist)
}

// Verify compares the files that want accepts with their checksums.
func (r *Reader) Verify(want func(name string) bool) error {
	var group errgroup.Group
	for _, file := range r.Files {
		if want(file.Name) {
			group.Go(func() error { return r.verify(file) })
		}
	}
	return group.Wait()
}

func (r *Reader) verify(want File) error {
	path := filepath.Join(r.Dir, want.Name)
	r.store.mu.Lock()
	known := r.member.trusted[want.Name]
	r.store.mu.Unlock()
	if info, err := os.Stat(path); err == nil && time.Since(known.at) < trustFor && info.Size() == known.size && info.ModTime().Equal(known.modified) {
		return nil
	}
	got, seen, err := sum(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault.Damaged.Errorf("is damaged: %s is missing", want.Name)
	case err != nil:
		return fmt.Errorf("cannot be read: %w", err)
	case !got.same(want):
		return fault.Damaged.Errorf("is damaged: %s does not match its checksum", want.Name)
	}
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.member.trusted[want.Name] = seen
	return nil
}

// unpack writes a plain copy, which later readers share. A file whose chunks
// are not all there is left out, for Verify to find: the others may be enough.
func (s *Store) unpack(f *family, r *Reader, id string) (string, error) {
	f.work.Lock()
	defer f.work.Unlock()
	s.mu.Lock()
	dir := r.member.unpacked
	s.mu.Unlock()
	if dir != "" {
		return dir, nil
	}
	chunks, err := s.readIndex(id, r.Manifest)
	if err != nil {
		return "", err
	}
	from, err := s.locate(filepath.Dir(id))
	if err != nil {
		return "", err
	}
	defer from.close()
	dir = s.tempPath()
	err = os.Mkdir(dir, 0o700)
	for i := 0; i < len(r.Files) && err == nil; i++ {
		path := filepath.Join(dir, r.Files[i].Name)
		if err = from.assemble(path, chunks[i]); fault.Damaged.Has(err) {
			err = os.Remove(path)
		}
	}
	if err != nil {
		_ = os.RemoveAll(dir)
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r.member.unpacked = dir
	return dir, nil
}

func (l *locator) assemble(path string, chunks []chunk) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	var pending []byte
	var at int64
	for i, c := range chunks {
		data, err := l.read(c.hash)
		if pending = append(pending, data...); err == nil && (len(pending) >= 1<<20 || i == len(chunks)-1) {
			err = hostfs.WriteData(f, pending, at)
			at, pending = at+int64(len(pending)), pending[:0]
		}
		if err != nil {
			return err
		}
	}
	return f.Truncate(at)
}
