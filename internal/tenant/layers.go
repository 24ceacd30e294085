package tenant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/store"
)

// A Layer is the terms of the server, of a tenant or of a key.
type Layer struct {
	// Who names it in a message. Lineage is empty unless it is a key's.
	Who, Lineage string
	store.Terms
}

// Layers are all that bind one sandbox, outermost first. It must pass each.
type Layers []Layer

func (s *Service) serverLayer() Layer {
	return Layer{Who: "the server", Terms: store.Terms{Ceiling: s.ceiling}}
}

// Layers returns those for what a tenant's key of this lineage makes.
func (s *Service) Layers(ctx context.Context, tenant, lineage string) (layers Layers, _ error) {
	if tenant == BuiltIn {
		return nil, nil
	}
	t, err := s.store.Tenant(ctx, tenant)
	if errors.Is(err, store.ErrNotFound) {
		return nil, noTenant(tenant)
	} else if err != nil {
		return nil, err
	}
	layers = Layers{s.serverLayer(), {Who: "tenant " + tenant, Terms: t.Terms}}
	for _, id := range slices.DeleteFunc(store.IDs(lineage), func(id string) bool { return !ident.Valid(id) }) {
		key, err := s.store.Key(ctx, tenant, id)
		if err != nil {
			return nil, fmt.Errorf("read the terms of key %s: %w", id, err)
		}
		layers = append(layers, Layer{strings.TrimSuffix(fmt.Sprintf("key %s (%s)", id, key.Name), " ()"), key.Lineage, key.Terms})
	}
	return slices.DeleteFunc(layers, func(l Layer) bool { return l.Terms == (store.Terms{}) }), nil
}

// Ceilings returns those that have one.
func (layers Layers) Ceilings() Layers {
	return slices.DeleteFunc(slices.Clone(layers), func(l Layer) bool { return l.Ceiling == nil })
}

// Excesses says where c asks in so many words for more than a ceiling allows, but for keys that start as one of lenient does.
func (layers Layers) Excesses(c contract.Contract, lenient []string) (list []error) {
	for _, l := range layers.Ceilings() {
		for _, e := range c.Wider(*l.Ceiling) {
			if !e.Unsaid && !slices.ContainsFunc(lenient, func(key string) bool { return strings.HasPrefix(e.Key, key) }) {
				list = append(list, fault.Denied.Errorf("%s; ask for less", describe(e, l.Who)))
			}
		}
	}
	return list
}

func describe(e contract.Excess, who string) string {
	if item, listed := strings.CutPrefix(e.Has, "with "); listed {
		return fmt.Sprintf("%s has %s, which the ceiling of %s does not allow", e.Key, item, who)
	}
	return fmt.Sprintf("%s is %s, and the ceiling of %s is %s", e.Key, e.Has, who, e.Limit)
}

// Refuse returns the first of Excesses.
func (layers Layers) Refuse(c contract.Contract, lenient []string) error {
	return cmp.Or(layers.Excesses(c, lenient)...)
}

// Habits returns what a sandbox gets where it does not say.
func (layers Layers) Habits() (c contract.Contract) {
	for _, l := range layers.Ceilings() {
		c = c.Override(l.Ceiling.Habits())
	}
	return c
}

// Narrow returns c, which has its defaults, under every ceiling.
func (layers Layers) Narrow(c contract.Contract) contract.Contract {
	for _, l := range layers.Ceilings() {
		c = c.Narrow(*l.Ceiling)
		c.Network = c.Network.WithDefaults()
	}
	return c
}

// Budgeted reports whether any has a budget.
func (layers Layers) Budgeted() bool {
	return slices.ContainsFunc(layers, func(l Layer) bool { return l.Budget != (store.KeyBudget{}) })
}

func checkQuota(q store.Quota) error {
	if min(q.Sandboxes, q.CPUMillis, q.Memory, q.Storage, q.GPUs) < 0 {
		return fault.Invalid.Errorf("a quota cannot be negative; 0 is no limit")
	}
	return nil
}

// A measure is one part of a quota or a budget.
type measure struct {
	name  string
	value float64
	shown any
}

func quotaMeasures(q store.Quota) []measure {
	return []measure{
		{"sandboxes", float64(q.Sandboxes), q.Sandboxes}, {"cpu", float64(q.CPUMillis), float64(q.CPUMillis) / 1000},
		{"memory", float64(q.Memory), contract.Size(q.Memory)}, {"storage", float64(q.Storage), humanize.IBytes(uint64(q.Storage))},
		{"gpus", float64(q.GPUs), q.GPUs},
	}
}

func budgetMeasures(b store.KeyBudget) []measure {
	return []measure{
		{"time", float64(b.Time), contract.Duration(b.Time)}, {"cpu_time", float64(b.CPUTime), contract.Duration(b.CPUTime)},
		{"egress", float64(b.Egress), contract.Size(b.Egress)}, {"cost", b.Cost, contract.Dollars(b.Cost)}, {"creations", float64(b.Creations), b.Creations},
	}
}

// firstOver returns the first of has that is above its limit.
func firstOver(has, limits []measure) (_, limit measure, over bool) {
	for i, limit := range limits {
		if limit.value > 0 && has[i].value > limit.value {
			return has[i], limit, true
		}
	}
	return measure{}, measure{}, false
}

func (layers Layers) refuseMore(t store.Terms) error {
	for _, l := range layers {
		if has, limit, over := firstOver(quotaMeasures(t.Quota), quotaMeasures(l.Quota)); over {
			return fault.Denied.Errorf("quota.%s is %v, and that of %s is %v; ask for less", has.name, has.shown, l.Who, limit.shown)
		} else if has, limit, over := firstOver(budgetMeasures(t.Budget), budgetMeasures(l.Budget)); over {
			return fault.Denied.Errorf("budget.%s is %v, and that of %s is %v; ask for less", has.name, has.shown, l.Who, limit.shown)
		}
	}
	return nil
}

// Spent returns a fault.OverBudget if so much is all of l's budget. Creations are for Admission.
func (l Layer) Spent(used store.KeyBudget) error {
	has := budgetMeasures(used)
	for i, limit := range budgetMeasures(l.Budget) {
		if limit.value > 0 && has[i].value >= limit.value && limit.name != "creations" {
			return fault.OverBudget.Errorf("%s has spent its budget.%s of %v", l.Who, limit.name, limit.shown)
		}
	}
	return nil
}

// A Need says which of what is held a write adds to.
type Need struct{ Awake, Storage, Creation bool }

// Admission refuses a write after which a quota would be passed. It is nil if none could be.
func (layers Layers) Admission(need Need) store.Admission {
	layers = slices.DeleteFunc(slices.Clone(layers), func(l Layer) bool { return l.Quota == (store.Quota{}) && l.Budget.Creations == 0 })
	if len(layers) == 0 {
		return nil
	}
	return func(h store.Holdings) (err error) {
		for _, l := range layers {
			var held store.Quota
			var creations int64
			if need.Awake {
				held, err = h.Awake(l.Lineage)
			}
			if need.Storage && l.Quota.Storage > 0 && err == nil {
				held.Storage, err = h.Storage(l.Lineage)
			}
			if need.Creation && l.Budget.Creations > 0 && err == nil {
				creations, err = h.Creations(l.Lineage)
			}
			if err = cmp.Or(err, l.holds(held)); err != nil {
				return err
			} else if creations > l.Budget.Creations {
				return fault.OverBudget.Errorf("%s has spent its budget.creations of %d", l.Who, l.Budget.Creations)
			}
		}
		return nil
	}
}

// CheckStorage refuses more of a size that is not known yet, once a quota is passed.
func (s *Service) CheckStorage(ctx context.Context, tenant, lineage string) error {
	layers, err := s.Layers(ctx, tenant, lineage)
	if admit := layers.Admission(Need{Storage: true}); admit != nil {
		return admit(s.store.Holdings(ctx, tenant))
	}
	return err
}

// Fits says whether the quotas have room for one more sandbox now.
func (layers Layers) Fits(h store.Holdings, c contract.Contract) error {
	for _, l := range layers {
		held, err := h.All(l.Lineage)
		held.Sandboxes, held.CPUMillis, held.Memory = held.Sandboxes+1, held.CPUMillis+c.Resources.CPUMillis(), held.Memory+int64(c.Resources.Memory)
		held.GPUs += int64(c.Resources.GPUs.Int())
		if c.Durable() {
			held.Storage += int64(c.Resources.Disk)
		}
		if err = cmp.Or(err, l.holds(held)); err != nil {
			return err
		}
	}
	return nil
}

func (l Layer) holds(held store.Quota) error {
	if has, limit, over := firstOver(quotaMeasures(held), quotaMeasures(l.Quota)); over {
		return fault.OverQuota.Retryf(5*time.Second, "%s would hold %v of its quota.%s, which is %v; delete or pause something, or have that raised", l.Who, has.shown, has.name, limit.shown)
	}
	return nil
}
