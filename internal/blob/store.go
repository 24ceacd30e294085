// Package blob stores large immutable files under the hash of their content.
// A blob is whole and synced, or absent.
//
// On one machine they lie in a directory. In a cluster they lie in a bucket,
// and each process's directory has copies of those that it has used.
package blob

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/forkpen/forkpen/internal/bucket"
	"github.com/forkpen/forkpen/internal/hostfs"
)

const prefix = "sha256:"

// A Store is safe for concurrent use. Its directory is for one process at a time.
type Store struct {
	root   string
	bucket *bucket.Bucket // nil on one machine
	cache  cache
}

// Open opens the store, and removes what an earlier process left unfinished. from may be nil.
func Open(root string, from *bucket.Bucket) (*Store, error) {
	s := &Store{root: root, bucket: from}
	err := errors.Join(hostfs.EmptyDir(s.TempDir()), os.MkdirAll(filepath.Join(root, "sha256"), 0o700))
	if err != nil {
		return nil, fmt.Errorf("open the blob store: %w", err)
	}
	return s, nil
}

// Shared reports whether other processes have the same blobs.
func (s *Store) Shared() bool { return s.bucket != nil }

// TempDir is scratch space on the store's file system, emptied at each start.
func (s *Store) TempDir() string { return filepath.Join(s.root, "tmp") }

func nameOf(id string) string { return filepath.Base(strings.TrimPrefix(id, prefix)) }

// Path returns where a blob's file is, once it has been fetched.
func (s *Store) Path(id string) string { return filepath.Join(s.root, "sha256", nameOf(id)) }

// ErrDamaged says that a blob is missing, or no longer matches its ID.
var ErrDamaged = errors.New("is missing or damaged")

// Open opens a blob, or else is ErrDamaged or the reason why that is not known.
func (s *Store) Open(ctx context.Context, id string) (*os.File, error) {
	if err := s.Fetch(ctx, id); err != nil {
		return nil, err
	}
	f, err := os.Open(s.Path(id))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s %w", s.Path(id), ErrDamaged)
	}
	return f, err
}

// Has reports whether a blob is stored.
func (s *Store) Has(ctx context.Context, id string) (bool, error) {
	if s.Shared() {
		return s.bucket.Has(ctx, keyOf(id))
	}
	_, err := os.Stat(s.Path(id))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Verify reads a whole blob and compares it with its ID. A copy that differs is fetched again.
func (s *Store) Verify(ctx context.Context, id string) error {
	f, err := s.Open(ctx, id)
	if err != nil {
		return err
	}
	defer f.Close()
	got, _, err := sum(f)
	if err != nil || got == id || IsLent(id) {
		return err
	} else if !s.Shared() {
		return fmt.Errorf("%s %w", f.Name(), ErrDamaged)
	} else if err := s.Forget(id); err != nil {
		return err
	}
	return s.Fetch(ctx, id)
}

// List returns the room that each blob takes, by its ID.
func (s *Store) List(ctx context.Context) (map[string]int64, error) {
	if !s.Shared() {
		return s.Local()
	}
	found, err := s.bucket.List(ctx, keyPrefix)
	sizes := make(map[string]int64, len(found))
	for name, size := range found {
		sizes[prefix+name] = size
	}
	return sizes, err
}

// Local is List for the directory alone.
func (s *Store) Local() (map[string]int64, error) {
	entries, err := os.ReadDir(filepath.Join(s.root, "sha256"))
	sizes := make(map[string]int64, len(entries))
	for _, entry := range entries {
		sizes[prefix+entry.Name()] = hostfs.DiskUse(s.Path(entry.Name()))
	}
	return sizes, err
}

// Remove deletes a blob. Whoever has it open can go on reading it.
func (s *Store) Remove(ctx context.Context, id string) error {
	if err := s.removeFile(id); err != nil || !s.Shared() {
		return err
	}
	return s.bucket.Remove(ctx, keyOf(id))
}

func (s *Store) removeFile(id string) error {
	if err := os.Remove(s.Path(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
