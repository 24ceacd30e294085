package capture

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"sync"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
)

// Chunks end where their content says, so an insertion moves no boundary but
// its own. They have about 12 KiB: a changed page costs little more than itself.
const (
	minChunk     = 4 << 10
	maxChunk     = 64 << 10
	boundaryBits = 13
)

// A hash is the start of a SHA-256. A guest picks the bytes, so it must not be able to pick the hash.
type hash [20]byte

type chunk struct {
	hash hash
	size uint32
}

// An index file has this for each chunk, and then a CRC-32C of them all.
const indexRow = len(hash{}) + 4

var gear = sync.OnceValue(func() (table *[256]uint64) {
	random := rand.NewChaCha8([32]byte{})
	table = new([256]uint64)
	for i := range table {
		table[i] = random.Uint64()
	}
	return table
})

// boundary returns the length of the first chunk of data.
func boundary(data []byte) int {
	table, rolling := gear(), uint64(0)
	for i := minChunk; i < len(data); i++ {
		if rolling = rolling<<1 + table[data[i]]; rolling>>(64-boundaryBits) == 0 {
			return i + 1
		}
	}
	return len(data)
}

// writeIndex cuts a plain capture into chunks, and checks it on the way: others are about to depend on it.
func (s *Store) writeIndex(ctx context.Context, id string, m Manifest) error {
	var index []byte
	for _, file := range m.Files {
		f, err := os.Open(s.path(id, filesName, file.Name))
		if err != nil {
			return fault.Damaged.Errorf("is damaged: %w", err)
		}
		r, got := bufio.NewReaderSize(f, 1<<20), File{Name: file.Name}
		for err == nil {
			var data []byte
			if data, err = r.Peek(maxChunk); len(data) > 0 && (err == nil || err == io.EOF) {
				data = data[:boundary(data)]
				sum := sha256.Sum256(data)
				index = binary.LittleEndian.AppendUint32(append(index, sum[:len(hash{})]...), uint32(len(data)))
				got.Size, got.CRC = got.Size+int64(len(data)), crc32.Update(got.CRC, castagnoli, data)
				_, _ = r.Discard(len(data))
				err = ctx.Err()
			}
		}
		if _ = f.Close(); err != io.EOF {
			return err
		} else if !got.same(file) {
			return fault.Damaged.Errorf("is damaged: %s does not match its checksum", file.Name)
		}
	}
	return hostfs.WriteFile(s.path(id, indexName), binary.LittleEndian.AppendUint32(index, crc32.Checksum(index, castagnoli)), 0o600)
}

// readIndex returns the chunks of each file.
func (s *Store) readIndex(id string, m Manifest) ([][]chunk, error) {
	damaged := fault.Damaged.Errorf("is damaged: its files are gone, and their index cannot be read")
	data, err := os.ReadFile(s.path(id, indexName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	end := len(data) - 4
	if end < 0 || crc32.Checksum(data[:end], castagnoli) != binary.LittleEndian.Uint32(data[end:]) {
		return nil, damaged
	}
	files := make([][]chunk, len(m.Files))
	for i, file := range m.Files {
		for left := file.Size; left > 0; data = data[indexRow:] {
			if len(data) < indexRow {
				return nil, damaged
			}
			c := chunk{hash(data), binary.LittleEndian.Uint32(data[len(hash{}):])}
			files[i], left = append(files[i], c), left-int64(c.size)
		}
	}
	return files, nil
}
