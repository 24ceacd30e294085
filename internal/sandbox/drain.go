package sandbox

import (
	"context"
	"fmt"
	"sync"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
)

// Drained counts what Drain did.
type Drained struct{ Paused, Stopped, Deleted int }

// Drain refuses new work, and puts every sandbox that runs away: it pauses it,
// or failing that stops it. With discard, those on a scratch disk are deleted
// instead, and workspaces are stopped.
func (s *Service) Drain(ctx context.Context, p tenant.Principal, discard bool) (done Drained, _ error) {
	if err := tenant.Authorize(p, tenant.Operate, p.Tenant); err != nil {
		return done, err
	}
	const why = "the server was shut down"
	s.draining.Store(true)
	var mu sync.Mutex
	awake, err := s.store.AwakeSandboxes(ctx, s.fleet.Only(), "")
	if err == nil {
		err = each(awake, func(sb store.Sandbox) (err error) {
			if over(sb) || sb.State == store.Starting || discard && sb.Disk == "" {
				sb, err = s.end(ctx, sb, p.Actor, contract.Deleted, why)
			} else {
				var next store.Sandbox
				if next, _, err = s.sleep(ctx, sb, p.Actor, why, SleepOptions{Memory: !discard}); err != nil && !fault.Ended.Has(err) && !discard {
					next, _, err = s.sleep(ctx, sb, p.Actor, why, SleepOptions{})
				}
				sb = next
			}
			mu.Lock()
			defer mu.Unlock()
			if count := map[store.State]*int{store.Paused: &done.Paused, store.Stopped: &done.Stopped, store.Ended: &done.Deleted}[sb.State]; count != nil {
				*count++
			}
			return ignore(ignore(err, fault.NotFound), fault.Ended)
		})
	}
	if err != nil {
		s.draining.Store(false)
		err = fmt.Errorf("%w; the server goes on, and `forkpen shutdown --delete` saves nothing", err)
	}
	return done, err
}

func ignore(err error, class fault.Class) error {
	if class.Has(err) {
		return nil
	}
	return err
}
