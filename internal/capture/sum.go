package capture

import (
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/forkpen/forkpen/internal/hostfs"
)

// A stamp says that a file was read, when, and how it then looked.
type stamp struct {
	at       time.Time
	size     int64
	modified time.Time
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// sum reads no hole: most of a VM's memory is one.
func sum(path string) (File, stamp, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, stamp{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return File{}, stamp{}, err
	}
	extents, size, err := hostfs.Extents(f)
	file, at, buf := File{Name: filepath.Base(path), Size: size}, int64(0), make([]byte, 256<<10)
	for _, e := range append(extents, hostfs.Extent{Start: size}) {
		file.CRC, file.Holes = withZeros(file.CRC, e.Start-at), file.Holes+e.Start-at
		for at = e.Start; at < e.Start+e.Size && err == nil; {
			var n int
			n, err = f.ReadAt(buf[:min(int64(len(buf)), e.Start+e.Size-at)], at)
			file.CRC, at = crc32.Update(file.CRC, castagnoli, buf[:n]), at+int64(n)
		}
	}
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	return file, stamp{time.Now(), info.Size(), info.ModTime()}, err
}

// withZeros is crc32.Update for n zero bytes, each of which multiplies the register by x to the 8th.
func withZeros(crc uint32, n int64) uint32 {
	crc = ^crc
	for power := uint32(1) << (31 - 8); n > 0; n, power = n>>1, multiply(power, power) {
		if n&1 != 0 {
			crc = multiply(crc, power)
		}
	}
	return ^crc
}

// multiply works modulo the CRC's polynomial. The highest bit is the constant term.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a, b = a<<1, b>>1^crc32.Castagnoli*(b&1) {
		product ^= b * (a >> 31)
	}
	return product
}
