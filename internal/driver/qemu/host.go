package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/vmkernel"
)

// ErrAbsent is wrapped when the machine has not been given what VMs need, as opposed to when that does not work.
var ErrAbsent = errors.New("isolation: vm needs")

func absent(format string, args ...any) error {
	return fault.Unsupported.Errorf("%w %s", ErrAbsent, fmt.Sprintf(format, args...))
}

// equipment is what can be found without running anything.
type equipment struct {
	qemu, mkfs string
	changed    int64 // when QEMU's file last was
	kernel     vmkernel.Label
}

// A host is what the machine was found to be able to do.
type host struct {
	equipment
	version string // QEMU's
	// noKVM says why guests are emulated, if they are.
	noKVM error
}

const programName = "qemu-system-x86_64"

func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	for _, dir := range []string{"/usr/bin", "/usr/sbin", "/sbin"} {
		if err != nil && !strings.Contains(name, "/") {
			path, err = exec.LookPath(filepath.Join(dir, name))
		}
	}
	return path, err
}

func (d *Driver) equipment() (e equipment, err error) {
	if runtime.GOARCH != "amd64" {
		return e, absent("an x86-64 machine, since QEMU has no microvm for %s", runtime.GOARCH)
	}
	var info os.FileInfo
	if e.qemu, err = findProgram(cmp.Or(d.config.QEMU, programName)); err == nil {
		if e.qemu, err = filepath.EvalSymlinks(e.qemu); err == nil {
			info, err = os.Stat(e.qemu)
		}
	}
	if err != nil {
		return e, absent("QEMU, and the server has no %s; its operator can install it, on Debian with `apt install qemu-system-x86`", cmp.Or(d.config.QEMU, programName))
	}
	e.changed = info.ModTime().UnixNano()
	if e.mkfs, err = findProgram("mkfs.ext4"); err != nil {
		return e, absent("mkfs.ext4, and the server has none; its operator can install e2fsprogs")
	}
	if e.kernel, err = vmkernel.Read(d.config.Kernel); errors.Is(err, os.ErrNotExist) {
		return e, absent("a kernel, and the server has none; its operator can run `forkpen kernel install`")
	} else if err != nil {
		return e, fault.Unsupported.Errorf("%w", err)
	}
	return e, nil
}

func versionOf(ctx context.Context, qemu string) (string, error) {
	out, err := exec.CommandContext(ctx, qemu, "-version").Output()
	var major, minor, patch int
	if _, scanErr := fmt.Sscanf(string(out), "QEMU emulator version %d.%d.%d", &major, &minor, &patch); err != nil || scanErr != nil {
		return "", fault.Unsupported.Errorf("isolation: vm needs QEMU, and %s does not answer -version as that does", qemu)
	}
	version := fmt.Sprintf("%d.%d.%d", major, minor, patch)
	if major*100+minor < 702 {
		return "", fault.Unsupported.Errorf("isolation: vm needs QEMU 7.2 or later, and the server has %s", version)
	}
	return version, nil
}

// installKernel makes it a runtime, which stays for as long as any memory needs it.
func (d *Driver) installKernel(k vmkernel.Label) error {
	d.Keep("kernel", k.ID)
	dir := d.RuntimeDir(k.ID)
	if _, err := os.Stat(dir); err == nil { // it may have come from a backup or a bucket, and QEMU's user opens this one itself
		return os.Chmod(filepath.Join(dir, vmkernel.KernelName), 0o444)
	}
	draft := filepath.Join(d.Dir, bootedName, "kernel-"+ident.New())
	defer d.use(draft)()
	defer os.RemoveAll(draft)
	err := os.MkdirAll(draft, 0o700)
	for _, name := range []string{vmkernel.KernelName, vmkernel.FirstName, vmkernel.ModulesName, vmkernel.LabelName} {
		from, to := filepath.Join(d.config.Kernel, name), filepath.Join(draft, name)
		if from, _ = filepath.EvalSymlinks(from); err == nil && os.Link(from, to) != nil {
			err = errors.Join(hostfs.CopySparse(to, from), os.Chmod(to, 0o444))
		}
	}
	if now, _ := vmkernel.Read(d.config.Kernel); err == nil && now != k {
		return fault.Unavailable.Errorf("the kernel has just been replaced; try again")
	} else if err = cmp.Or(err, hostfs.SyncTree(draft)); err != nil {
		return fmt.Errorf("install the kernel: %w", err)
	}
	return errors.Join(os.Rename(draft, dir), hostfs.Sync(filepath.Dir(dir)))
}

// runs says why memory that was saved under a recipe cannot go on here, if it cannot.
func (h host) runs(r recipe, allowEmulation bool) error {
	if r.Emulated && !allowEmulation {
		return errors.New("it was saved under emulation, which this server does not allow")
	} else if !r.Emulated && h.noKVM != nil {
		return fmt.Errorf("it was saved under KVM, and %v", h.noKVM) //nolint:errorlint // its class is not ours
	}
	// QEMU would go on, until a program used what the CPU lacks.
	here := hostCPU()
	if i := slices.IndexFunc(r.CPU.Features, func(f string) bool { return !slices.Contains(here.Features, f) }); i >= 0 && !r.Emulated {
		return fmt.Errorf("it was saved on a CPU that has %.40s, which this one lacks", r.CPU.Features[i])
	} else if r.Emulated && max(r.CPU.CounterKHz-here.CounterKHz, here.CounterKHz-r.CPU.CounterKHz) > here.CounterKHz/100 {
		return errors.New("it was emulated on a CPU of another speed, and its clock would be wrong")
	}
	return nil
}

// dirs are those that QEMU, its libraries and its firmware are in.
func (h host) dirs() []string {
	dirs := []string{"/usr", "/lib", "/lib64", "/etc/ld.so.cache"}
	if prefix := filepath.Dir(filepath.Dir(h.qemu)); !strings.HasPrefix(h.qemu, "/usr/") {
		if dirs = append(dirs, h.qemu); prefix != "/" {
			dirs = append(dirs, prefix+"/lib", prefix+"/lib64", prefix+"/share")
		}
	}
	return dirs
}
