package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/forkpen/forkpen/internal/api/native"
	"github.com/forkpen/forkpen/internal/archive"
	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/disk"
	"github.com/forkpen/forkpen/internal/driver/gvisor"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/store"
)

// standAlone is the ground of a server that has its own machine, and no other.
func (p *process) standAlone(ctx context.Context, db *store.Store) (g ground, err error) {
	if clustered, err := db.Clustered(ctx); err != nil {
		return g, err
	} else if clustered {
		return g, fmt.Errorf("the records in %s are a cluster's; only a replica, with --cluster, can serve them", p.origin("database"))
	}
	if g.blobs, err = blob.Open(p.Home.Path("blobs"), nil); err != nil {
		return g, err
	}
	machine, closeMachine, err := p.openMachine(ctx, g.blobs, nil)
	if err != nil {
		return g, err
	}
	g.machine, g.open = machine, func(*native.API) func() { return func() {} }
	g.begin = func(sandboxes *sandbox.Service) error {
		if err := machine.Serve(ctx, sandboxes); err != nil {
			return err
		}
		return sandboxes.Recover(ctx)
	}
	g.close = func() error {
		select {
		case <-p.quit:
			return closeMachine(true)
		default:
			return closeMachine(false)
		}
	}
	if g.fleet, err = fleet.Single(ctx, machine); err != nil {
		return g, errors.Join(err, g.close())
	}
	return g, nil
}

// openMachine also returns what closes it and, with end, ends its keeper and all its guests.
func (p *process) openMachine(ctx context.Context, blobs *blob.Store, archives *archive.Store) (_ *node.Local, closeMachine func(end bool) error, _ error) {
	k := keeper.NewClient(nodeDir(p.Home))
	machine, err := openNode(ctx, p.Config, k, node.Config{Blobs: blobs, Archives: archives, Log: p.log, Gateway: p.outside, Trust: p.trust})
	if err != nil {
		k.Close()
		return nil, nil, err
	}
	return machine, func(end bool) error {
		if machine.Close(); !end {
			k.Close()
			return nil
		}
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		return k.Quit(ctx)
	}, nil
}

func openNode(ctx context.Context, config Config, k *keeper.Client, c node.Config) (*node.Local, error) {
	runsc, agent, err := findPrograms()
	if err != nil {
		return nil, err
	}
	dir := nodeDir(config.Home)
	s, err := site.Open(site.Config{Dir: dir, Keeper: k, Agent: agent, NoLimits: config.NoLimits, Withdrawn: config.WithdrawnRuntimes})
	if err != nil {
		return nil, err
	}
	d, err := gvisor.New(s, runsc)
	if err != nil {
		return nil, err
	}
	info, err := k.Ensure(ctx)
	if err != nil {
		return nil, err
	}
	if info.Cgroup == nil {
		if !config.NoLimits {
			return nil, fmt.Errorf("CPU and memory limits cannot be enforced here: %s.\n%s\n"+
				"Or go without them: start the server with `forkpen serve --no-limits`, or set FORKPEN_NO_LIMITS=1", info.NoCgroup, cgroupRemedy())
		}
		c.Log.Warn("CPU and memory limits are not enforced", "why", info.NoCgroup)
	}
	c.Dir, c.Driver, c.VMs, c.Cgroup = dir, d, config.hypervisor(s), info.Cgroup
	c.Disks = disk.Config{Dir: config.Home.Path("disks"), Keeper: k, Steward: d.Steward(), Log: c.Log}
	c.CaptureDir, c.Folders, c.Private = config.Home.Path("saved"), config.folders, string(config.Home)
	c.MaxSandboxes, c.MaxQueue, c.QueueTimeout = config.MaxSandboxes, config.MaxQueue, config.QueueTimeout
	c.PoolSize, c.PoolIdle, c.DiskWarning = config.PoolSize, config.PoolIdle, int64(config.diskWarning)
	c.FindGPUs = config.gpuFinder(runsc)
	machine, err := node.Open(ctx, c)
	if err == nil && config.Cluster != "" {
		_ = c.VMs.Ready(ctx, true) // a replica must know before it places anything, and Status has the outcome
	}
	return machine, err
}
