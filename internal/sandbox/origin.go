package sandbox

import (
	"context"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
)

// An origin is what a new sandbox starts from: a template, or a snapshot.
type origin struct {
	contract     contract.Contract
	image, build string
	setup        store.Setup
	// snapshot is empty for a template.
	snapshot store.Snapshot
	memory   bool
	// warm, if set, is the build whose memory it starts with, where its node has that or can make it.
	warm *store.Build
	// For a fork, share puts its snapshot in the bucket, and siblings are as in a fleet.Want.
	share    func() error
	siblings map[string]int
	layers   tenant.Layers
}

func (s *Service) originOf(ctx context.Context, p tenant.Principal, req Request) (origin, error) {
	layers, err := s.tenants.Layers(ctx, p.Tenant, p.Lineage)
	if err != nil {
		return origin{}, err
	}
	if req.Snapshot != "" {
		snap, err := s.usableSnapshot(ctx, p, req.Snapshot)
		if err != nil {
			return origin{}, err
		}
		return fromSnapshot(snap, req, layers)
	}
	if req.Build != nil {
		// A step has the sizes and the open network that every build does, unless a ceiling says less.
		from := fromBuild(*req.Build, req.Contract)
		return from, from.bind(layers, req.Contract, []string{"template", "resources", "budget", "network.mode", "network.limits"})
	}
	if err := layers.Refuse(req.Contract, req.Lenient); err != nil {
		return origin{}, err // before a template is built for it
	}
	asked := layers.Habits().Override(req.Contract)
	b, err := s.templates.Resolve(ctx, p, asked.WithDefaults().Template)
	if err != nil {
		return origin{}, err
	}
	from := fromBuild(b, asked)
	from.contract = from.contract.StopForGPUs(req.Contract)
	if err := from.bind(layers, asked, req.Lenient); err != nil {
		return from, err
	}
	// Memory fits only the mounts that it was saved with. It is made in its owner's name, so a stranger does not pick the size.
	c := from.contract
	mayWarm := tenant.Authorize(p, tenant.Read, b.Tenant) == nil || c.Resources == ownResources(b)
	if b.Start != "" && !c.Durable() && len(c.Mounts) == 0 && !req.cold && mayWarm {
		from.warm, err = &b, s.Admits(ctx, p)
	}
	return from, err
}

// bind refuses what is asked in so many words above a ceiling, and narrows all the rest.
func (from *origin) bind(layers tenant.Layers, asked contract.Contract, lenient []string) error {
	if err := layers.Refuse(asked, lenient); err != nil {
		return err
	}
	from.layers, from.contract = layers, layers.Narrow(from.contract)
	return first(layers.Refuse(contract.Contract{Isolation: from.contract.Isolation}, nil), from.contract.Validate()) // two ceilings may each name one
}

func fromBuild(b store.Build, asked contract.Contract) origin {
	return origin{
		contract: contract.Contract{Resources: b.Resources}.Override(asked).WithDefaults(), image: b.Image, build: b.ID,
		setup: store.Setup{User: b.Config.User, Workdir: b.Config.WorkDir, Env: b.Config.Variables(), Start: b.Start, Ready: b.Ready},
	}
}
