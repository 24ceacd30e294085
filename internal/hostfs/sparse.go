//go:build linux

package hostfs

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// ErrSource is wrapped when what was to be written could not be read.
var ErrSource = errors.New("read")

// holeSize is the least run of zeros that is left as a hole.
const holeSize = 64 << 10

var zeros [holeSize]byte

// WriteData is WriteAt for a part of a file that is a hole, which it leaves one where data has zeros.
func WriteData(f *os.File, data []byte, at int64) error {
	start, end := 0, 0
	for block := range slices.Chunk(data, holeSize) {
		hole := bytes.Equal(block, zeros[:len(block)])
		if hole && end > start {
			if _, err := f.WriteAt(data[start:end], at+int64(start)); err != nil {
				return err
			}
		}
		if end += len(block); hole {
			start = end
		}
	}
	_, err := f.WriteAt(data[start:end], at+int64(start))
	return err
}

// WriteSparse fills an empty file with so many bytes, and leaves holes where those are zeros.
func WriteSparse(f *os.File, from io.Reader, size int64) error {
	block := make([]byte, min(size, 16*holeSize))
	for at := int64(0); at < size; at += int64(len(block)) {
		block = block[:min(int64(len(block)), size-at)]
		if _, err := io.ReadFull(from, block); err != nil {
			return fmt.Errorf("%w: %w", ErrSource, err)
		} else if err := WriteData(f, block, at); err != nil {
			return err
		}
	}
	return f.Truncate(size)
}

// An Extent is a part of a file that is no hole.
type Extent struct{ Start, Size int64 }

// Extents returns a file's, in order, and its size. It moves the file's offset.
func Extents(f *os.File) (list []Extent, size int64, err error) {
	if size, err = f.Seek(0, io.SeekEnd); err != nil {
		return nil, 0, err
	}
	for at := int64(0); at < size; {
		start, err := f.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err == nil {
			at, err = f.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return nil, 0, err
		}
		list = append(list, Extent{start, at - start})
	}
	return list, size, nil
}

// A packed file is this line, its size, and then each extent's start, size and bytes, up to one of no size.
// Numbers have 64 bits, little-endian.
const packedFormat = "forkpen sparse 1\n"

// Pack writes a sparse file to a new one that has no holes, and so costs no more to read, sum or send than its data.
func Pack(to, from string) error {
	return convert(to, from, func(out, in *os.File) error {
		extents, size, err := Extents(in)
		if _, writeErr := out.Write(binary.LittleEndian.AppendUint64([]byte(packedFormat), uint64(size))); err != nil || writeErr != nil {
			return errors.Join(err, writeErr)
		}
		for _, e := range append(extents, Extent{}) {
			if err := errors.Join(binary.Write(out, binary.LittleEndian, e), copyPart(out, in, in, e)); err != nil {
				return err
			}
		}
		return nil
	})
}

// IsPacked reports whether Pack has written a file.
func IsPacked(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	line, _ := bufio.NewReader(io.LimitReader(f, int64(len(packedFormat)))).ReadString('\n')
	return line == packedFormat
}

// Unpack undoes Pack.
func Unpack(to, from string) error {
	return convert(to, from, func(out, in *os.File) error {
		var head struct {
			Format [len(packedFormat)]byte
			Size   int64
		}
		err := binary.Read(in, binary.LittleEndian, &head)
		if err == nil && string(head.Format[:]) != packedFormat {
			return fmt.Errorf("%s is in a format that this forkpen does not read; run a newer one", from)
		}
		for e := (Extent{}); err == nil; {
			if err = binary.Read(in, binary.LittleEndian, &e); err == nil && e.Size == 0 {
				return out.Truncate(head.Size)
			} else if err == nil {
				err = copyPart(out, in, out, e)
			}
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("%s is cut short", from)
		}
		return err
	})
}

// CopySparse copies a file to a new one, with its holes.
func CopySparse(to, from string) error {
	return convert(to, from, func(out, in *os.File) error {
		extents, size, err := Extents(in)
		for i := 0; i < len(extents) && err == nil; i++ {
			if _, err = out.Seek(extents[i].Start, io.SeekStart); err == nil {
				err = copyPart(out, in, in, extents[i])
			}
		}
		return errors.Join(err, out.Truncate(size))
	})
}

// copyPart copies within the kernel. e is where the bytes lie in sparse, which is one of the two.
func copyPart(out, in, sparse *os.File, e Extent) error {
	_, err := sparse.Seek(e.Start, io.SeekStart)
	if err == nil {
		_, err = io.CopyN(out, in, e.Size)
	}
	return err
}

func convert(to, from string, work func(out, in *os.File) error) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(work(out, in), out.Close())
}
