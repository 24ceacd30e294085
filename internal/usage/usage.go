// Package usage adds up what sandboxes, snapshots and volumes have held and used.
package usage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/rates"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
)

const (
	maxRows   = 100_000
	maxLabels = 64 // as many as a sandbox can have
)

// Service is safe for concurrent use.
type Service struct {
	Store *store.Store
	// Card is what budgets of cost are held to.
	Card rates.Card
}

// A Query says what to add up, and how to split it.
type Query struct {
	From, To   time.Time
	Period     string // "hour", "day", "month", or "" for one
	GroupBy    string // "sandbox", "key", "label:KEY", or ""
	Labels     map[string]string
	Sandbox    string // an ID that the caller reaches
	AllTenants bool
}

func (q Query) check() error {
	storable := func(t time.Time) bool { return t.UTC().Year() >= 1 && t.UTC().Year() <= 9999 }
	switch {
	case periods[q.Period] == nil:
		return fault.Invalid.Errorf("a period is hour, day or month, not %.80q", q.Period)
	case !storable(q.From) || !storable(q.To):
		return fault.Invalid.Errorf("a time must be in the years 1 to 9999")
	case !q.To.IsZero() && q.To.Before(q.From):
		return fault.Invalid.Errorf("the time to count to is before that to count from")
	case len(q.Labels) > maxLabels:
		return fault.TooLarge.Errorf("there are %d labels, and the limit is %d", len(q.Labels), maxLabels)
	case strings.Contains(fmt.Sprint(q.GroupBy, q.Labels), "\x00"):
		return fault.Invalid.Errorf("a label may have no NUL byte")
	}
	return nil
}

// A Cell is one tenant's group in one period.
type Cell struct {
	Tenant, Group string
	// Period is zero if there is only one.
	Period time.Time
}

// A Row is the quantity of one meter in a cell.
type Row struct {
	Cell
	Meter    rates.Meter
	Quantity float64
}

// periods give the start of that in which a time lies, and of the next.
var periods = map[string]func(time.Time) (start, next time.Time){
	"": func(time.Time) (start, next time.Time) { return time.Time{}, time.Now().AddDate(100, 0, 0) },
	"hour": func(t time.Time) (start, next time.Time) {
		start = t.UTC().Truncate(time.Hour)
		return start, start.Add(time.Hour)
	},
	"day": func(t time.Time) (start, next time.Time) {
		start = t.UTC().Truncate(24 * time.Hour)
		return start, start.AddDate(0, 0, 1)
	},
	"month": func(t time.Time) (start, next time.Time) {
		start = time.Date(t.UTC().Year(), t.UTC().Month(), 1, 0, 0, 0, 0, time.UTC)
		return start, start.AddDate(0, 1, 0)
	},
}

// Rows answers a query, in the order of period, tenant, group and meter.
func (s *Service) Rows(ctx context.Context, p tenant.Principal, q Query) (rows []Row, err error) {
	filter := store.SpanFilter{Tenant: p.Tenant, Lineage: p.Scope, Sandbox: q.Sandbox, Labels: q.Labels, From: q.From.Truncate(time.Hour)}
	if !q.To.IsZero() {
		filter.To = q.To.Add(time.Hour - 1).Truncate(time.Hour)
	}
	action := tenant.Read
	if q.AllTenants {
		filter.Tenant, action = "", tenant.Operate
	}
	group := map[string]func(store.Span) string{
		"":        func(store.Span) string { return "" },
		"sandbox": func(s store.Span) string { return s.Sandbox },
		"key":     func(s store.Span) string { return store.Sandbox{Lineage: s.Lineage}.Creator() },
	}[q.GroupBy]
	if key, ok := strings.CutPrefix(q.GroupBy, "label:"); ok && key != "" {
		filter.Label, group = key, func(s store.Span) string { return s.Label }
	}
	if err := cmp.Or(tenant.Authorize(p, action, p.Tenant), q.check()); err != nil {
		return nil, err
	} else if group == nil {
		return nil, fault.Invalid.Errorf("usage is grouped by sandbox, key or label:KEY, not by %.80q", q.GroupBy)
	}
	cells, err := s.add(ctx, filter, q.Period, group)
	for _, cell := range slices.SortedFunc(maps.Keys(cells), func(a, b Cell) int {
		return cmp.Or(a.Period.Compare(b.Period), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Group, b.Group))
	}) {
		for _, meter := range rates.Meters {
			if quantity := cells[cell][meter]; quantity > 0 {
				rows = append(rows, Row{cell, meter, quantity})
			}
		}
	}
	if err == nil && len(rows) > maxRows {
		return nil, errTooMany
	}
	return rows, err
}

// CardNamed returns the server's card, or another of those that come with it. It never reads a file.
func (s *Service) CardNamed(name string) (rates.Card, error) {
	if name == "" || name == s.Card.Name {
		return s.Card, nil
	} else if !slices.Contains(rates.Names(), name) {
		return rates.Card{}, fault.NotFound.Errorf("there is no rate card %.80q; use %s", name, strings.Join(rates.Names(), ", "))
	}
	return rates.Find(name)
}

// A Cost is that of one cell, in US dollars.
type Cost struct {
	Cell
	USD float64
}

// Costs prices what Rows has returned.
func Costs(rows []Row, card rates.Card) (costs []Cost) {
	used := rates.Usage{}
	for i, row := range rows {
		if used[row.Meter] = row.Quantity; i == len(rows)-1 || rows[i+1].Cell != row.Cell {
			costs, used = append(costs, Cost{row.Cell, card.Price(used).Total}), rates.Usage{}
		}
	}
	return costs
}

var errTooMany = fault.TooLarge.Errorf("that would be more than %d rows; ask for a shorter time, a longer period or fewer groups", maxRows)

func (s *Service) add(ctx context.Context, filter store.SpanFilter, period string, group func(store.Span) string) (map[Cell]rates.Usage, error) {
	cells, now := map[Cell]rates.Usage{}, time.Now()
	const gib = float64(contract.GiB)
	err := s.Store.Spans(ctx, filter, func(span store.Span) error {
		from, to := span.Began, cmp.Or(span.Ended, now)
		if from.Before(filter.From) {
			from, span.Creations = filter.From, 0
		}
		if !filter.To.IsZero() && to.After(filter.To) {
			to = filter.To
		}
		for first := true; first || from.Before(to); first = false {
			start, next := periods[period](from)
			cell := Cell{span.Tenant, group(span), start}
			if cells[cell] == nil {
				if cells[cell] = (rates.Usage{}); len(cells) > maxRows {
					return errTooMany
				}
			}
			u, seconds := cells[cell], max(min(to.Sub(from), next.Sub(from)).Seconds(), 0)
			if span.CPUMillis > 0 {
				u[rates.Running] += seconds
			}
			u[rates.CPUProvisioned] += float64(span.CPUMillis) / 1000 * seconds
			u[rates.Memory] += float64(span.Memory) / gib * seconds
			u[rates.GPU] += float64(span.GPUs) * seconds
			u[rates.Disk] += float64(span.Disk) / gib * seconds
			u[rates.Snapshots] += float64(span.Saved) / gib * seconds
			u[rates.Volumes] += float64(span.Volume) / gib * seconds
			if from = next; first {
				u[rates.Creations] += float64(span.Creations)
				u[rates.CPUActive] += time.Duration(span.CPUNanos).Seconds()
				u[rates.Runs] += float64(span.Runs)
				u[rates.Egress] += float64(span.Sent)
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return cells, nil
}

// Total adds up all time, for a sandbox or for the keys of a lineage.
func (s *Service) Total(ctx context.Context, filter store.SpanFilter) (rates.Usage, error) {
	cells, err := s.add(ctx, filter, "", func(store.Span) string { return "" })
	for _, u := range cells {
		return u, err
	}
	return rates.Usage{}, err
}

// Spent is Total as a budget counts it.
func (s *Service) Spent(ctx context.Context, filter store.SpanFilter) (store.KeyBudget, error) {
	u, err := s.Total(ctx, filter)
	seconds := func(m rates.Meter) time.Duration { return time.Duration(u[m] * float64(time.Second)) }
	return store.KeyBudget{
		Time: seconds(rates.Running), CPUTime: seconds(rates.CPUActive), Egress: int64(u[rates.Egress]), Creations: int64(u[rates.Creations]), Cost: s.Card.Price(u).Total,
	}, err
}
