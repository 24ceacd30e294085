package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// on returns the node that a sandbox is on.
func (s *Service) on(sb store.Sandbox) node.Node { return s.fleet.Node(sb.Node) }

func wantOf(sb store.Sandbox) fleet.Want {
	return fleet.Want{Isolation: sb.Contract.Isolation, Memory: int64(sb.Contract.Resources.Memory), GPUs: int64(sb.Contract.Resources.GPUs.Int()), Image: sb.Image}
}

// place calls commit for a node that suits, with a tenant's volumes there, and for another if that one has no room after all.
func (s *Service) place(ctx context.Context, tenantID string, mounts []contract.Mount, w *fleet.Want, commit func(fleet.Spot) error) error {
	var volumes []string
	for _, m := range mounts {
		if m.Volume != "" && s.fleet.Clustered() {
			v, err := s.volumes.ForMount(ctx, tenant.Acting(tenantID, serverActor), m.Volume)
			if volumes = append(volumes, v.ID); err != nil {
				return err
			}
		}
	}
	want := func() (fleet.Want, error) { return s.volumes.Anchor(ctx, *w, volumes) }
	return s.fleet.Place(ctx, want, func(at fleet.Spot) error {
		for _, id := range volumes {
			if _, err := s.volumes.Bring(ctx, id, at.Node); err != nil {
				return err
			}
		}
		return commit(at)
	})
}

// reserving has a change take its sandbox's place on a node of a cluster.
func (s *Service) reserving(c store.Change, mounts []contract.Mount) store.Change {
	c.Reserve, c.Mounts = s.fleet.Clustered(), s.fleet.Clustered() && len(mounts) > 0
	return c
}

// startLease is how long a create or a resume has before anyone may undo it. In a cluster nobody else would know that its replica has died, so it is short, and renewed.
func (s *Service) startLease() time.Duration {
	if s.fleet.Clustered() {
		return max(s.fleet.Lease*3/4, 10*time.Second)
	}
	return 15 * time.Minute
}

// boot has a sandbox's node start its guest, which may first have much to fetch.
func (s *Service) boot(ctx context.Context, sb store.Sandbox, req *nodev1.StartRequest) (*nodev1.StartResponse, error) {
	if s.fleet.Clustered() {
		renewing, stop := context.WithCancel(ctx)
		defer stop()
		s.wg.Go(func() {
			for {
				select {
				case <-time.After(s.startLease() / 4):
					_ = s.reschedule(renewing, sb.ID, sb.Revision, s.startLease()) // or else it may be undone, and then loses its race
				case <-renewing.Done():
					return
				}
			}
		})
	}
	return s.on(sb).Start(ctx, req)
}

// ranUnder notes what a new guest runs under.
func ranUnder(h *store.History, started *nodev1.StartResponse) {
	h.Runtime, h.Machine = started.Runtime, started.Machine
	h.Unlimited, h.Emulated = h.Unlimited || !started.LimitsEnforced, h.Emulated || started.Emulated
}

// shunned reports whether a start has failed only for its node, which is then passed over for now.
func (s *Service) shunned(sb store.Sandbox, err error) bool {
	if !errors.Is(err, node.ErrClosed) && !errors.Is(err, node.ErrAway) {
		return false
	}
	s.fleet.Shun(sb.Node, err)
	return true
}

// vanished is lost for a guest of whose end nothing is known.
func (s *Service) vanished(sb store.Sandbox, detail string) store.Change {
	if s.fleet.Lost(sb.Node) {
		return lost(sb, contract.NodeLost, nodeLost)
	}
	return lost(sb, contract.PlatformFault, detail)
}
