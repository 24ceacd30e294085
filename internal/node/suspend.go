package node

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/forkpen/forkpen/internal/contract"
)

// timeToSuspend is how long a guest has to stand still, or to go on again, before it is destroyed.
const timeToSuspend = 10 * time.Second

// Suspend stops every guest where it stands, in a way that none can refuse, and starts no other until Proceed.
// It is for a node that has lost its lease, whose sandboxes may soon run elsewhere.
func (n *Local) Suspend() {
	n.suspending.Lock()
	defer n.suspending.Unlock()
	n.mu.Lock()
	n.suspended = true
	for stream := range n.writers.streams {
		stream.cut()
	}
	n.mu.Unlock()
	n.eachSandbox(func(s *sandbox) {
		if s.abort(); s.restartClock != nil {
			return
		} else if <-s.started; s.err != nil {
			return
		}
		s.restartClock = s.use.stopClock()
		n.doOrDestroy(s, "frozen", s.guest.halt)
	})
}

// Proceed undoes Suspend.
func (n *Local) Proceed() {
	n.suspending.Lock()
	defer n.suspending.Unlock()
	n.eachSandbox(func(s *sandbox) {
		if s.restartClock == nil {
			return
		} else if !s.guest.inspected.Load() {
			n.doOrDestroy(s, "thawed", s.guest.proceed)
		}
		s.restartClock()
		s.restartClock = nil
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	n.suspended = false
}

// Leave refuses all new sandboxes, for a node that is about to end.
func (n *Local) Leave() {
	n.mu.Lock()
	n.leaving = true
	n.mu.Unlock()
	n.pools.close()
}

func (n *Local) eachSandbox(f func(*sandbox)) {
	n.mu.Lock()
	all := slices.Collect(maps.Values(n.sandboxes))
	n.mu.Unlock()
	var group errgroup.Group
	group.SetLimit(8 * int(bootSlots()))
	for _, s := range all {
		group.Go(func() error { f(s); return nil })
	}
	_ = group.Wait()
}

func (n *Local) doOrDestroy(s *sandbox, what string, do func(context.Context) error) {
	limit := timeToSuspend
	if s.saving.TryLock() {
		s.saving.Unlock()
	} else { // the runtime does nothing else, and runs nothing, while it saves
		limit = timeToSave(s.guest.shape)
	}
	ctx, cancel := context.WithTimeout(s.guest.ctx, limit)
	defer cancel()
	if err := do(ctx); err != nil && s.guest.ctx.Err() == nil {
		n.Log.Error("a sandbox is destroyed, since it could not be "+what, "sandbox", s.claim.Ref.Sandbox, "err", err)
		n.reportEnd(s.claim.Ref, contract.NodeLost, "its node lost its lease, and it could not be "+what)
		_ = n.Destroy(n.ctx, s.claim.Ref) // or else its end tries again
	}
}
