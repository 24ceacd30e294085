package vmkernel

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"syscall"
)

// An Initramfs is a cpio archive in the form that Linux reads. One may follow another.
type Initramfs struct{ data []byte }

// Dir adds a directory, which must come before what is in it.
func (a *Initramfs) Dir(path string) { a.add(path, syscall.S_IFDIR|0o755, 0, 0, nil) }

// File adds a file of root's.
func (a *Initramfs) File(path string, perm uint32, content []byte) {
	a.add(path, syscall.S_IFREG|perm, 0, 0, content)
}

// Console adds the device that becomes the first process's standard streams.
func (a *Initramfs) Console() {
	a.Dir("/dev")
	a.add("/dev/console", syscall.S_IFCHR|0o600, 5, 1, nil)
}

// Finish returns the archive.
func (a *Initramfs) Finish() []byte {
	a.add("TRAILER!!!", 0, 0, 0, nil)
	return a.data
}

func (a *Initramfs) add(path string, mode, major, minor uint32, content []byte) {
	name := strings.TrimPrefix(path, "/") + "\x00"
	a.data = append(a.data, "070701"...)
	// Inode, mode, owner, group, links, time, size, its file system's device, its own, the name's size, and no checksum.
	for _, field := range []uint32{0, mode, 0, 0, 1, 0, uint32(len(content)), 0, 0, major, minor, uint32(len(name)), 0} {
		a.data = fmt.Appendf(a.data, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name), content} {
		a.data = append(a.data, part...)
		a.data = append(a.data, make([]byte, -len(a.data)&3)...)
	}
}

// readInitramfs visits each regular file. As Linux has it, that is any number of archives with zeros between them, and here only the last may be packed.
func readInitramfs(data []byte, visit func(name string, content []byte) error) (err error) {
	const magicSize, headerSize = 6, 110
	for unpacked := false; ; {
		if data = bytes.TrimLeft(data, "\x00"); len(data) == 0 {
			return nil
		} else if !bytes.HasPrefix(data, []byte("070701")) && !bytes.HasPrefix(data, []byte("070702")) {
			if unpacked {
				return errors.New("it has what is no cpio archive")
			} else if data, err = decompress(data); err != nil {
				return err
			}
			unpacked = true
			continue
		}
		header, _ := hex.DecodeString(string(data[magicSize:min(headerSize, len(data))]))
		if len(header) != (headerSize-magicSize)/2 {
			return errors.New("a header is damaged")
		}
		field := func(i int) int { return int(binary.BigEndian.Uint32(header[4*i:])) }
		mode, size, nameEnd := field(1), field(6), headerSize+field(11)
		start := nameEnd + -nameEnd&3
		if start+size > len(data) {
			return errors.New("it is cut short")
		} else if mode&syscall.S_IFMT == syscall.S_IFREG {
			if err := visit(strings.TrimRight(string(data[headerSize:nameEnd]), "\x00"), data[start:][:size]); err != nil {
				return err
			}
		}
		data = data[start+size:]
	}
}
