package collect

import (
	"cmp"
	"context"
	"slices"

	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// A Use is the room that one thing takes on the machine's disk.
type Use struct {
	// Kind is that of a store.Holder, or "cache", "artifacts", "jobs", "runtime", "vms" or "garbage".
	store.Holder
	Bytes int64
}

func total(uses []Use) (bytes int64) {
	for _, u := range uses {
		bytes += u.Bytes
	}
	return bytes
}

// Objects lists what the nodes that answer have, and a cluster's bucket.
func (c *Collector) Objects(ctx context.Context, withSizes bool) (all []*nodev1.Object, _ error) {
	for _, id := range c.Fleet.Present() {
		list, err := c.Fleet.Node(id).Objects(ctx, withSizes)
		if all = append(all, list...); err != nil {
			return nil, err
		}
	}
	if c.Archives == nil {
		return all, nil
	}
	archived, err := c.Archives.Captures(ctx)
	for id, size := range archived {
		all = append(all, &nodev1.Object{Kind: nodev1.Object_KIND_CAPTURE, Id: id, Size: size})
	}
	return all, err
}

// Usage lists what is stored, largest first. Only its operator may ask.
func (c *Collector) Usage(ctx context.Context, p tenant.Principal) ([]Use, error) {
	if err := tenant.Authorize(p, tenant.Operate, p.Tenant); err != nil {
		return nil, err
	}
	objects, err := c.Objects(ctx, true)
	if err != nil {
		return nil, err
	}
	bytes := map[store.Holder]int64{}
	for _, o := range objects {
		holders, err := c.holders(ctx, Object{o.Kind, o.Id})
		switch {
		case err != nil:
			return nil, err
		case o.Kind == nodev1.Object_KIND_RUNTIME:
			bytes[store.Holder{Kind: "runtime", ID: o.Id}] += o.Size
		case o.Kind == nodev1.Object_KIND_VMS:
			bytes[store.Holder{Kind: "vms", ID: o.Id}] += o.Size
		case len(holders) == 0:
			bytes[store.Holder{Kind: "garbage", ID: o.Id}] += o.Size
		default:
			bytes[holders[0]] += o.Size
		}
	}
	blobs, err := c.Templates.Uses(ctx)
	for holder, n := range blobs {
		bytes[holder] += n
	}
	var uses []Use
	for holder, n := range bytes {
		uses = append(uses, Use{holder, n})
	}
	slices.SortFunc(uses, func(a, b Use) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.ID, b.ID)) })
	return uses, err
}
