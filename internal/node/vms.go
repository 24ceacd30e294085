package node

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/fault"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// timeToFlush is how long a VM can put off its own end.
const timeToFlush = 30 * time.Second

func isVM(shape *pb.Shape) bool { return shape.GetIsolation() == contract.IsolationVM }

// driverFor never takes one isolation for another.
func (n *Local) driverFor(shape *pb.Shape) (driver.Driver, error) {
	switch {
	case shape.Isolation == "" || shape.Isolation == contract.IsolationGVisor:
		return n.Driver, nil
	case isVM(shape) && n.VMs != nil:
		return n.VMs, nil
	}
	return nil, fault.Unsupported.Errorf("this machine cannot enforce isolation: %.40s", shape.Isolation)
}

// checkIsolation says why a guest cannot start here, whatever room there is.
func (n *Local) checkIsolation(ctx context.Context, req *pb.StartRequest) error {
	d, err := n.driverFor(req.Shape)
	if _, traces := d.(driver.Tracer); err == nil && req.Trace && !traces {
		return fault.Unsupported.Errorf("this isolation cannot record what a sandbox executes; take evidence.executions out of the contract")
	} else if err == nil && isVM(req.Shape) {
		return n.VMs.Ready(ctx, true)
	}
	return err
}

func (n *Local) describeVMs(ctx context.Context, status *pb.Status) *pb.Status {
	if n.VMs == nil {
		return status
	}
	if err := n.VMs.Ready(ctx, false); err == nil {
		status.Isolations, status.VmRuntime, status.VmsEmulated = append(status.Isolations, contract.IsolationVM), n.VMs.Version(), n.VMs.Emulates()
	} else if !errors.Is(err, driver.ErrUntested) {
		status.NoVms = err.Error()
	}
	return status
}

// flush has a VM write out its cache, before the host reads its disk. It reports false if a guest that runs would not.
func (g *guest) flush(ctx context.Context) bool { return g.writeOut(ctx, g.agent.Flush) }

// settle is flush for a guest that is not to go on. It is frozen first, so that it acknowledges no later write.
func (g *guest) settle(ctx context.Context) bool {
	return g.writeOut(ctx, func(ctx context.Context) error {
		if g.agent.Freeze(ctx) == nil {
			return nil
		}
		return g.agent.Flush(ctx)
	})
}

func (g *guest) writeOut(ctx context.Context, ask func(context.Context) error) bool {
	if !isVM(g.shape) || g.ctx.Err() != nil || g.halted.Load() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, timeToFlush)
	defer cancel()
	defer context.AfterFunc(g.ctx, cancel)()
	return ask(ctx) == nil
}

var errUnflushed = fault.Conflict.Errorf("its kernel would not write all its files to its disk")

func (n *Local) readVMDisk(ctx context.Context, id string, shape *pb.Shape, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeToSave(shape))
	defer cancel()
	dir, release, err := n.disks.Use(ctx, id)
	if err != nil {
		return err
	}
	defer release()
	return n.VMs.ReadDisk(ctx, dir, read)
}
