package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	guestv1 "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// Samples returns what a running sandbox used between two times, either of which may be zero.
func (s *Service) Samples(ctx context.Context, p tenant.Principal, idOrName string, from, to time.Time) ([]*nodev1.Sample, error) {
	sb, err := s.find(ctx, p, tenant.Read, idOrName)
	if err != nil {
		return nil, err
	}
	return s.samples(ctx, sb, from, to)
}

func (s *Service) samples(ctx context.Context, sb store.Sandbox, from, to time.Time) ([]*nodev1.Sample, error) {
	req := &nodev1.SamplesRequest{Ref: ref(sb)}
	if !from.IsZero() {
		req.FromUnixNano = from.UnixNano()
	}
	if !to.IsZero() {
		req.ToUnixNano = to.UnixNano()
	}
	list, err := s.on(sb).Samples(ctx, req)
	if errors.Is(err, node.ErrUnknown) {
		err = nil // it does not run
	}
	return list, err
}

// Survey lists a running sandbox's processes and ports. Asking is no use of it.
func (s *Service) Survey(ctx context.Context, p tenant.Principal, idOrName string) ([]*guestv1.Sighting, error) {
	sb, err := s.find(ctx, p, tenant.Run, idOrName)
	if err == nil {
		sb, err = s.stillRunning(ctx, sb)
	}
	if err != nil {
		return nil, err
	}
	return s.session(sb, p.Actor).background().Guest.Survey(ctx)
}

// Status describes the machine, or a cluster's nodes together.
func (s *Service) Status(ctx context.Context, p tenant.Principal) (*nodev1.Status, error) {
	if err := tenant.Authorize(p, tenant.Read, p.Tenant); err != nil {
		return nil, err
	}
	status, err := s.fleet.Status(ctx)
	if failures := s.collector.Failures(); err == nil && len(failures) > 0 {
		status.Warnings = append(status.Warnings, fmt.Sprintf("%d clean-ups have failed, and are being tried again; `forkpen du` shows them", len(failures)))
	}
	if err == nil && s.warnings != nil {
		status.Warnings = append(status.Warnings, s.warnings()...)
	}
	return status, err
}

// Health is Status for a caller with no key.
func (s *Service) Health(ctx context.Context) (warnings []string, _ error) {
	status, err := s.Status(ctx, tenant.Local)
	return status.GetWarnings(), err
}

// Census counts the sandboxes, of every tenant, by state.
func (s *Service) Census(ctx context.Context) (map[store.State]int64, error) {
	return s.store.CountSandboxes(ctx, s.fleet.Only())
}

// A Load is what a running sandbox uses.
type Load struct {
	Sandbox      store.Sandbox
	CPUTime      time.Duration
	Memory, Disk int64
}

func (s *Service) awakeAmong(ctx context.Context, tenantID string, ids []string) (awake []store.Sandbox, _ error) {
	if len(ids) == 0 {
		return s.store.AwakeSandboxes(ctx, s.fleet.Only(), tenantID)
	}
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(ids))), maxPage) {
		page, err := s.store.Sandboxes(ctx, tenantID, store.Filter{IDs: some, Limit: maxPage})
		if awake = append(awake, page...); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(awake, func(sb store.Sandbox) bool { return !s.fleet.Reaches(sb.Node) }), nil
}

// Loads returns those of p's sandboxes, or of those among them that have these IDs. Asking is no use of one.
func (s *Service) Loads(ctx context.Context, p tenant.Principal, ids ...string) (loads []Load, _ error) {
	if err := tenant.Authorize(p, tenant.Read, p.Tenant); err != nil {
		return nil, err
	}
	awake, err := s.awakeAmong(ctx, p.Tenant, ids)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = each(awake, func(sb store.Sandbox) error {
		if sb.State != store.Running || tenant.AuthorizeMade(p, tenant.Read, sb.Tenant, sb.Lineage) != nil {
			return nil
		}
		usage, err := s.on(sb).Usage(ctx, ref(sb))
		if err != nil {
			return ctx.Err() // it has only just ended
		}
		load := Load{Sandbox: sb, CPUTime: time.Duration(usage.CpuNanos), Memory: usage.Memory}
		if samples, _ := s.samples(ctx, sb, time.Now().Add(-time.Minute), time.Time{}); len(samples) > 0 {
			load.Disk = samples[len(samples)-1].Disk
		}
		mu.Lock()
		defer mu.Unlock()
		loads = append(loads, load)
		return nil
	})
	return loads, err
}
