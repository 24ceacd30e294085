package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
)

const maxForks = 1000

// ForkOptions say how many copies to make, and of what.
type ForkOptions struct {
	Count int
	// FilesOnly boots each afresh.
	FilesOnly bool
	// Inert is as in a Request.
	Inert bool
	// Timeout sets their first deadline. Labels are laid over the source's.
	Timeout time.Duration
	Labels  map[string]string
}

// A Fork is a new sandbox, or why it could not be made.
type Fork struct {
	Sandbox store.Sandbox
	Err     error
}

// Fork saves a sandbox once and starts copies of it, each with an identity of
// its own. The source goes on. The error is for a fork of which nothing came.
func (s *Service) Fork(ctx context.Context, p tenant.Principal, idOrName string, o ForkOptions) ([]Fork, error) {
	source, err := s.find(ctx, p, tenant.Run, idOrName)
	if err != nil {
		return nil, err
	}
	req := Request{Labels: map[string]string{}, Echo: source.Echo, Timeout: o.Timeout, Lease: source.Lease, Inert: o.Inert}
	maps.Copy(req.Labels, source.Labels)
	maps.Copy(req.Labels, o.Labels)
	if o.Count < 1 || o.Count > maxForks {
		return nil, fault.Invalid.Errorf("a fork makes from 1 to %d sandboxes, not %d", maxForks, o.Count)
	} else if err := req.check(); err != nil {
		return nil, err
	}
	layers, err := s.tenants.Layers(ctx, p.Tenant, p.Lineage)
	family := cmp.Or(source.Family, source.ID)
	if err = first(err, checkForks(s.store.Holdings(ctx, p.Tenant), family, source.Contract.Budget.Forks, o.Count)); err != nil {
		return nil, err
	}
	source, snap, err := s.capture(ctx, source, p.Actor, !o.FilesOnly, true)
	if err != nil {
		return nil, err
	}
	defer s.dropSnapshot(context.WithoutCancel(ctx), snap) //nolint:errcheck // or else it expires
	s.session(source, p.Actor).record("sandbox.forked", p.Actor, map[string]string{"count": fmt.Sprint(o.Count), "memory": fmt.Sprint(snap.Memory)})
	from, err := fromSnapshot(snap, req, layers)
	if err != nil {
		return nil, err
	}
	from.share, from.siblings = sync.OnceValue(func() error { return s.share(ctx, snap) }), map[string]int{}
	forks := make([]Fork, o.Count)
	var wg sync.WaitGroup
	for i := range forks {
		wg.Go(func() { forks[i].Sandbox, forks[i].Err = s.create(ctx, p, req, from) })
	}
	wg.Wait()
	return forks, nil
}
