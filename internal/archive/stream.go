package archive

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
)

const (
	version    = 1
	headerName = ".header"
	sealName   = ".seal"
)

type header struct {
	Version int             `json:"version"`
	Notes   json.RawMessage `json:"notes,omitempty"`
}

func (s *Store) newSeal(key string) hash.Hash {
	seal := hmac.New(sha256.New, s.Key)
	fmt.Fprintf(seal, "%q", key)
	return seal
}

// describe comes before an entry's content in the seal.
func describe(seal hash.Hash, h *tar.Header) {
	fmt.Fprintf(seal, "%q %d %q %o %d\n", h.Name, h.Typeflag, h.Linkname, h.Mode, h.Size)
}

// walk returns the files and links below a directory.
func walk(dir string) (names []string, _ error) {
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	return names, err
}

func (s *Store) put(ctx context.Context, key string, notes json.RawMessage, dir string, names []string) error {
	entries, most := make([]*tar.Header, len(names)), int64(1<<20)
	for i, name := range names {
		info, err := os.Lstat(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		entries[i] = &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: int64(info.Mode().Perm()), Size: info.Size()}
		if target, err := os.Readlink(filepath.Join(dir, name)); err == nil {
			entries[i] = &tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
		}
		most += info.Size() + info.Size()/100
	}
	return s.Bucket.Put(ctx, key, most, func(to io.Writer) error {
		z, _ := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false)) // the options are valid
		defer z.Reset(nil)                                                                               // which waits for its writes
		w := sealer{tar.NewWriter(z), s.newSeal(key)}
		first, err := json.Marshal(header{version, notes})
		err = cmp.Or(err, w.addBytes(headerName, first))
		for i := 0; i < len(entries) && err == nil; i++ {
			err = w.addFile(dir, entries[i])
		}
		if err != nil {
			return err
		}
		return cmp.Or(w.addBytes(sealName, w.seal.Sum(nil)), w.Close(), z.Close())
	})
}

type sealer struct {
	*tar.Writer
	seal hash.Hash
}

func (w sealer) begin(h *tar.Header) (io.Writer, error) {
	describe(w.seal, h)
	return io.MultiWriter(w.Writer, w.seal), w.WriteHeader(h)
}

func (w sealer) addBytes(name string, data []byte) error {
	content, err := w.begin(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(data))})
	if err == nil {
		_, err = content.Write(data)
	}
	return err
}

func (w sealer) addFile(dir string, h *tar.Header) error {
	content, err := w.begin(h)
	if err != nil || h.Typeflag != tar.TypeReg {
		return err
	}
	f, err := os.Open(filepath.Join(dir, h.Name))
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.CopyBuffer(content, io.LimitReader(f, h.Size), make([]byte, 1<<20))
	return err
}

func (s *Store) get(ctx context.Context, key, dir string) (notes json.RawMessage, _ error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	err = s.Bucket.Get(ctx, key, func(from io.Reader) error {
		z, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return err
		}
		defer z.Close()
		notes, err = unpack(tar.NewReader(z), s.newSeal(key), root)
		return err
	})
	return notes, err
}

var errSeal = fault.Damaged.Errorf("is damaged in the bucket, or was sealed under another archive.key")

// unpack takes any failure to read for damage. The bucket says so if it was its own.
func unpack(r *tar.Reader, seal hash.Hash, root *os.Root) (json.RawMessage, error) {
	var first header
	for {
		h, err := r.Next()
		if err != nil {
			return nil, errSeal
		} else if h.Name == sealName {
			if sum, _ := io.ReadAll(io.LimitReader(r, 64)); !hmac.Equal(sum, seal.Sum(nil)) {
				return nil, errSeal
			}
			return first.Notes, nil
		}
		describe(seal, h)
		if content := io.TeeReader(r, seal); h.Name != headerName {
			err = extract(root, h, content)
		} else if data, _ := io.ReadAll(io.LimitReader(content, 1<<20)); json.Unmarshal(data, &first) != nil {
			err = errSeal
		} else if first.Version > version {
			err = fault.Unsupported.Errorf("is in format %d in the bucket, and this forkpen reads up to %d; run a newer one", first.Version, version)
		}
		if err != nil {
			return nil, err
		}
	}
}

func extract(root *os.Root, h *tar.Header, content io.Reader) error {
	if !filepath.IsLocal(h.Name) {
		return errSeal
	} else if err := root.MkdirAll(path.Dir(h.Name), 0o755); err != nil {
		return err
	} else if h.Typeflag == tar.TypeSymlink {
		return root.Symlink(h.Linkname, h.Name)
	}
	f, err := root.OpenFile(h.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = hostfs.WriteSparse(f, content, h.Size); errors.Is(err, hostfs.ErrSource) {
		err = errSeal
	}
	return cmp.Or(err, f.Chmod(os.FileMode(h.Mode)&0o755), f.Close())
}
