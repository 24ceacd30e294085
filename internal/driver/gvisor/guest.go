package gvisor

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/wire"
)

const (
	// overhead is the memory that the sentry, the gofer and the agent may take
	// without it counting against the guest.
	overhead = 32 << 20
	// margin lies between the guest's limit and the host kernel's. It is what a
	// process can take while it is being picked and killed.
	margin = 192 << 20
)

type guest struct {
	*site.Guest
	driver *Driver
	recipe recipe
}

// limit sets all limits but that on CPU.
func (g *guest) limit() error {
	if g.Group == nil {
		return nil
	}
	// The sentry panics at this limit, so it only stands behind the guest's own.
	// A guest process takes a host process, and threads there and in the sentry.
	threads := 512 + 6*g.Spec.Processes
	return errors.Join(g.Lend(0), g.Group.SetThreads(threads))
}

// runsc returns a run of the guest's own runtime, on the guest.
func (g *guest) runsc(args ...string) keeper.Program {
	dir := g.driver.RuntimeDir(g.recipe.Runtime)
	return keeper.Program{
		Path: filepath.Join(dir, runscName),
		Args: slices.Concat([]string{runscName}, g.recipe.Flags, args, []string{g.ID}),
		Env:  []string{"GVISOR_SIDECAR_BINARIES_DIR=" + filepath.Join(dir, sidecarDir)},
	}
}

// launch runs runsc until the agent's process has been started, or restored.
func (g *guest) launch(ctx context.Context) error {
	args := []string{"run", "--detach", "--pid-file=" + g.Path(site.PIDName)}
	if from := g.Spec.From; from != nil && from.Memory {
		args = append([]string{"restore", "--image-path=" + from.Dir}, args[1:]...)
	} else if from != nil {
		args = append(args, "--fs-restore-image-path="+filepath.Join(from.Dir, filesBundle))
	}
	flags, err := g.prepareTrace()
	if err != nil {
		return err
	}
	runsc := g.runsc(append(flags, args...)...)
	if slices.ContainsFunc(g.Spec.Mounts, func(m driver.Mount) bool { return m.Exposed && !m.ReadOnly }) {
		runsc.Env = append(runsc.Env, "FORKPEN_NO_SETID=1")
	}
	exit, err := g.Launch(ctx, runsc, nil)
	if err == nil && exit.Failed() {
		err = site.Failure("gVisor did not start", exit)
	} else if err == nil {
		err = g.checkTrace()
	}
	return err
}

func (g *guest) Link() wire.Link { return wire.Link{File: g.Socket} }

// Wait blames the guest for any end that it could have brought about.
func (g *guest) Wait(ctx context.Context) (driver.Exit, error) {
	return g.AwaitEnd(ctx, "kernel", func(exit keeper.Exit) (contract.Cause, string) {
		if g.Group != nil && g.Group.RefusedThreads() > 0 {
			return contract.GuestFault, fmt.Sprintf("it lifted its limit of %d processes and met the host's", g.Spec.Processes)
		}
		return contract.GuestFault, fmt.Sprintf("its agent or its kernel stopped (%s)", site.Describe(exit))
	})
}

func (g *guest) Meter() driver.Meter {
	if g.Group == nil {
		return nil
	}
	return g
}

var _ driver.Guard = (*guest)(nil)

func (g *guest) Headroom() (int64, error) {
	allowed := g.Spec.Memory + overhead
	charged, err := g.Group.Charged()
	if err != nil || charged < allowed/2 {
		return allowed - charged, err
	}
	held, _, err := g.Group.Memory()
	return allowed - held, err
}

func (g *guest) Lend(bytes int64) error {
	return g.Group.SetMemory(g.Spec.Memory + overhead + margin + bytes)
}

func (g *guest) Runtime() string { return g.recipe.Runtime + " " + g.recipe.Agent }

func (g *guest) Emulated() bool { return false }
