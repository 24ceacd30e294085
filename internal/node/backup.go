package node

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
)

const timeToFreeze = 30 * time.Second

// lockUnpacked locks n.mu, once none of these disks is being packed.
func (n *Local) lockUnpacked(ctx context.Context, disks ...string) error {
	for {
		n.mu.Lock()
		i := slices.IndexFunc(disks, func(id string) bool { return n.packing[id] != nil })
		if i < 0 {
			return nil
		}
		done := n.packing[disks[i]]
		n.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// PackDisk writes a disk to a new file, from which disk.Make can make it again, and
// returns its quota. Meanwhile the sandboxes that write to it are frozen, and new writers
// wait. still is false if the files changed all the same, and so are not of one instant.
func (n *Local) PackDisk(ctx context.Context, id, archive string) (size int64, still bool, err error) {
	if size, err = n.disks.Size(id); err != nil {
		return 0, false, err
	}
	if free, _, err := hostfs.Space(n.Dir); err == nil && free < minFreeDisk+n.disks.DiskUse(ctx, id) {
		return 0, false, fault.DiskFull.Errorf("there is no room to pack it")
	}
	_, release, err := n.disks.Use(ctx, id)
	if err != nil {
		return 0, false, err
	}
	defer release()

	if err := n.lockUnpacked(ctx, id); err != nil {
		return 0, false, err
	}
	all, done := slices.SortedFunc(maps.Values(n.sandboxes), inLockOrder), make(chan struct{})
	n.packing[id] = done
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.packing, id)
		close(done)
	}()

	still = true
	for _, s := range all {
		if slices.Contains(disksOf(s.claim, true), id) {
			thaw, frozen := n.holdStill(ctx, s)
			defer thaw()
			if still = still && frozen; !frozen && isVM(s.claim.Shape) {
				return 0, false, fault.Conflict.Errorf("its VM would not hold still, and a copy of a file system that changes is of no use")
			}
		}
	}
	// A call on a volume's files that was already under way may take one from under us.
	for tries := 1; ; tries++ {
		if err = n.disks.Pack(ctx, id, archive, size); !fault.Internal.Has(err) && !fault.NotFound.Has(err) || tries == 3 || ctx.Err() != nil {
			return size, still, err
		}
		_ = os.Remove(archive)
	}
}

func inLockOrder(a, b *sandbox) int {
	return cmp.Or(cmp.Compare(a.claim.Ref.Sandbox, b.claim.Ref.Sandbox), cmp.Compare(a.claim.Ref.Epoch, b.claim.Ref.Epoch))
}

// holdStill freezes a sandbox, if it has a guest, until thaw is called.
func (n *Local) holdStill(ctx context.Context, s *sandbox) (thaw func(), frozen bool) {
	if s, _ = n.find(ctx, s.claim.Ref); s == nil {
		return func() {}, true
	}
	s.saving.Lock()
	if s.guest.ctx.Err() != nil {
		return s.saving.Unlock, true
	}
	restart, dozing := s.use.stopClock(), s.use.dozing.Load()
	ctx, cancel := context.WithTimeout(ctx, timeToFreeze)
	defer cancel()
	return func() {
		if !dozing {
			n.thaw(s)
		}
		restart()
		s.saving.Unlock()
	}, s.guest.agent.Freeze(ctx) == nil || s.guest.ctx.Err() != nil
}
