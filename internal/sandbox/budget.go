package sandbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

const (
	// Sandboxes with a budget are measured each watchEvery, and all others each meterEvery.
	watchEvery = 500 * time.Millisecond
	meterEvery = 15 * time.Second
)

// checkMeters refuses a budget that this machine cannot measure.
func (s *Service) checkMeters(c contract.Contract, layers tenant.Layers) error {
	needs := c.Budget.CPUTime > 0 || c.Budget.Cost > 0
	for _, l := range layers {
		needs = needs || l.Budget.CPUTime > 0 || l.Budget.Cost > 0
	}
	if needs && !s.limited {
		return fault.Unsupported.Errorf("a budget of CPU time or of cost needs a cgroup to count in, and this server has none; remove it, or see `forkpen doctor`")
	}
	return s.checkGPUPrice(c, layers)
}

func checkForks(h store.Holdings, family string, budget contract.Count, more int) error {
	if budget == 0 {
		return nil
	}
	made, err := h.Forks(family)
	if err == nil && made+int64(more) > int64(budget.Int()) {
		return fault.OverBudget.Errorf("budget.forks is %d, for sandbox %s and all its forks, and this would make %d", budget.Int(), family, made+int64(more))
	}
	return err
}

// checkKeyBudgets is a fault.OverBudget if one is spent. known, if set, keeps the answers by lineage.
func (s *Service) checkKeyBudgets(ctx context.Context, tenantID string, layers tenant.Layers, known map[string]error) error {
	for _, l := range layers {
		err, ok := known[l.Lineage]
		if l.Budget.Creations = 0; !ok && l.Budget != (store.KeyBudget{}) {
			var used store.KeyBudget
			if used, err = s.usage.Spent(ctx, store.SpanFilter{Tenant: tenantID, Lineage: l.Lineage}); err == nil {
				err = l.Spent(used)
			}
			if known != nil {
				known[l.Lineage] = err
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkBudgets is checkKeyBudgets with the sandbox's own first.
func (s *Service) checkBudgets(ctx context.Context, sb store.Sandbox, layers tenant.Layers, known map[string]error) error {
	if b := sb.Contract.Budget; b.Metered() {
		used, err := s.usage.Spent(ctx, store.SpanFilter{Sandbox: sb.ID})
		own := tenant.Layer{Who: "the sandbox", Terms: store.Terms{Budget: store.KeyBudget{CPUTime: time.Duration(b.CPUTime), Egress: int64(b.Egress), Cost: b.Cost}}}
		if err = first(err, own.Spent(used)); err != nil {
			return err
		}
	}
	return s.checkKeyBudgets(ctx, sb.Tenant, layers, known)
}

// shareEgress lets a sandbox send no more than its keys have left. Those that run at once could each send that, until the next look.
func (s *Service) shareEgress(ctx context.Context, sb store.Sandbox, p *nodev1.Policy) error {
	layers, err := s.tenants.Layers(ctx, sb.Tenant, sb.Lineage)
	for _, l := range layers {
		if l.Budget.Egress > 0 && err == nil {
			var used store.KeyBudget
			used, err = s.usage.Spent(ctx, store.SpanFilter{Tenant: sb.Tenant, Lineage: l.Lineage})
			if most := p.Sent + max(l.Budget.Egress-used.Egress, 1); p.MaySend == 0 || most < p.MaySend {
				p.MaySend = most
			}
		}
	}
	return err
}

// meter stores what these sandboxes have used so far. A node that does not answer holds up no other for long.
func (s *Service) meter(ctx context.Context, list []store.Sandbox) error {
	running, nodes := map[run]bool{}, map[string]bool{s.fleet.Only(): true}
	for _, sb := range list {
		running[run{sb.ID, sb.Epoch}], nodes[sb.Node] = sb.State == store.Running, true
	}
	return each(slices.DeleteFunc(s.fleet.Present(), func(id string) bool { return !nodes[id] }), func(id string) error {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		var only []string
		for _, sb := range list {
			if sb.Node == id && sb.State == store.Running {
				only = append(only, sb.ID)
			}
		}
		runs, err := s.fleet.Node(id).List(ctx, &nodev1.ListRequest{UsageOf: only})
		var readings []store.Reading
		for _, r := range runs {
			if running[runOf(r)] && r.Metered {
				readings = append(readings, store.Reading{Sandbox: r.Ref.Sandbox, Epoch: r.Ref.Epoch, CPUNanos: r.CpuNanos})
			}
		}
		return first(err, s.addReadings(ctx, readings), s.fleet.Node(id).Flush(ctx))
	})
}

// maxMetered is the most sandboxes of a cluster's that one call has measured.
const maxMetered = 1000

// Meter brings the usage of a tenant's sandboxes, or with "" of all, up to this instant, unless they are too many.
func (s *Service) Meter(ctx context.Context, tenantID string) error {
	if s.fleet.Clustered() {
		if held, err := s.store.Holdings(ctx, tenantID).Awake(""); err != nil || held.Sandboxes > maxMetered || tenantID == "" {
			return err
		}
	}
	awake, err := s.store.AwakeSandboxes(ctx, s.fleet.Only(), tenantID)
	return first(err, s.meter(ctx, awake))
}

// watch meters sandboxes, and stops those that a budget or a halt no longer lets run, until Close. It takes a tenth of the time at most.
func (s *Service) watch() {
	metered := time.Now()
	for wait := watchEvery; ; {
		select {
		case <-time.After(wait):
		case <-s.ctx.Done():
			return
		}
		start := time.Now()
		err := first(s.enforceHalts(s.ctx), s.enforceBudgets(s.ctx))
		if wait = max(watchEvery, 10*time.Since(start)); time.Since(metered) > meterEvery {
			metered, err = time.Now(), first(err, s.Meter(s.ctx, ""), s.expireApprovals(s.ctx))
		}
		if s.ctx.Err() == nil {
			_ = s.collector.Note("hold sandboxes to their budgets", err)
		}
	}
}

func (s *Service) enforceBudgets(ctx context.Context) error {
	list, err := s.store.WatchedSandboxes(ctx, s.fleet.Only())
	if list = slices.DeleteFunc(list, func(sb store.Sandbox) bool { return !s.fleet.Tends(sb.Node) }); len(list) == 0 {
		return err
	}
	err = s.meter(ctx, list)
	known := map[string]error{}
	for _, sb := range list {
		layers, failure := s.tenants.Layers(ctx, sb.Tenant, sb.Lineage)
		if failure = first(failure, s.checkBudgets(ctx, sb, layers, known)); !fault.OverBudget.Has(failure) {
			err = first(err, failure)
			continue
		}
		s.stopLater(sb, serverActor, contract.OverBudget, failure.Error())
	}
	return err
}

// stopLater is stop in the background, once.
func (s *Service) stopLater(sb store.Sandbox, actor string, cause contract.Cause, detail string) {
	if _, busy := s.checking.LoadOrStore(sb.ID, nil); !busy {
		s.wg.Go(func() {
			defer s.checking.Delete(sb.ID)
			if err := s.stop(s.ctx, sb, actor, cause, detail); err != nil && s.ctx.Err() == nil {
				s.log.Error("stop a sandbox", "sandbox", sb.ID, "cause", cause, "err", err)
			}
		})
	}
}

// stop cuts a sandbox's network and ends it, or stops a workspace. One that has gone to sleep meanwhile is left so.
func (s *Service) stop(ctx context.Context, sb store.Sandbox, actor string, cause contract.Cause, detail string) error {
	if sb.State == store.Running {
		s.cutNetwork(ctx, sb)
	}
	sb, err := s.whenSettled(ctx, sb, func(sb store.Sandbox) (store.Sandbox, error) {
		if sb.State != store.Running {
			return sb, nil
		}
		s.cutNetwork(ctx, sb)
		c := cutShort(sb, actor, cause, detail)
		c.Due = store.Now().Add(taskLease)
		return s.applyEnding(ctx, c)
	})
	if err == nil && sb.State == store.Stopping {
		_, err = s.finishSleep(ctx, sb)
	} else if err == nil || fault.Ended.Has(err) { // then another has begun its end, and this waits for that
		_, err = s.finish(ctx, sb)
	}
	if errors.Is(err, store.ErrStale) {
		return nil
	}
	return ignore(ignore(err, fault.Ended), fault.NotFound)
}

// SetBudget changes the parts of a sandbox's budget that b gives.
func (s *Service) SetBudget(ctx context.Context, p tenant.Principal, idOrName string, b contract.Budget) (store.Sandbox, error) {
	sb, err := s.find(ctx, p, tenant.Run, idOrName)
	if err != nil {
		return sb, err
	}
	sb, err = s.whenSettled(ctx, sb, func(sb store.Sandbox) (store.Sandbox, error) {
		untimed := sb.Deadline.Equal(budgetEnd(sb))
		if sb.Contract.Budget = sb.Contract.Budget.Override(b); untimed {
			sb.Deadline = budgetEnd(sb)
		}
		if err := s.bindChange(ctx, &sb, []string{"network", "secrets", "ingress", "state"}); err != nil {
			return sb, err
		}
		return s.apply(ctx, store.Change{Sandbox: sb, Event: store.Event{Type: "budget.changed", Actor: p.Actor}, Due: due(sb), Sync: true})
	})
	if err == nil && sb.State == store.Running {
		if err = s.enforce(sb); errors.Is(err, node.ErrUnknown) {
			err = nil
		}
	}
	return sb, err
}
