package site

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/forkpen/forkpen/internal/cgroup"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/plain"
)

// A Guest is the host's side of one.
type Guest struct {
	ID   string
	Spec driver.Spec
	// Group is nil without limits.
	Group *cgroup.Group
	// Socket is the host's end of its link.
	Socket *os.File

	site *Site
}

// Begin makes a guest's directory and its cgroup, which has no limits yet. After any later error the caller must Clear it.
func (s *Site) Begin(ctx context.Context, id string, spec driver.Spec) (_ *Guest, err error) {
	g := &Guest{ID: id, Spec: spec, site: s}
	if g.Group, err = s.group(ctx, id); err != nil {
		return nil, err
	} else if g.Group == nil && !s.NoLimits {
		return nil, errNoCgroup
	} else if err := os.Mkdir(g.Path(""), 0o700); err != nil {
		return nil, err
	}
	if g.Group != nil {
		if err := g.Group.Make(); err != nil {
			return nil, errors.Join(err, s.Clear(ctx, g))
		}
	}
	return g, nil
}

// Find returns a guest that an earlier process started, with no Spec, or driver.ErrLost.
func (s *Site) Find(ctx context.Context, id string) (_ *Guest, err error) {
	g := &Guest{ID: id, site: s}
	if g.Group, err = s.group(ctx, id); err != nil {
		return nil, err
	}
	g.Socket, err = s.Keeper.Held(ctx, id)
	if errors.Is(err, keeper.ErrUnknown) || err == nil && g.Socket == nil {
		return nil, driver.ErrLost
	}
	return g, err
}

// Path names a file in the guest's directory.
func (g *Guest) Path(name string) string { return filepath.Join(g.site.Bundle(g.ID), name) }

// PIDName is the file in which a launcher names the process that is the guest.
const PIDName = "pid"

// Launch runs a program in the guest's cgroup and directory, with any extra as its descriptor 3, and returns how that ended.
func (g *Guest) Launch(ctx context.Context, p keeper.Program, extra *os.File) (keeper.Exit, error) {
	p.Dir, p.Cgroup, p.PIDFile = g.Path(""), g.Group, g.Path(PIDName)
	if err := g.site.Keeper.StartWith(g.ID, p, extra); err != nil {
		return keeper.Exit{}, err
	}
	// Not before the fork: the keeper would wait for it at that priority.
	if g.Spec.Urgent != nil && g.Group != nil {
		if err := g.Group.SetIdle(true); err != nil {
			return keeper.Exit{}, err
		}
		go func() {
			select {
			case <-g.Spec.Urgent:
				_ = g.Group.SetIdle(false)
			case <-ctx.Done():
			}
		}()
	}
	return g.site.Keeper.Launched(ctx, g.ID)
}

// Ask runs a program in the guest's directory, for a step in saving something of it. A failure starts with who.
func (g *Guest) Ask(ctx context.Context, who string, p keeper.Program) error {
	k, task := g.site.Keeper, "save-"+ident.New()
	p.Dir = g.Path("")
	if err := k.Start(task, p); err != nil {
		return err
	}
	defer k.Remove(context.WithoutCancel(ctx), task) //nolint:errcheck // or else the next server does
	exit, err := k.Launched(ctx, task)
	switch {
	case err != nil || !exit.Failed():
		return err
	case strings.Contains(exit.Output, syscall.ENOSPC.Error()):
		return syscall.ENOSPC
	}
	return Failure(who+" could not save it", exit)
}

// Activate implements driver.Guest.
func (g *Guest) Activate() error {
	if g.Group == nil {
		return nil
	}
	return errors.Join(g.Group.SetCPU(g.Spec.CPUMillis), g.Group.SetIdle(false))
}

// Usage implements driver.Meter.
func (g *Guest) Usage() (driver.Usage, error) {
	cpu, cpuErr := g.Group.CPU()
	held, cache, err := g.Group.Memory()
	return driver.Usage{CPU: cpu, Memory: held, Cache: cache, OOMKills: g.Group.OOMKills()}, errors.Join(cpuErr, err)
}

// AwaitEnd waits for the guest's process, which is its what. Any end that the guest could have brought about is left for explain.
func (g *Guest) AwaitEnd(ctx context.Context, what string, explain func(keeper.Exit) (contract.Cause, string)) (driver.Exit, error) {
	exit, err := g.site.Keeper.Wait(ctx, g.ID)
	if errors.Is(err, keeper.ErrUnknown) {
		return driver.Exit{Cause: contract.PlatformFault, Detail: "the keeper that held it has ended"}, nil
	} else if err != nil {
		return driver.Exit{}, err
	}
	end := driver.Exit{Log: exit.Output}
	// The counters cover the guest's whole life, so the exit must fit them too.
	killed := exit.Signal == int(syscall.SIGKILL)
	switch {
	case (killed || exit.Code == 128+int(syscall.SIGKILL)) && g.Group != nil && g.Group.OOMKills() > 0:
		end.Cause = contract.OutOfMemory
		end.Detail = fmt.Sprintf("the host's kernel killed it for memory; its limit was %s", contract.Size(g.Spec.Memory))
	case killed || exit.Signal == int(syscall.SIGTERM):
		end.Cause, end.Detail = contract.PlatformFault, "its "+what+" was killed on the host"
	default:
		end.Cause, end.Detail = explain(exit)
	}
	return end, nil
}

// Describe says how a process ended.
func Describe(exit keeper.Exit) string {
	if exit.Signal != 0 {
		return "signal: " + syscall.Signal(exit.Signal).String()
	}
	return fmt.Sprint("status ", exit.Code)
}

// Failure adds to what went wrong how a process ended, and the start of what it wrote.
func Failure(what string, exit keeper.Exit) error {
	lines := strings.SplitN(strings.TrimSpace(exit.Output), "\n", 4)
	return fmt.Errorf("%s (%s): %s", what, Describe(exit), plain.Short(strings.Join(lines[:min(len(lines), 3)], "; "), 2000))
}
