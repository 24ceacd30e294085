package sandbox

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
)

// The scopes of a halt.
const (
	HaltSandbox = "sandbox"
	HaltLabel   = "label"
	HaltKey     = "key"
	HaltTenant  = "tenant"
	HaltAll     = "all"
)

const maxHalts = 1000

func halts(h store.Halt, sb store.Sandbox) bool {
	if h.Scope == HaltAll || h.Tenant != sb.Tenant {
		return h.Scope == HaltAll
	}
	switch key, value, _ := strings.Cut(h.Value, "="); h.Scope {
	case HaltSandbox:
		return sb.ID == h.Value
	case HaltLabel:
		has, ok := sb.Labels[key]
		return ok && has == value
	case HaltKey:
		return slices.Contains(store.IDs(sb.Lineage), h.Value)
	}
	return true // also for a scope of a later version's
}

func describeHalt(h store.Halt) string {
	return strings.TrimSuffix(strings.Join(strings.Fields("the kill switch is on for "+h.Scope+" "+cmp.Or(h.Value, h.Tenant)), " ")+": "+h.Reason, ": ")
}

// checkHalts is a fault.Halted if a sandbox may not run.
func (s *Service) checkHalts(ctx context.Context, sb store.Sandbox) error {
	list, err := s.store.Halts(ctx, sb.Tenant)
	if i := slices.IndexFunc(list, func(h store.Halt) bool { return halts(h, sb) }); i >= 0 {
		return fault.Halted.Errorf("%s; whoever turned it on can run `forkpen halt lift %s`", describeHalt(list[i]), list[i].ID)
	}
	return err
}

// Admits says why p could make no sandbox at all now: a halt, or a budget that is spent.
func (s *Service) Admits(ctx context.Context, p tenant.Principal) error {
	layers, err := s.tenants.Layers(ctx, p.Tenant, p.Lineage)
	return first(err, s.checkHalts(ctx, store.Sandbox{Tenant: p.Tenant, Lineage: p.Lineage}), s.checkKeyBudgets(ctx, p.Tenant, layers, nil))
}

// enforceHalts is for those of another server, and those that the last one did not finish.
func (s *Service) enforceHalts(ctx context.Context) error {
	s.halting.Lock()
	list, err := s.store.Halts(ctx, "")
	if s.halting.Unlock(); len(list) == 0 {
		return err
	}
	seen := map[string]bool{}
	for _, h := range list {
		if seen[h.Tenant] {
			continue
		}
		seen[h.Tenant] = true
		awake, failure := s.store.AwakeSandboxes(ctx, s.fleet.Only(), h.Tenant)
		for _, sb := range awake {
			if i := slices.IndexFunc(list, func(h store.Halt) bool { return halts(h, sb) }); i >= 0 && sb.State == store.Running && s.fleet.Tends(sb.Node) {
				s.stopLater(sb, list[i].Actor, contract.Halted, describeHalt(list[i]))
			}
		}
		err = first(err, failure)
	}
	return err
}

// aim fills in a halt's tenant and value, if p may make it.
func (s *Service) aim(ctx context.Context, p tenant.Principal, h *store.Halt) error {
	h.Tenant = p.Tenant
	switch h.Scope {
	case HaltSandbox:
		sb, err := s.find(ctx, p, tenant.Run, h.Value)
		if h.Value = sb.ID; err == nil && over(sb) {
			err = endedError(sb)
		}
		return err
	case HaltKey:
		key, err := s.tenants.Key(ctx, p, h.Value)
		h.Value = key.ID
		return first(err, tenant.Authorize(p, tenant.Run, p.Tenant))
	case HaltLabel:
		key, value, ok := strings.Cut(h.Value, "=")
		if err := tenant.Authorize(p, tenant.Administer, p.Tenant); err != nil || ok {
			return first(err, checkLabels(map[string]string{key: value}))
		}
		return fault.Invalid.Errorf("write a label as KEY=VALUE")
	case HaltTenant, HaltAll:
		if h.Value != "" {
			return fault.Invalid.Errorf("the scope %s takes no value; a tenant is the caller's own, which --tenant sets", h.Scope)
		} else if h.Scope == HaltTenant {
			return tenant.Authorize(p, tenant.Administer, p.Tenant)
		}
		h.Tenant = ""
		return tenant.Authorize(p, tenant.Operate, p.Tenant)
	}
	return fault.Invalid.Errorf("a halt is for a sandbox, a label, a key, a tenant or all, not %.40q", h.Scope)
}

// Halt turns the kill switch on, and returns the sandboxes that were awake, once none is.
func (s *Service) Halt(ctx context.Context, p tenant.Principal, scope, value, reason string) (h store.Halt, stopped []string, err error) {
	h = store.Halt{ID: ident.New(), Scope: scope, Value: value, Reason: reason, Actor: p.Actor, CreatedAt: store.Now()}
	if len(reason) > 300 || plain.Text(reason) != reason {
		return h, nil, fault.Invalid.Errorf("a reason is one line of up to 300 bytes")
	} else if err := s.aim(ctx, p, &h); err != nil {
		return h, nil, err
	}
	if list, _ := s.store.Halts(ctx, p.Tenant); len(list) >= maxHalts && tenant.Authorize(p, tenant.Administer, p.Tenant) != nil {
		return h, nil, fault.OverQuota.Errorf("the tenant has %d halts, and now only an admin can add one; lift some", len(list))
	}
	// The record first, so that a create either is seen here or sees it.
	s.halting.Lock()
	if h, err = s.store.AddHalt(ctx, h); err != nil {
		s.halting.Unlock()
		return h, nil, err
	}
	s.log.Warn("the kill switch is on", "halt", h.ID, "tenant", h.Tenant, "scope", h.Scope, "actor", h.Actor)
	stopped, err = carryOut(ctx, s, func(ctx context.Context) (ids []string, _ error) {
		awake, err := s.store.AwakeSandboxes(ctx, s.fleet.Only(), h.Tenant)
		s.halting.Unlock()
		awake = slices.DeleteFunc(awake, func(sb store.Sandbox) bool { return !halts(h, sb) })
		var cutting sync.WaitGroup
		for _, sb := range awake {
			// One that boots is cut when it has, and must not hold up the rest. Nor must a node that is slow.
			if sb.State == store.Running && !s.fleet.Clustered() {
				s.cutNetwork(ctx, sb)
			} else {
				cutting.Go(func() { s.cutNetwork(ctx, sb) })
			}
		}
		defer cutting.Wait()
		awake = slices.DeleteFunc(awake, over) // their own tasks finish those
		for _, sb := range awake {
			ids = append(ids, sb.ID)
		}
		return ids, first(err, s.store.Sync(), each(awake, func(sb store.Sandbox) error { return s.stop(ctx, sb, p.Actor, contract.Halted, describeHalt(h)) }))
	})
	return h, stopped, err
}

// Halts lists those that bear on what p reaches. The operator gets every tenant's.
func (s *Service) Halts(ctx context.Context, p tenant.Principal) ([]store.Halt, error) {
	if err := tenant.Authorize(p, tenant.Read, p.Tenant); err != nil {
		return nil, err
	} else if p.Operator {
		return s.store.Halts(ctx, "")
	}
	list, err := s.store.Halts(ctx, p.Tenant)
	return slices.DeleteFunc(list, func(h store.Halt) bool {
		if p.Scope == "" || h.Actor == p.Actor || h.Scope != HaltSandbox && h.Scope != HaltKey {
			return false
		} else if h.Scope == HaltKey {
			_, err := s.tenants.Key(ctx, p, h.Value)
			return err != nil && !strings.Contains(p.Lineage, h.Value)
		}
		_, err := s.find(ctx, p, tenant.Read, h.Value)
		return err != nil
	}), err
}

// LiftHalt turns one off.
func (s *Service) LiftHalt(ctx context.Context, p tenant.Principal, id string) error {
	list, err := s.Halts(ctx, p)
	i := slices.IndexFunc(list, func(h store.Halt) bool { return h.ID == id })
	switch {
	case err != nil:
	case i < 0:
		err = store.ErrNotFound
	case list[i].Actor == tenant.Local.Actor:
		err = tenant.Authorize(p, tenant.Operate, p.Tenant)
	case list[i].Actor != p.Actor:
		err = tenant.Authorize(p, tenant.Administer, p.Tenant)
	}
	if err == nil {
		err = s.store.DeleteHalt(ctx, id)
	}
	if errors.Is(err, store.ErrNotFound) {
		return fault.NotFound.Errorf("there is no halt %.40q; `forkpen halt ls` lists them", id)
	} else if err == nil {
		s.log.Warn("the kill switch is off", "halt", id, "actor", p.Actor)
	}
	return err
}
