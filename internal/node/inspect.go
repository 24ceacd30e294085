package node

import (
	"context"
	"errors"
	"io"
	"time"

	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

var errDiskGone = errors.New("its scratch disk went with its guest, before that could be read")

// Inspect implements Node.
func (n *Local) Inspect(ctx context.Context, req *pb.InspectRequest, read func(io.Reader) error) error {
	if req.DiskFrom != "" { // the collector removes it
		if _, err := n.makeDisk(ctx, req.Disk, req.Shape.Disk, req.DiskFrom); err != nil {
			return err
		}
	}
	if req.Disk != "" && isVM(req.Shape) {
		return n.readVMDisk(ctx, req.Disk, req.Shape, read)
	} else if req.Disk != "" {
		return n.disks.Export(ctx, req.Disk, read)
	}
	if s, err := n.find(ctx, req.Ref); err == nil {
		s.saving.Lock() // which waits for any sleep that has begun
		defer s.saving.Unlock()
		if s.guest.ctx.Err() == nil {
			s.use.shut(false)
			if !s.guest.inspected.Load() {
				s.unflushed = !s.guest.settle(ctx)
			}
			if err := s.guest.inspect(ctx, read); err != nil || !s.unflushed {
				return err
			}
			return errUnflushed
		}
	}
	if req.Capture == "" {
		return errDiskGone
	}
	// Only a driver reads what it has saved. This guest is given no setup, so none of the sandbox's programs run.
	start := &pb.StartRequest{Shape: req.Shape, Capture: req.Capture}
	if err := n.fetch(ctx, start); err != nil {
		return err
	} else if err := n.boots.Acquire(ctx, 1); err != nil {
		return err
	}
	g, err := n.bootFor(ctx, nil, start, nil)
	if n.boots.Release(1); err != nil {
		return err
	}
	defer n.discard(g)
	return g.export(ctx, read)
}

func (g *guest) inspect(ctx context.Context, read func(io.Reader) error) error {
	halt, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	g.inspected.Store(true)
	err := g.halt(halt)
	if err == nil {
		err = g.export(ctx, read)
	}
	if err != nil && g.ctx.Err() != nil {
		return errDiskGone
	}
	return err
}

func (g *guest) export(ctx context.Context, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeToSave(g.shape))
	defer cancel()
	defer context.AfterFunc(g.ctx, cancel)()
	return g.driver.Export(ctx, read)
}
