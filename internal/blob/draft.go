package blob

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"

	"github.com/forkpen/forkpen/internal/hostfs"
)

// A Draft is a blob that is being written.
type Draft struct {
	*os.File
	store *Store
	base  base
}

// Create starts a blob. The caller must Discard it, also after Commit.
func (s *Store) Create() (*Draft, error) {
	f, err := os.CreateTemp(s.TempDir(), "blob-")
	if err != nil {
		return nil, err
	}
	return &Draft{File: f, store: s}, nil
}

// Sum syncs the draft and returns the ID and size that it will have.
func (b *Draft) Sum() (id string, size int64, err error) {
	if err := errors.Join(b.Chmod(0o400), b.Sync()); err != nil {
		return "", 0, err
	}
	return sum(b.File)
}

// Commit stores the draft under the ID that Sum gave.
func (b *Draft) Commit(ctx context.Context, id string) error {
	if err := b.store.Publish(ctx, id, b.File); err != nil {
		return err
	}
	return hostfs.Commit(b.File, b.store.Path(id))
}

// Discard removes the draft unless it was committed.
func (b *Draft) Discard() {
	_ = b.Close()
	_ = os.Remove(b.Name())
}

func sum(f *os.File) (string, int64, error) {
	h := sha256.New()
	size, err := io.CopyBuffer(h, io.NewSectionReader(f, 0, 1<<62), make([]byte, 1<<20))
	return prefix + hex.EncodeToString(h.Sum(nil)), size, err
}
