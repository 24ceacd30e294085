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
	of   equipment
	done chan struct{}
	host host
	err  error
	// again is when a failure, which may have been a passing one, no longer stands.
	again time.Time
}

const (
	programName = "qemu-system-x86_64"
	// probeTime is many times what a kernel takes under KVM, also where that is nested.
	probeTime    = 15 * time.Second
	retryFailure = time.Minute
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
	d.mu.Lock()
	t := d.last
	if t == nil || t.of != e || t.over() && t.err != nil && wait && time.Now().After(t.again) {
		t = &trial{of: e, done: make(chan struct{})}
		d.last = t
		go func() { // it ends within probeTime
			defer close(t.done)
			t.host, t.err = d.try(context.WithoutCancel(ctx), e)
			t.again = time.Now().Add(retryFailure)
		}()
	}
	d.mu.Unlock()
	if !wait && !t.over() {
		return host{}, driver.ErrUntested
	}
	select {
	case <-t.done:
		return t.host, t.err
	case <-ctx.Done():
		return host{}, ctx.Err()
	}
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
	} else if _, err := d.probe(ctx, h); errors.Is(err, context.DeadlineExceeded) {
		h.noKVM = fmt.Errorf("a kernel did not boot under KVM within %s", probeTime)
	} else if err != nil {
		h.noKVM = fmt.Errorf("a kernel did not boot under KVM: %w", err)
	}
	if h.noKVM != nil && !d.config.AllowEmulation {
		return h, fault.Unsupported.Errorf("isolation: vm needs KVM, and %v; for tests, `forkpen serve --allow-emulation` does without, but emulation is no security boundary", h.noKVM) //nolint:errorlint // its class is not ours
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
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	draft := filepath.Join(d.Dir, bootedName, "kernel-"+ident.New())
	defer os.RemoveAll(draft)
	d.tidying.RLock()
	defer d.tidying.RUnlock()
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

// probe boots an empty image, which is enough for the agent to answer.
func (d *Driver) probe(ctx context.Context, h host) (took time.Duration, _ error) {
	start, id := time.Now(), "probe-"+ident.New()
	spec := driver.Spec{Image: filepath.Join(d.Bundle(id), "empty"), CPUMillis: 1000, Memory: 64 << 20, Disk: 16 << 20, Processes: 16}
	g, err := d.boot(ctx, h, id, spec, d.recipeFor(h, spec), agentArgs(spec), func(g *guest) error {
		return errors.Join(image.WriteEmpty(spec.Image), g.makeDisk(ctx, h.mkfs))
	})
	if err != nil {
		return 0, err
	}
	err = g.greet(ctx)
	return time.Since(start), errors.Join(err, d.Clear(ctx, g.Guest))
}

// A Report is what Examine found.
type Report struct {
	QEMU, Kernel string
	// NoKVM says why guests are emulated, if they are.
	NoKVM error
	Boot  time.Duration
}

// Examine boots a guest as Start would.
func (d *Driver) Examine(ctx context.Context) (r Report, _ error) {
	h, err := d.host(ctx, true)
	ctx, cancel := context.WithTimeout(ctx, 8*probeTime)
	defer cancel()
	if r = (Report{QEMU: h.version, Kernel: h.kernel.Release, NoKVM: h.noKVM}); err == nil {
		r.Boot, err = d.probe(ctx, h)
	}
	return r, err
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
