package vmkernel

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// parts are a kernel, and its modules as they were found.
type parts struct {
	kernel  []byte
	release string
	modules map[string][]byte // by name
	builtin []string
}

const debMagic = "!<arch>\n"

func gather(source, modules string) (*parts, error) {
	data, err := os.ReadFile(source)
	if err != nil {
		return nil, err
	}
	p := &parts{kernel: data, modules: map[string][]byte{}}
	if members, isPackage := bytes.CutPrefix(data, []byte(debMagic)); isPackage && modules != "" {
		return nil, fmt.Errorf("%s is a package, which has its own modules; leave --modules out", source)
	} else if isPackage {
		p.kernel = nil
		if err := p.addPackage(members); err != nil {
			return nil, fmt.Errorf("%s is damaged or cut short (%w); download it again", source, err)
		} else if p.kernel == nil {
			return nil, fmt.Errorf("%s has no boot/vmlinuz; give the package of one release, such as linux-image-RELEASE-cloud-amd64, and not the one that only depends on it", source)
		}
	}
	if p.release = releaseOf(p.kernel); p.release == "" {
		return nil, fmt.Errorf("%s is neither a Debian package of a kernel, nor a Linux kernel for x86-64", source)
	} else if cutShort(p.kernel) {
		return nil, fmt.Errorf("the kernel in %s is cut short; copy it again", source)
	}
	// An unpacked kernel has the names of its drivers in it.
	if p.kernel = unpacked(p.kernel); modules == "" && len(p.builtin) == 0 && !isBzImage(p.kernel) && !bytes.Contains(p.kernel, []byte("virtio-mmio")) {
		return nil, fmt.Errorf("kernel %s has no virtio_mmio built in; give its modules too, as with --modules /lib/modules/%[1]s", p.release)
	} else if modules == "" {
		return p, nil
	}
	if info, err := os.Stat(modules); err == nil && !info.IsDir() {
		return p, p.addInitramfs(modules)
	}
	err = fs.WalkDir(os.DirFS(modules), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return p.addModule(name, func() ([]byte, error) { return os.ReadFile(filepath.Join(modules, name)) })
	})
	if err != nil || len(p.builtin) == 0 {
		return nil, errors.Join(fmt.Errorf("found no modules.builtin in %s; give the directory that has it, such as /lib/modules/%s", modules, p.release), err)
	}
	return p, nil
}

// addInitramfs takes only the modules. Its programs would look for a root file system that a VM does not have.
func (p *parts) addInitramfs(file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	err = readInitramfs(data, func(name string, content []byte) error {
		if _, below, found := strings.Cut(name, "lib/modules/"+p.release+"/"); found {
			return p.addModule(below, func() ([]byte, error) { return content, nil })
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%s cannot be read as an initramfs (%w); give a whole one, which may be packed by zstd, xz or gzip, or the directory of the modules", file, err)
	} else if len(p.builtin) == 0 {
		return fmt.Errorf("%s has no lib/modules/%s/modules.builtin; give that kernel's own initramfs, or the directory of its modules", file, p.release)
	}
	return nil
}

// addPackage takes the members of an ar archive, as deb(5) has them.
func (p *parts) addPackage(members []byte) error {
	const headerSize = 60
	for len(members) >= headerSize {
		size, err := strconv.Atoi(strings.TrimSpace(string(members[48:58])))
		if err != nil || size < 0 || size > len(members)-headerSize {
			break
		} else if bytes.HasPrefix(members, []byte("data.tar")) {
			return p.addFiles(members[headerSize:][:size])
		}
		members = members[min(headerSize+size+size%2, len(members)):]
	}
	return errors.New("it has no whole data.tar")
}

func (p *parts) addFiles(packed []byte) error {
	data, err := decompress(packed)
	for files := tar.NewReader(bytes.NewReader(data)); err == nil; {
		var h *tar.Header
		if h, err = files.Next(); err != nil || h.Typeflag != tar.TypeReg {
			continue
		}
		if _, below, found := strings.Cut(h.Name, "lib/modules/"); strings.HasPrefix(path.Base(h.Name), "vmlinuz") {
			p.kernel, err = io.ReadAll(files)
		} else if found {
			_, below, _ = strings.Cut(below, "/")
			err = p.addModule(below, func() ([]byte, error) { return io.ReadAll(files) })
		}
	}
	if err == io.EOF {
		return nil
	}
	return err
}

// decompress returns data as it is, unless that starts as xz, zstd or gzip does.
func decompress(data []byte) (_ []byte, err error) {
	var r io.Reader
	switch from := bytes.NewReader(data); {
	case bytes.HasPrefix(data, []byte("\xfd7zXZ")):
		r, err = xz.NewReader(from)
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		r, err = gzip.NewReader(from)
	case bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd")):
		var z *zstd.Decoder
		if z, err = zstd.NewReader(from); err == nil {
			defer z.Close()
		}
		r = z
	default:
		return data, nil
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// The offsets in a bzImage's header are those of Linux's Documentation/arch/x86/boot.rst.
func isBzImage(kernel []byte) bool {
	return len(kernel) > 0x250 && string(kernel[0x202:0x206]) == "HdrS"
}

// releaseOf returns "" for what is no kernel.
func releaseOf(kernel []byte) string {
	var banner []byte
	if isBzImage(kernel) {
		banner = kernel[min(0x200+int(binary.LittleEndian.Uint16(kernel[0x20e:])), len(kernel)):]
	} else if f, err := elf.NewFile(bytes.NewReader(kernel)); err == nil && f.Machine == elf.EM_X86_64 && hasPVH(f) {
		for rest, found := kernel, true; found && banner == nil; {
			if _, rest, found = bytes.Cut(rest, []byte("Linux version ")); len(rest) > 0 && '0' <= rest[0] && rest[0] <= '9' {
				banner = rest
			}
		}
	}
	release, _, _ := bytes.Cut(banner[:min(len(banner), 64)], []byte(" "))
	if bytes.ContainsFunc(release, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return ""
	}
	return string(release)
}

// cutShort is for what releaseOf takes for a kernel.
func cutShort(kernel []byte) bool {
	if isBzImage(kernel) { // its size is in units of 16 bytes, rounded up
		return len(kernel)+15 < (int(kernel[0x1f1])+1)*512+16*int(binary.LittleEndian.Uint32(kernel[0x1f4:]))
	}
	f, err := elf.NewFile(bytes.NewReader(kernel))
	return err != nil || slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Off+p.Filesz > uint64(len(kernel)) })
}

// hasPVH looks for the note of the entry point by which QEMU starts an unpacked kernel.
func hasPVH(f *elf.File) bool {
	for _, p := range f.Progs {
		if p.Type == elf.PT_NOTE {
			if notes, _ := io.ReadAll(p.Open()); bytes.Contains(notes, []byte("\x12\x00\x00\x00Xen\x00")) {
				return true
			}
		}
	}
	return false
}

// unpacked spares each boot the kernel's own unpacking, where it can.
func unpacked(kernel []byte) []byte {
	if !isBzImage(kernel) {
		return kernel
	}
	start := (int(kernel[0x1f1])+1)*512 + int(binary.LittleEndian.Uint32(kernel[0x248:]))
	end := start + int(binary.LittleEndian.Uint32(kernel[0x24c:]))
	if end > len(kernel) || end < start+4 {
		return kernel
	}
	for _, payload := range [][]byte{kernel[start : end-4], kernel[start:end]} { // all but gzip have their size added
		if plain, err := decompress(payload); err == nil && !isBzImage(plain) && releaseOf(plain) != "" {
			return plain
		}
	}
	return kernel
}
