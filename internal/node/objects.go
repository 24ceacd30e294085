package node

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/forkpen/forkpen/internal/capture"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// Objects implements Node.
func (n *Local) Objects(ctx context.Context, withSizes bool) (list []*pb.Object, _ error) {
	add := func(kind pb.Object_Kind, id string, size func() int64) {
		o := &pb.Object{Kind: kind, Id: id}
		if list = append(list, o); withSizes {
			o.Size = size()
		}
	}
	captures, capturesErr := n.captures.List()
	for _, id := range captures {
		add(pb.Object_KIND_CAPTURE, id, func() int64 { return n.captures.DiskUse(id) })
		list[len(list)-1].UnusedNanos = int64(n.captures.Unused(id))
	}
	for _, id := range n.cachedImages() {
		add(pb.Object_KIND_IMAGE, id, func() int64 { return hostfs.DiskUse(n.Blobs.Path(id)) })
	}
	disks, disksErr := n.disks.List()
	for _, id := range disks {
		add(pb.Object_KIND_DISK, id, func() int64 { return n.disks.DiskUse(ctx, id) })
	}
	runtimes, err := n.Driver.Runtimes()
	for _, r := range runtimes {
		add(pb.Object_KIND_RUNTIME, r.Name, func() int64 { return r.Size })
	}
	if n.VMs != nil && withSizes {
		for what, size := range n.VMs.Kept() {
			add(pb.Object_KIND_VMS, what, func() int64 { return size })
		}
	}
	return list, errors.Join(capturesErr, disksErr, err)
}

// Remove implements Node.
func (n *Local) Remove(ctx context.Context, o *pb.Object) error {
	switch o.Kind {
	case pb.Object_KIND_CAPTURE:
		n.pools.forget(o.Id)
		return n.captures.Remove(o.Id)
	case pb.Object_KIND_DISK:
		err := n.disks.Remove(ctx, o.Id)
		if err == nil {
			n.forgetDisk(o.Id)
		}
		return err
	case pb.Object_KIND_IMAGE:
		n.pools.forget(o.Id)
		return n.Blobs.Forget(o.Id)
	case pb.Object_KIND_MEMORY:
		if err := n.captures.Drop(o.Id, isFilesHalf); !errors.Is(err, capture.ErrMissing) {
			return err
		}
		return nil
	}
	return fmt.Errorf("cannot remove a %s", o.Kind)
}

// Tidy implements Node.
func (n *Local) Tidy(ctx context.Context, now bool) error {
	err := errors.Join(n.disks.Tidy(), n.captures.Settle(ctx, now), n.removeRuntimes(), n.trimImages())
	if n.VMs != nil {
		err = errors.Join(err, n.VMs.Tidy())
	}
	for id := range n.leftovers.Range {
		if failure := n.remove(ctx, id.(string)); failure != nil {
			err = errors.Join(err, fmt.Errorf("remove guest %s: %w", id, failure))
		} else {
			n.leftovers.Delete(id)
		}
	}
	return err
}

// removeRuntimes looks at guests, captures and guests again: one becomes the
// other at any time, but the new is there before the old has gone.
func (n *Local) removeRuntimes() error {
	if !n.installing.TryLock() {
		return nil
	}
	defer n.installing.Unlock()
	unused := func() (names []string, _ error) {
		runtimes, err := n.Driver.Runtimes()
		for _, r := range slices.DeleteFunc(runtimes, func(r driver.Runtime) bool { return r.InUse }) {
			names = append(names, r.Name)
		}
		return names, err
	}
	names, err := unused()
	if err != nil || len(names) == 0 {
		return err
	}
	captures, err := n.captures.List()
	for _, id := range captures {
		m, err := n.captures.Manifest(id)
		if fault.Unsupported.Has(err) {
			return nil // a newer version's, which may need any
		} else if err != nil && !fault.Damaged.Has(err) {
			return err
		}
		if names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(runtimesOf(m), name) }); len(names) == 0 {
			return nil
		}
	}
	still, stillErr := unused()
	if err = errors.Join(err, stillErr); err != nil {
		return err
	}
	for _, name := range names {
		if slices.Contains(still, name) {
			err = errors.Join(err, n.Driver.RemoveRuntime(name))
		}
	}
	return err
}
