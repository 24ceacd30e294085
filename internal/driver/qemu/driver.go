// Package qemu runs guests in QEMU's microvm, under KVM or, where the operator allows it, under emulation.
//
// A machine has three disks: the template's image, the kernel's modules, and an ext4 file
// system of its own, which the host makes and never mounts. Its memory is a private mapping
// of a file, so all that start from one file share what they have not changed.
//
// QEMU is trusted no more than its guest. Package vmm confines it, and what its monitor says is bounded.
package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sync/semaphore"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/flight"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/vmkernel"
	"github.com/forkpen/forkpen/internal/vmm"
	"github.com/forkpen/forkpen/internal/wire"
)

// Config is what a Driver needs besides its site.
type Config struct {
	// QEMU is the path of qemu-system-x86_64. By default it is looked for.
	QEMU string
	// Kernel is the directory that vmkernel.Install fills, also while the driver is in use.
	Kernel string
	// AllowEmulation lets guests start where KVM does not work, or where NoKVM says not to try it.
	AllowEmulation, NoKVM bool
}

// Driver implements driver.Hypervisor.
type Driver struct {
	*site.Site
	config Config

	// life ends at Close, and with it any trial.
	life   context.Context
	end    context.CancelFunc
	trying sync.WaitGroup

	booting flight.Group
	readers *semaphore.Weighted

	mu sync.Mutex
	// last is the newest trial, which may be under way, and before is the one that it repeats.
	last, before *trial
	// using counts the users of each directory below bootedName.
	using map[string]int
}

var _ driver.Hypervisor = (*Driver)(nil)

// New needs nothing of the machine yet.
func New(s *site.Site, config Config) *Driver {
	d := &Driver{Site: s, config: config, using: map[string]int{}, readers: semaphore.NewWeighted(2 * int64(runtime.NumCPU()))}
	d.life, d.end = context.WithCancel(context.Background())
	return d
}

// Close implements driver.Hypervisor.
func (d *Driver) Close() {
	d.mu.Lock()
	d.end()
	d.mu.Unlock()
	d.trying.Wait()
}

// The files of a guest's directory, and of what is saved of it.
const (
	memoryName  = "memory"  // what its memory started as
	devicesName = "devices" // the state of its CPUs and devices
	scratchName = "scratch"
	savedDisk   = driver.FilesPrefix + "vm" // its scratch disk, packed
	initrdName  = "initrd"
	controlName = "control" // the monitor that takes commands
	eventsName  = "events"  // and the one that Wait has
	haltedName  = "halted"  // is there between Halt and Proceed
)

// Start implements driver.Driver.
func (d *Driver) Start(ctx context.Context, id string, spec driver.Spec) (driver.Guest, error) {
	if len(spec.Mounts) > 0 || spec.GPUs != nil || spec.Trace != "" {
		return nil, fault.Unsupported.Errorf("a VM can have no mounts, no GPUs and no record of its executions")
	}
	h, err := d.host(ctx, true)
	if err != nil {
		return nil, err
	}
	var g *guest
	switch r := d.recipeFor(h, spec); {
	case spec.From != nil && spec.From.Memory:
		g, err = d.restore(ctx, h, id, spec, spec.From.Dir)
	case spec.From == nil && spec.DurableDisk == "" && !spec.Alone && d.CheckRuntimes(r.Recipe) == nil:
		g, err = d.fromBooted(ctx, h, id, spec, r)
	default:
		g, err = d.boot(ctx, h, id, spec, r, agentArgs(spec), func(g *guest) error { return g.makeDisk(ctx, h.mkfs) })
	}
	if err != nil {
		return nil, err
	}
	return g, nil
}

// boot starts a kernel, whose first process gets args. makeDisk must make the machine's own.
func (d *Driver) boot(ctx context.Context, h host, id string, spec driver.Spec, r recipe, args []string, makeDisk func(*guest) error) (*guest, error) {
	return d.start(ctx, h, id, spec, r, func(g *guest) (*vmm.Launch, error) {
		launch := g.launch(h)
		launch.Args = append(launch.Args, "-kernel", "/kernel", "-initrd", "/initrd", "-append", r.commandLine(args))
		launch.Shown = map[string]string{"/kernel": filepath.Join(d.RuntimeDir(r.Runtime), vmkernel.KernelName), "/initrd": initrdName}
		return launch, errors.Join(makeDisk(g), g.writeInitrd(), createSparse(g.Path(memoryName), r.RAM))
	})
}

// restore starts a machine that Save has put in dir. Nothing there is needed once it has returned.
func (d *Driver) restore(ctx context.Context, h host, id string, spec driver.Spec, dir string) (*guest, error) {
	r, err := readRecipe(dir)
	if err == nil {
		err = errors.Join(d.CheckRuntimes(r.Recipe), h.runs(r, d.config.AllowEmulation))
	}
	if r.QEMU = h.version; err != nil {
		return nil, err
	}
	return d.start(ctx, h, id, spec, r, func(g *guest) (*vmm.Launch, error) {
		launch := g.launch(h)
		launch.Args = append(launch.Args, "-incoming", fmt.Sprint("fd:", firstFileFD+len(launch.Files)))
		launch.Incoming = filepath.Join(dir, devicesName)
		if info, err := os.Stat(filepath.Join(dir, memoryName)); err != nil || info.Size() != r.RAM {
			return nil, errors.New("its memory is missing or cut short")
		} else if err := os.Link(filepath.Join(dir, memoryName), g.Path(memoryName)); err != nil || spec.DurableDisk != "" {
			return launch, err
		}
		return launch, hostfs.Unpack(g.Path(scratchName), filepath.Join(dir, savedDisk))
	})
}

// start returns once the machine runs.
func (d *Driver) start(ctx context.Context, h host, id string, spec driver.Spec, r recipe, prepare func(*guest) (*vmm.Launch, error)) (_ *guest, err error) {
	g := &guest{driver: d, recipe: r}
	if g.Guest, err = d.Begin(ctx, id, spec); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.Clear(ctx, g.Guest))
		}
	}()
	if err := errors.Join(r.write(g.Path("")), g.limit()); err != nil {
		return nil, err
	}
	launch, err := prepare(g)
	if err != nil {
		return nil, err
	}
	theirs, err := g.openLink()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	exit, err := g.Launch(ctx, d.job(vmm.Job{Launch: launch}), theirs)
	if err != nil {
		return nil, err
	} else if exit.Failed() {
		return nil, site.Failure("QEMU could not be started", exit)
	}
	// QEMU never connects again, so the link must outlive this process.
	if err := d.Keeper.Hold(ctx, id, g.Socket); err != nil {
		return nil, err
	}
	return g, g.awaitRunning(ctx)
}

func (d *Driver) job(j vmm.Job) keeper.Program {
	return keeper.Program{Path: d.Steward(), Args: j.Args()}
}

// openLink returns QEMU's end.
func (g *guest) openLink() (*os.File, error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	g.Socket = os.NewFile(uintptr(fds[0]), "link")
	return os.NewFile(uintptr(fds[1]), "link"), nil
}

func (g *guest) writeInitrd() error {
	first, firstErr := os.ReadFile(filepath.Join(g.driver.RuntimeDir(g.recipe.Runtime), vmkernel.FirstName))
	agent, err := os.ReadFile(g.driver.Steward())
	var own vmkernel.Initramfs
	own.Console()
	own.File(agentPath, 0o555, agent)
	return errors.Join(err, firstErr, os.WriteFile(g.Path(initrdName), append(first, own.Finish()...), 0o444), os.Chmod(g.Path(initrdName), 0o444))
}

const agentPath = wire.AgentMount + "/" + site.AgentName

// Adopt implements driver.Driver.
func (d *Driver) Adopt(ctx context.Context, id string) (_ driver.Guest, err error) {
	g := &guest{driver: d}
	if g.recipe, err = readRecipe(d.Bundle(id)); err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrLost, err)
	}
	if g.Guest, err = d.Find(ctx, id); err != nil {
		return nil, err
	}
	g.Spec = driver.Spec{CPUMillis: g.recipe.CPUMillis, Memory: g.recipe.Memory}
	// The last server may have died as it saved the machine. One that has ended takes no command, and Wait says so.
	ctx, cancel := context.WithTimeout(ctx, adoptionTime)
	defer cancel()
	_ = g.whileStill(ctx, nil)
	return g, nil
}
