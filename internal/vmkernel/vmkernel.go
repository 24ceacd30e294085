// Package vmkernel turns a Linux kernel and its modules into the files that virtual machines boot from.
//
// They are in one directory, which is replaced whole:
//
//	kernel.json   their format, the kernel's release, and a hash of the rest
//	kernel        the kernel, unpacked if QEMU can start it so
//	first.cpio    the part of an initramfs that has wire.FirstModules
//	modules       an EROFS image of all modules but those of hardware, unpacked, with an index
//
// A kernel is the operator's, and is trusted as the server's own programs are.
package vmkernel

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/hostfs"
)

// The files.
const (
	LabelName   = "kernel.json"
	KernelName  = "kernel"
	FirstName   = "first.cpio"
	ModulesName = "modules"
)

const format = 1

// A Label describes an installed kernel.
type Label struct {
	Format  int    `json:"format"`
	Release string `json:"release"`
	// ID is its name as a runtime.
	ID      string `json:"id"`
	Modules int    `json:"modules"`
}

// Read returns the label of the kernel in dir. With none there, the error is os.ErrNotExist.
func Read(dir string) (l Label, _ error) {
	data, err := os.ReadFile(filepath.Join(dir, LabelName))
	if err != nil {
		return l, err
	} else if json.Unmarshal(data, &l) != nil || l.Format != format || len(l.ID) != 32 {
		return l, fmt.Errorf("the kernel in %s is damaged, or is of a newer forkpen; run `forkpen kernel install` again", dir)
	}
	return l, nil
}

// Install puts a kernel in dir, in place of any that is there. source is a Debian
// package, or else a kernel whose modules, if it has any, are in a directory or an initramfs.
func Install(dir, source, modules string) (l Label, err error) {
	draft, err := os.MkdirTemp(filepath.Dir(dir), ".kernel-")
	if err != nil {
		return l, err
	}
	defer os.RemoveAll(draft)
	p, err := gather(source, modules)
	if err != nil {
		return l, err
	}
	l = Label{Format: format, Release: p.release}
	if err = os.WriteFile(filepath.Join(draft, KernelName), p.kernel, 0o644); err == nil {
		l.Modules, err = p.writeModules(draft)
	}
	if err == nil {
		l.ID, err = seal(draft)
	}
	if err != nil {
		return l, err
	}
	data, _ := json.Marshal(l) // has no value that fails
	if err := errors.Join(os.WriteFile(filepath.Join(draft, LabelName), data, 0o644), hostfs.SyncTree(draft)); err != nil {
		return l, err
	}
	if err = os.Rename(draft, dir); errors.Is(err, os.ErrExist) {
		err = unix.Renameat2(unix.AT_FDCWD, draft, unix.AT_FDCWD, dir, unix.RENAME_EXCHANGE)
	}
	return l, errors.Join(err, hostfs.Sync(filepath.Dir(dir)))
}

// seal lets the VMM's user read the files, whatever our umask is, and returns their hash.
func seal(dir string) (string, error) {
	h := sha256.New()
	for _, name := range []string{KernelName, FirstName, ModulesName} {
		f, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return "", err
		}
		_, err = io.Copy(h, f)
		if err := errors.Join(err, f.Chmod(0o444), f.Close()); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%.16x", h.Sum(nil)), nil
}
