package blob

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/bucket"
	"github.com/forkpen/forkpen/internal/flight"
	"github.com/forkpen/forkpen/internal/hostfs"
)

const keyPrefix = "blobs/"

func keyOf(id string) string { return keyPrefix + nameOf(id) }

// A cache knows when the directory's copies were last asked for.
type cache struct {
	fetching flight.Group

	mu   sync.Mutex // held to trim one
	used map[string]time.Time
}

// touch requires c.mu.
func (c *cache) touch(id string) {
	if c.used == nil {
		c.used = map[string]time.Time{}
	}
	c.used[id] = time.Now()
}

// Publish puts a file in the bucket as a blob, if there is a bucket.
func (s *Store) Publish(ctx context.Context, id string, f *os.File) error {
	if !s.Shared() {
		return nil
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return s.bucket.PutFile(ctx, keyOf(id), f, info.Size())
}

// Fetch returns once a blob that the bucket has is at its Path.
func (s *Store) Fetch(ctx context.Context, id string) error {
	if !s.Shared() {
		return nil
	}
	here := func() bool {
		s.cache.mu.Lock()
		defer s.cache.mu.Unlock()
		_, err := os.Stat(s.Path(id))
		if err == nil {
			s.cache.touch(id)
		}
		return err == nil
	}
	if here() {
		return nil
	}
	return s.cache.fetching.Do(ctx, id, func(ctx context.Context) error {
		if here() {
			return nil
		}
		return s.download(ctx, id)
	})
}

func (s *Store) download(ctx context.Context, id string) error {
	draft, err := s.Create()
	if err != nil {
		return err
	}
	defer draft.Discard()
	h := sha256.New()
	if isPatch(id) {
		err = s.patch(ctx, id, draft.File)
	} else {
		err = s.bucket.Get(ctx, keyOf(id), func(r io.Reader) error {
			_, err := io.CopyBuffer(io.MultiWriter(draft, h), r, make([]byte, 1<<20))
			return err
		})
	}
	if errors.Is(err, bucket.ErrMissing) || err == nil && prefix+hex.EncodeToString(h.Sum(nil)) != id && !IsLent(id) {
		return fmt.Errorf("%s in the bucket %w", keyOf(id), ErrDamaged)
	} else if err = errors.Join(err, draft.Chmod(0o400)); err != nil {
		return err
	} else if isPatch(id) { // its sandbox does not outlive the machine's page cache
		return os.Rename(draft.Name(), s.Path(id))
	}
	return hostfs.Commit(draft.File, s.Path(id))
}

// Forget removes the directory's copy of a blob that is the bucket's.
func (s *Store) Forget(id string) error {
	if !s.Shared() {
		return nil
	}
	return s.removeFile(id)
}

// Trim forgets the copies that have not been asked for in so long, but for those that keep accepts.
func (s *Store) Trim(unused time.Duration, keep func(id string) bool) error {
	if !s.Shared() {
		return nil
	}
	local, err := s.Local()
	c := &s.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.used {
		if _, has := local[id]; !has && time.Since(c.used[id]) > unused {
			delete(c.used, id)
		}
	}
	for id := range local {
		if last, known := c.used[id]; !known || keep(id) {
			c.touch(id)
		} else if time.Since(last) >= unused {
			err = errors.Join(err, s.removeFile(id))
		}
	}
	return err
}
