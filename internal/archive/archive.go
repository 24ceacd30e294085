// Package archive keeps captures, and the runtimes that their memory needs, in a cluster's bucket.
//
//	captures/FAMILY/NAME/memory    the half of a capture that can be dropped
//	captures/FAMILY/NAME/files     the other half, which is stored last
//	runtimes/NAME
//
// Each is a tar archive under zstd. Its first entry is a header, and its last an HMAC of its key in the bucket and
// of all before. A node runs a runtime, and a capture's recipe, as root: whoever can write to the bucket must not choose those.
package archive

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/forkpen/forkpen/internal/bucket"
	"github.com/forkpen/forkpen/internal/capture"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/hostfs"
)

const (
	capturesDir = "captures/"
	runtimesDir = "runtimes/"
	filesHalf   = "/files"
	memoryHalf  = "/memory"

	keyFormat = "forkpen-archive-key-1 "
)

// A Store is safe for concurrent use. It needs no Key to list or to remove.
type Store struct {
	Bucket *bucket.Bucket
	Key    []byte
}

// OpenKey reads the key at path, and makes one if there is none.
func OpenKey(path string) ([]byte, error) {
	data, err := hostfs.ReadOrCreate(path, func() ([]byte, error) { return []byte(keyFormat + rand.Text() + rand.Text() + "\n"), nil })
	key, ok := strings.CutPrefix(strings.TrimSpace(string(data)), keyFormat)
	if err == nil && (!ok || len(key) < 32) {
		err = fmt.Errorf("%s is not a key that this forkpen reads; restore it", path)
	}
	return []byte(key), err
}

// HasCapture reports whether one is stored whole.
func (s *Store) HasCapture(ctx context.Context, id string) (bool, error) {
	return s.Bucket.Has(ctx, capturesDir+id+filesHalf)
}

// PutCapture stores the files in dir that a manifest names, with its notes.
func (s *Store) PutCapture(ctx context.Context, id, dir string, m capture.Manifest) error {
	var files, memory []string
	for _, f := range m.Files {
		if strings.HasPrefix(f.Name, driver.FilesPrefix) {
			files = append(files, f.Name)
		} else {
			memory = append(memory, f.Name)
		}
	}
	if len(memory) > 0 {
		if err := s.put(ctx, capturesDir+id+memoryHalf, nil, dir, memory); err != nil {
			return err
		}
	}
	return s.put(ctx, capturesDir+id+filesHalf, m.Notes, dir, files)
}

// GetCapture fills dir and returns the notes, or else is capture.ErrMissing. After an error dir must be thrown away.
func (s *Store) GetCapture(ctx context.Context, id, dir string) (notes json.RawMessage, err error) {
	if notes, err = s.get(ctx, capturesDir+id+filesHalf, dir); errors.Is(err, bucket.ErrMissing) {
		return nil, capture.ErrMissing
	} else if err != nil {
		return nil, err
	}
	if _, err = s.get(ctx, capturesDir+id+memoryHalf, dir); errors.Is(err, bucket.ErrMissing) {
		err = nil
	}
	return notes, err
}

// RemoveMemory leaves a capture its files.
func (s *Store) RemoveMemory(ctx context.Context, id string) error {
	return s.Bucket.Remove(ctx, capturesDir+id+memoryHalf)
}

// RemoveCapture deletes one. An unknown one is no error.
func (s *Store) RemoveCapture(ctx context.Context, id string) error {
	if err := s.Bucket.Remove(ctx, capturesDir+id+filesHalf); err != nil {
		return err
	}
	return s.RemoveMemory(ctx, id)
}

// Captures returns the size of each, by its ID, with those that are half stored.
func (s *Store) Captures(ctx context.Context) (map[string]int64, error) {
	halves, err := s.Bucket.List(ctx, capturesDir)
	sizes := map[string]int64{}
	for key, size := range halves {
		sizes[path.Dir(key)] += size
	}
	return sizes, err
}

// PutRuntime stores the directory of a runtime, unless the bucket has it.
func (s *Store) PutRuntime(ctx context.Context, name, dir string) error {
	if has, err := s.Bucket.Has(ctx, runtimesDir+name); has || err != nil {
		return err
	}
	names, err := walk(dir)
	if err != nil {
		return err
	}
	return s.put(ctx, runtimesDir+name, nil, dir, names)
}

// GetRuntime fills dir, or else is bucket.ErrMissing. After an error dir must be thrown away.
func (s *Store) GetRuntime(ctx context.Context, name, dir string) error {
	_, err := s.get(ctx, runtimesDir+name, dir)
	return err
}
