package blob

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/ident"
)

// A Draft is a blob that is being written.
type Draft struct {
	*os.File
	store *Store
}

// Create starts a blob. The caller must Discard it, also after Commit.
func (s *Store) Create() (*Draft, error) {
	f, err := os.CreateTemp(s.TempDir(), "blob-")
	if err != nil {
		return nil, err
	}
	return &Draft{f, s}, nil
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

const lentPrefix = prefix + "lent-"

// NewLoan returns an ID that says nothing of a blob's content.
func NewLoan() string { return lentPrefix + ident.New() }

// Lend gives the draft an ID from NewLoan. It must not change until that is removed.
func (b *Draft) Lend(ctx context.Context, id string) error {
	if b.store.Shared() {
		return b.store.Publish(ctx, id, b.File)
	}
	return os.Link(b.Name(), b.store.Path(id))
}

// IsLent reports whether an ID came from NewLoan. Nothing that lasts may refer to one.
func IsLent(id string) bool { return strings.HasPrefix(id, lentPrefix) }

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
