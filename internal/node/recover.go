package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/driver"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

const claimVersion = 1

func (n *Local) claimPath(guest string) string { return filepath.Join(n.Dir, "claims", guest) }

// writeClaim does not sync: no guest outlives the machine's page cache.
func (n *Local) writeClaim(guest string, claim *pb.Claim) error {
	data, err := proto.Marshal(claim)
	if err != nil {
		return err
	}
	return os.WriteFile(n.claimPath(guest), data, 0o600)
}

func (n *Local) recover(ctx context.Context) error {
	ids, err := n.Driver.List(ctx)
	if err != nil {
		return err
	}
	claims, err := os.ReadDir(n.claimPath(""))
	if err != nil {
		return err
	}
	folders, _ := os.ReadDir(n.folderPath(""))
	traces, _ := os.ReadDir(n.tracePath(""))
	for _, entry := range slices.Concat(claims, folders, traces) {
		ids = append(ids, entry.Name())
	}
	slices.Sort(ids)

	var group errgroup.Group
	group.SetLimit(32)
	for _, id := range slices.Compact(ids) {
		group.Go(func() error {
			adopted, err := n.adopt(ctx, id)
			if err != nil {
				return fmt.Errorf("adopt guest %s: %w", id, err)
			}
			if _, later := n.lost.Load(id); !adopted && !later {
				n.removeOrLeave(ctx, id)
			}
			return nil
		})
	}
	return group.Wait()
}

// removeOrLeave removes a guest that no sandbox has. If that fails, Tidy tries again.
func (n *Local) removeOrLeave(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := n.remove(ctx, id); err != nil {
		n.leftovers.Store(id, nil)
	}
}

// adopt takes over a guest if a sandbox had claimed it and it can be reached.
func (n *Local) adopt(ctx context.Context, id string) (bool, error) {
	data, err := os.ReadFile(n.claimPath(id))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return false, err
	}
	var claim pb.Claim
	whole := proto.Unmarshal(data, &claim) == nil && claim.Ref != nil && claim.Shape != nil
	if claim.Version > claimVersion {
		return false, errors.New("a newer forkpen started it; run that version")
	} else if !whole {
		return false, nil
	}
	trace := n.openTrace(id, &claim)
	adopter, err := n.driverFor(claim.Shape)
	if err != nil {
		return false, err
	}
	d, err := adopter.Adopt(ctx, id)
	if errors.Is(err, driver.ErrLost) {
		if trace != nil {
			trace.gap = true // it was never synced, and the machine may have lost power
			n.lost.Store(id, nil)
		}
		n.reportEnd(claim.Ref, contract.PlatformFault, "the machine restarted, or the keeper that held it ended")
		return false, nil
	} else if err != nil {
		return false, err
	}
	g, err := n.attach(id, claim.Shape, d)
	if err != nil {
		return false, err
	}
	if g.guard != nil {
		// The last server may have died while it lent memory, or while it saved the guest.
		if err := g.guard.Lend(0); err != nil { // the sentry may still be writing, and the guard holds the limit meanwhile
			n.Log.Warn("take back the memory that a guest was lent", "guest", id, "err", err)
		}
	}
	if g.meter != nil {
		_ = d.Activate()
		if u, err := g.meter.Usage(); err == nil {
			g.oomKills = u.OOMKills // nobody knows when those were
		}
	}
	// A guest that is slow to answer must not hold up the rest. It is still
	// adopted, but greeting it later would cut off this server's own calls.
	greet, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	greeting, err := n.greet(greet, g)
	if err != nil && g.ctx.Err() == nil {
		n.Log.Warn("an adopted sandbox does not answer", "sandbox", claim.Ref.Sandbox, "err", err)
	}

	s := &sandbox{claim: &claim, trace: trace, abort: func() {}, started: make(chan struct{}), bound: make(chan struct{}), guest: g, release: []func(){n.room.occupy()}, reply: &pb.StartResponse{}}
	if err == nil && !greeting.Frozen && greeting.Bound {
		close(s.bound)
	}
	for _, disk := range disksOf(&claim, false) {
		s.release = append(s.release, n.disks.Adopt(disk))
	}
	s.release = append(s.release, n.gpus.adopt(&claim))
	close(s.started)
	n.mu.Lock()
	n.sandboxes[runOf(claim.Ref)] = s
	n.mu.Unlock()
	n.watch(s)
	return true, nil
}
