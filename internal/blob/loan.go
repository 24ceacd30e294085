package blob

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"strings"

	"github.com/forkpen/forkpen/internal/ident"
)

// A loan is a draft as it is at one time, under an ID that says nothing of its content.
//
// In a bucket it is a patch, since a build lends much the same image at each step: a line with patchFormat, the ID of
// a base and the size, and then each block that differs from the base, after its number as 8 big-endian bytes.
const (
	lentPrefix  = prefix + "lent-"
	basePrefix  = lentPrefix + "base-"
	patchFormat = "forkpen-patch-1"
	blockSize   = 256 << 10
)

// IsLent reports whether an ID is a loan's. Nothing that lasts may refer to one.
func IsLent(id string) bool { return strings.HasPrefix(id, lentPrefix) }

func isPatch(id string) bool { return IsLent(id) && !strings.HasPrefix(id, basePrefix) }

// A base is a blob that a draft is much like.
type base struct {
	id   string
	sums []uint64
}

// The seed is secret, so nobody can make two blocks that are taken for one.
var seed = maphash.MakeSeed()

func blockSums(f *os.File) (sums []uint64, _ error) {
	for block := make([]byte, blockSize); ; {
		n, err := f.ReadAt(block, int64(len(sums))*blockSize)
		if n > 0 {
			sums = append(sums, maphash.Bytes(seed, block[:n]))
		}
		if err == io.EOF {
			return sums, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// Resembles says that the draft is much like a blob, which is held for as long as it is lent.
func (b *Draft) Resembles(id string) { b.base = base{id: id} }

// Lend returns the ID of a loan. The draft must not change until that is removed. hold is called before anything is stored under an ID.
func (b *Draft) Lend(ctx context.Context, hold func(id string) error) (string, error) {
	id := lentPrefix + ident.New()
	if err := hold(id); err != nil {
		return "", err
	} else if !b.store.Shared() {
		return id, os.Link(b.Name(), b.store.Path(id))
	}
	changed, err := b.changes(ctx, hold)
	if err != nil {
		return "", err
	}
	info, err := b.Stat()
	if err != nil {
		return "", err
	}
	return id, b.store.bucket.Put(ctx, keyOf(id), info.Size(), func(w io.Writer) error {
		_, err := fmt.Fprintln(w, patchFormat, b.base.id, info.Size())
		for i := 0; i < len(changed) && err == nil; i++ {
			if err = binary.Write(w, binary.BigEndian, changed[i]); err == nil {
				_, err = io.Copy(w, io.NewSectionReader(b, changed[i]*blockSize, blockSize))
			}
		}
		return err
	})
}

// changes returns the blocks that differ from the base. If those would be most, the draft itself becomes that.
func (b *Draft) changes(ctx context.Context, hold func(id string) error) (changed []int64, err error) {
	if b.base.id != "" && b.base.sums == nil {
		f, err := b.store.Open(ctx, b.base.id)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		if b.base.sums, err = blockSums(f); err != nil {
			return nil, err
		}
	}
	sums, err := blockSums(b.File)
	for i, sum := range sums {
		if i >= len(b.base.sums) || sum != b.base.sums[i] {
			changed = append(changed, int64(i))
		}
	}
	if err != nil || b.base.id != "" && len(changed) <= len(sums)/2 {
		return changed, err
	}
	next := base{basePrefix + ident.New(), sums}
	if err = hold(next.id); err == nil {
		err = b.store.Publish(ctx, next.id, b.File)
	}
	if err == nil {
		b.base = next
	}
	return nil, err
}

// patch makes a loan's file, of what the bucket has under its ID.
func (s *Store) patch(ctx context.Context, id string, to *os.File) error {
	var format, baseID string
	var size int64
	written := map[int64]bool{}
	err := s.bucket.Get(ctx, keyOf(id), func(from io.Reader) error {
		r := bufio.NewReaderSize(from, blockSize)
		if _, err := fmt.Fscanln(r, &format, &baseID, &size); err != nil || format != patchFormat || isPatch(baseID) {
			return ErrDamaged
		}
		for {
			var block int64
			if err := binary.Read(r, binary.BigEndian, &block); err == io.EOF {
				return nil
			} else if err != nil || block < 0 || block > size/blockSize {
				return ErrDamaged
			} else if _, err := io.CopyN(io.NewOffsetWriter(to, block*blockSize), r, min(blockSize, size-block*blockSize)); err != nil {
				return err
			}
			written[block] = true
		}
	})
	if err != nil {
		return err
	}
	from, err := s.Open(ctx, baseID)
	if err != nil {
		return err
	}
	defer from.Close()
	for first, next := int64(0), int64(0); first*blockSize < size; first = next + 1 {
		for next = first; next*blockSize < size && !written[next]; {
			next++
		}
		_, fromErr := from.Seek(first*blockSize, io.SeekStart)
		_, toErr := to.Seek(first*blockSize, io.SeekStart)
		if _, err := io.CopyN(to, from, min(next*blockSize, size)-first*blockSize); err != nil || fromErr != nil || toErr != nil {
			return errors.Join(err, fromErr, toErr)
		}
	}
	return nil
}
