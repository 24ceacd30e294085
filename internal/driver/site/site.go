// Package site is what all drivers of one machine share: the keeper that starts
// their processes, a directory and a cgroup for each guest, and the installed programs.
//
// A guest is one task of the keeper's, its cgroup and its directory, all under its
// ID. So any driver can list and destroy the guests of any other.
package site

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/cgroup"
	"github.com/forkpen/forkpen/internal/keeper"
)

// Config is what a Site needs.
type Config struct {
	// Dir is the drivers' own directory.
	Dir    string
	Keeper *keeper.Client
	// Agent is the path of forkpen-guest.
	Agent string
	// NoLimits allows guests where the keeper has no cgroup.
	NoLimits bool
	// Withdrawn names runtimes under which no memory may be restored.
	Withdrawn []string
}

// A Site has those methods of a driver.Driver that do not depend on the isolation.
type Site struct {
	Config
	// AgentRuntime is the name under which the agent is installed.
	AgentRuntime string
	// current has, by role, the runtimes that a new guest would get.
	current sync.Map
}

// Open installs the agent.
func Open(config Config) (_ *Site, err error) {
	s := &Site{Config: config}
	if err = os.MkdirAll(s.Bundle(""), 0o700); err == nil {
		s.AgentRuntime, err = s.Install(config.Agent, AgentName)
	}
	return s, err
}

// Bundle is a guest's directory.
func (s *Site) Bundle(id string) string { return filepath.Join(s.Dir, "guests", id) }

// group returns id's cgroup, which is nil where there are no limits.
func (s *Site) group(ctx context.Context, id string) (*cgroup.Group, error) {
	info, err := s.Keeper.Ensure(ctx)
	if err != nil || info.Cgroup == nil {
		return nil, err
	}
	return info.Cgroup.Child(id), nil
}

// Destroy implements driver.Driver.
func (s *Site) Destroy(ctx context.Context, id string) error {
	group, err := s.group(ctx, id)
	if err != nil {
		return err
	}
	if group != nil {
		// Dying takes CPU time too.
		_ = group.SetIdle(false)
		_ = group.SetCPU(cgroup.Unlimited)
	}
	// The task is PID 1 of the guest's host processes, and a gofer leaves when it does.
	if err := s.Keeper.Remove(ctx, id); err != nil {
		return err
	}
	if group != nil {
		if err := group.Remove(ctx); err != nil {
			return err
		}
	}
	return os.RemoveAll(s.Bundle(id))
}

// List implements driver.Driver.
func (s *Site) List(ctx context.Context) ([]string, error) {
	info, err := s.Keeper.Ensure(ctx)
	if err != nil {
		return nil, err
	}
	ids, err := s.Keeper.List(ctx)
	if err != nil {
		return nil, err
	}
	if info.Cgroup != nil {
		ids = append(ids, info.Cgroup.Children()...)
	}
	entries, err := os.ReadDir(s.Bundle(""))
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// Clear destroys a guest whose start is over, whatever has become of ctx.
func (s *Site) Clear(ctx context.Context, g *Guest) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	_ = g.Socket.Close()
	return s.Destroy(ctx, g.ID)
}

var errNoCgroup = errors.New("there is no cgroup to hold a sandbox's limits")
