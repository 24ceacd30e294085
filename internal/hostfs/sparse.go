//go:build linux

package hostfs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
)

// ErrSource is wrapped when what was to be written could not be read.
var ErrSource = errors.New("read")

// WriteSparse fills an empty file with so many bytes, and leaves holes where those are zeros.
func WriteSparse(f *os.File, from io.Reader, size int64) error {
	block, zeros := make([]byte, 64<<10), make([]byte, 64<<10)
	for at := int64(0); at < size; at += int64(len(block)) {
		block = block[:min(int64(len(block)), size-at)]
		if _, err := io.ReadFull(from, block); err != nil {
			return fmt.Errorf("%w: %w", ErrSource, err)
		} else if bytes.Equal(block, zeros[:len(block)]) {
			continue
		} else if _, err := f.WriteAt(block, at); err != nil {
			return err
		}
	}
	return f.Truncate(size)
}
