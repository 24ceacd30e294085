package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/disk"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
)

// A sandbox is bound by the ceilings of the key that made it, as they are now, whoever asks for a change.

// fixed are the keys that only a new sandbox can have otherwise.
var fixed = []string{"template", "isolation", "resources", "state.disk", "mounts", "evidence.executions"}

// conformed returns a sandbox's contract under ceilings that may have come down since it was made, as far as that can change.
func conformed(sb store.Sandbox, layers tenant.Layers) contract.Contract {
	was, c := sb.Contract, layers.Narrow(sb.Contract)
	c.Template, c.Isolation, c.Resources, c.State.Disk, c.Mounts = was.Template, was.Isolation, was.Resources, was.State.Disk, was.Mounts
	if sb.State == store.Running {
		c.Evidence.Executions = was.Evidence.Executions // until its next guest
	}
	return c
}

func conform(sb *store.Sandbox, layers tenant.Layers) {
	traced := sb.Contract.Evidence.Executions
	if sb.Contract = conformed(*sb, layers); sb.Contract.Evidence.Executions && !traced && !sb.StartedAt.IsZero() {
		sb.History.Untraced = true
	}
	sb.Watched = sb.Contract.Budget.Metered() || layers.Budgeted()
	if end := budgetEnd(*sb); !end.IsZero() && (sb.Deadline.IsZero() || end.Before(sb.Deadline)) {
		sb.Deadline = end
	}
}

// bindChange holds a contract that has just been changed to the sandbox's ceilings.
func (s *Service) bindChange(ctx context.Context, sb *store.Sandbox, lenient []string) error {
	layers, err := s.tenants.Layers(ctx, sb.Tenant, sb.Lineage)
	if err = first(err, sb.Contract.Validate(), layers.Refuse(sb.Contract, slices.Concat(fixed, lenient, []string{"network.limits"}))); err != nil {
		return err
	}
	conform(sb, layers)
	return first(sb.Contract.Validate(), s.checkMeters(sb.Contract, layers), sb.Contract.CheckCombination())
}

// admitAgain is for a sandbox that is about to get a new guest. It narrows its contract, and returns what holds it to its quotas.
func (s *Service) admitAgain(ctx context.Context, sb *store.Sandbox, noMounts bool) (store.Admission, error) {
	layers, err := s.tenants.Layers(ctx, sb.Tenant, sb.Lineage)
	if err = first(err, s.checkHalts(ctx, *sb)); err != nil {
		return nil, err
	}
	c := sb.Contract
	unchangeable := contract.Contract{Template: c.Template, Isolation: c.Isolation, Resources: c.Resources, State: contract.State{Disk: c.State.Disk}}
	if !noMounts {
		unchangeable.Mounts = c.Mounts
	}
	if err := layers.Refuse(unchangeable, nil); err != nil {
		return nil, fault.Denied.Errorf("sandbox %s cannot wake until a ceiling that has come down is raised: %s", sb.ID, strings.TrimSuffix(err.Error(), "; ask for less"))
	}
	if conform(sb, layers); sb.Watched {
		err = first(s.checkMeters(sb.Contract, layers), s.checkBudgets(ctx, *sb, layers, nil))
	}
	return layers.Admission(tenant.Need{Awake: sb.Step.Was != store.Running && !sb.Step.Moving}), err
}

// admission holds a new sandbox to its quotas and, if it is a fork, to its family's budget.
func admission(sb store.Sandbox, layers tenant.Layers) store.Admission {
	quotas := layers.Admission(tenant.Need{Awake: true, Storage: true, Creation: true})
	if sb.Family == "" || sb.Contract.Budget.Forks == 0 {
		return quotas
	}
	return func(h store.Holdings) error {
		if err := checkForks(h, sb.Family, sb.Contract.Budget.Forks, 0); err != nil || quotas == nil {
			return err
		}
		return quotas(h)
	}
}

func (s *Service) conformOne(ctx context.Context, sb store.Sandbox) (store.Sandbox, error) {
	layers, err := s.tenants.Layers(ctx, sb.Tenant, sb.Lineage)
	was := string(sb.Contract.JSON())
	if conform(&sb, layers); err != nil || was == string(sb.Contract.JSON()) {
		return sb, err
	}
	return s.apply(ctx, store.Change{Sandbox: sb, Event: store.Event{Type: "contract.narrowed", Actor: serverActor}, Due: due(sb), Sync: true})
}

// Conform narrows every sandbox of a tenant's that runs to the ceilings as they now are. The others are when they wake.
func (s *Service) Conform(ctx context.Context, tenantID string) error {
	awake, err := s.store.AwakeSandboxes(ctx, s.fleet.Only(), tenantID)
	return first(err, each(awake, func(sb store.Sandbox) error { return s.conformLive(ctx, sb) }))
}

func (s *Service) conformLive(ctx context.Context, sb store.Sandbox) error {
	revision := sb.History.Revision
	sb, err := s.whenSettled(ctx, sb, func(sb store.Sandbox) (store.Sandbox, error) { return s.conformOne(ctx, sb) })
	if err == nil && sb.History.Revision != revision && sb.State == store.Running {
		err = s.enforce(sb)
	}
	if errors.Is(err, node.ErrUnknown) {
		return nil
	}
	return ignore(ignore(err, fault.Ended), fault.NotFound)
}

// A Checked contract is what a sandbox would get, and all that stands in the way.
type Checked struct {
	Effective                    contract.Contract
	Problems, Warnings, Ceilings []string
}

// Check says whether a create with a contract would be honoured for p now. It changes nothing.
func (s *Service) Check(ctx context.Context, p tenant.Principal, c contract.Contract) (out Checked, _ error) {
	if err := tenant.Authorize(p, tenant.Read, p.Tenant); err != nil {
		return out, err
	}
	layers, layersErr := s.tenants.Layers(ctx, p.Tenant, p.Lineage)
	status, err := s.fleet.Status(ctx)
	if err = first(err, layersErr); err != nil {
		return out, err
	}
	problems := append([]error{tenant.Authorize(p, tenant.Run, p.Tenant)}, layers.Excesses(c, nil)...)
	for _, l := range layers.Ceilings() {
		out.Ceilings = append(out.Ceilings, l.Who)
	}
	asked := c
	c = layers.Habits().Override(c)
	b, err := s.templates.Get(ctx, p, c.WithDefaults().Template)
	if err == nil && b.ID == "" {
		out.Warnings = append(out.Warnings, fmt.Sprintf("template %s is not built yet, so the first create takes some minutes", b.Name))
	}
	c = layers.Narrow(fromBuild(b, c).contract.StopForGPUs(asked))
	sb := store.Sandbox{Tenant: p.Tenant, Lineage: p.Lineage, Contract: c}
	_, networkErr := s.acceptNetwork(p.Tenant, c.Network)
	problems = append(problems, err, networkErr, s.secrets.Check(ctx, p, c), s.checkMeters(c, layers), s.checkHalts(ctx, sb), s.checkKeyBudgets(ctx, p.Tenant, layers, nil),
		layers.Fits(s.store.Holdings(ctx, p.Tenant), c))
	if int64(c.Resources.Memory) > status.Memory && status.Memory > 0 {
		problems = append(problems, fmt.Errorf("resources.memory is %s, and this machine has %d MiB for all its sandboxes; ask for less", c.Resources.Memory, status.Memory>>20))
	}
	problems = append(problems, c.CheckCombination(), layers.Refuse(contract.Contract{Isolation: c.Isolation}, nil), s.fleet.CheckIsolation(status, c.Isolation), s.fleet.CheckGPUs(status, int64(c.Resources.GPUs.Int())))
	for _, m := range c.Mounts {
		if m.Volume != "" {
			_, err = s.volumes.Get(ctx, p, m.Volume)
		} else {
			_, err = node.FolderFor(s.folders, m.Host, m.ReadOnly)
		}
		problems = append(problems, err)
	}
	for _, err := range problems {
		if err != nil {
			out.Problems = append(out.Problems, err.Error())
		}
	}
	if c.IsVM() && status.VmsEmulated {
		out.Warnings = append(out.Warnings, "its VM may be emulated, which is no security boundary")
	}
	if !s.limited {
		out.Warnings = append(out.Warnings, "this server has no cgroup, so resources.cpu and resources.memory would not hold")
	}
	if kind, why := disk.Quota(); kind != disk.Hard && c.Durable() && !c.IsVM() && !s.fleet.Clustered() {
		out.Warnings = append(out.Warnings, "resources.disk would be watched, and not hard, because "+why)
	}
	out.Effective, out.Warnings = c.Redacted(), append(out.Warnings, status.Warnings...)
	return out, nil
}
