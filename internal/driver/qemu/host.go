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
	"time"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/image"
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

// A trial finds that out, once for each equipment. Its last three fields are set when done is closed.
type trial struct {
	of equipment
	// rest is how long a failure stands.
	rest time.Duration
	done chan struct{}
	host host
	err  error
	// again is when a failure, which may have been a passing one, is tried again.
	again time.Time
}

const (
	programName = "qemu-system-x86_64"
	// probeTime is many times what a kernel takes under KVM, also where that is nested.
	probeTime = 15 * time.Second
	// Each failure stands four times as long as the last.
	firstRest, longestRest = time.Minute, 4 * time.Hour
)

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

func (d *Driver) host(ctx context.Context, wait bool) (host, error) {
	e, err := d.equipment()
	if err != nil {
		return host{}, err
	}
	t, before := d.trialOf(e)
	switch {
	case t.over():
	case before != nil && (before.err == nil || !wait):
		return before.host, before.err
	case !wait:
		return host{}, driver.ErrUntested
	}
	select {
	case <-t.done:
		return t.host, t.err
	case <-ctx.Done():
		return host{}, ctx.Err()
	}
}

// trialOf starts one if it is time to. It also returns the one that this repeats, if any.
func (d *Driver) trialOf(e equipment) (t, before *trial) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch t = d.last; {
	case t == nil || t.of != e:
		t, d.before = &trial{of: e, rest: firstRest}, nil
	case t.over() && (t.err != nil || t.host.noKVM != nil && !d.config.NoKVM) && time.Now().After(t.again):
		t, d.before = &trial{of: e, rest: min(4*t.rest, longestRest)}, t
	default:
		return t, d.before
	}
	if t.done, d.last = make(chan struct{}), t; d.life.Err() != nil {
		t.err = d.life.Err()
		close(t.done)
		return t, nil
	}
	d.trying.Go(func() {
		defer close(t.done)
		t.host, t.err = d.try(d.life, e)
		t.again = time.Now().Add(t.rest)
	})
	return t, d.before
}

func (t *trial) over() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

func (d *Driver) try(ctx context.Context, e equipment) (h host, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	h.equipment = e
	if h.version, err = versionOf(ctx, e.qemu); err != nil {
		return h, err
	} else if err := d.installKernel(e.kernel); err != nil {
		return h, err
	}
	// A device that opens, and makes a VM, may still fail to run one.
	if d.config.NoKVM {
		h.noKVM = errors.New("the server has --no-kvm")
	} else if _, err = os.Stat("/dev/kvm"); err != nil {
		h.noKVM = errors.New("this machine has no /dev/kvm")
	} else if err := d.probe(ctx, h); errors.Is(err, context.DeadlineExceeded) {
		h.noKVM = fmt.Errorf("a kernel did not boot under KVM within %s", probeTime)
	} else if err != nil {
		h.noKVM = fmt.Errorf("a kernel did not boot under KVM: %w", err)
	}
	if h.noKVM != nil && !d.config.AllowEmulation {
		return h, fault.Unsupported.Errorf("isolation: vm needs KVM, and %v. For tests, a server that is started with --allow-emulation or FORKPEN_ALLOW_EMULATION=1, "+
			"after `forkpen shutdown`, does without; but emulation is no security boundary", h.noKVM)
	}
	return h, nil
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

// emptySpec is enough for the agent to answer, once an empty image is at path.
func emptySpec(path string) driver.Spec {
	return driver.Spec{Image: path, CPUMillis: 1000, Memory: 64 << 20, Disk: 16 << 20, Processes: 16}
}

func (d *Driver) probe(ctx context.Context, h host) error {
	id := "probe-" + ident.New()
	spec := emptySpec(filepath.Join(d.Bundle(id), "empty"))
	g, err := d.boot(ctx, h, id, spec, d.recipeFor(h, spec), agentArgs(spec), func(g *guest) error {
		return errors.Join(image.WriteEmpty(spec.Image), g.makeDisk(ctx, h.mkfs))
	})
	if err != nil {
		return err
	}
	return errors.Join(g.greet(ctx), d.Clear(ctx, g.Guest))
}

// A Report is what Examine found.
type Report struct {
	QEMU, Kernel string
	// NoKVM says why guests are emulated, if they are.
	NoKVM error
	Took  time.Duration
}

// Examine boots an empty image, saves it and restores it, as Start does.
func (d *Driver) Examine(ctx context.Context, empty string) (Report, error) {
	h, err := d.host(ctx, true)
	if err != nil {
		return Report{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 8*probeTime)
	defer cancel()
	start, spec := time.Now(), emptySpec(empty)
	g, err := d.fromBooted(ctx, h, "probe-"+ident.New(), spec, d.recipeFor(h, spec))
	if err != nil {
		return Report{}, err
	}
	err = g.greet(ctx)
	return Report{h.version, h.kernel.Release, h.noKVM, time.Since(start)}, errors.Join(err, d.Clear(ctx, g.Guest))
}

// Ready implements driver.Hypervisor.
func (d *Driver) Ready(ctx context.Context, wait bool) error {
	_, err := d.host(ctx, wait)
	return err
}

// Version implements driver.Driver. It is empty unless the driver is ready.
func (d *Driver) Version() string {
	h, err := d.host(context.Background(), false)
	if err != nil {
		return ""
	}
	return d.recipeFor(h, driver.Spec{}).describe()
}

// Emulates implements driver.Hypervisor.
func (d *Driver) Emulates() bool {
	h, err := d.host(context.Background(), false)
	return err == nil && h.noKVM != nil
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
