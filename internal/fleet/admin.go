package fleet

import (
	"context"
	"slices"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// A Report is what an operator is told of a node.
type Report struct {
	store.Node
	store.NodeHoldings
	// State is ready, draining, drained, away or lost.
	State, Version string
	// Status is nil unless it answers.
	Status *pb.Status
}

func (f *Fleet) authorize(p tenant.Principal) error {
	err := tenant.Authorize(p, tenant.Operate, p.Tenant)
	if err == nil && !f.Clustered() {
		err = fault.Unsupported.Errorf("this server is one machine, and no cluster; `forkpen status` describes it")
	}
	return err
}

func (f *Fleet) report(ctx context.Context, record store.Node) (Report, error) {
	m := f.member(record.ID)
	m.record = record
	held, err := f.Store.NodeHoldings(ctx, record.ID)
	r := Report{record, held, m.state(), m.lease.Version, m.status}
	if r.State == "draining" && held == (store.NodeHoldings{}) {
		r.State = "drained"
	}
	return r, err
}

// List describes the nodes, but for those that have left in good order.
func (f *Fleet) List(ctx context.Context, p tenant.Principal) (list []Report, _ error) {
	if err := f.authorize(p); err != nil {
		return nil, err
	}
	records, err := f.Store.Nodes(ctx)
	for _, record := range records {
		r, err := f.report(ctx, record)
		if err != nil {
			return nil, err
		} else if !record.Leaving || r.Status != nil || r.NodeHoldings != (store.NodeHoldings{}) {
			list = append(list, r)
		}
	}
	return list, err
}

// Find describes one, by its ID or else by a name that only it has.
func (f *Fleet) Find(ctx context.Context, p tenant.Principal, nameOrID string) (Report, error) {
	list, err := f.List(ctx, p)
	switch list = slices.DeleteFunc(list, func(r Report) bool { return r.ID != nameOrID && r.Name != nameOrID }); {
	case err != nil:
		return Report{}, err
	case len(list) == 0:
		return Report{}, fault.NotFound.Errorf("there is no node %.128q; `forkpen node ls` lists them", nameOrID)
	case len(list) > 1:
		return Report{}, fault.Conflict.Errorf("%d nodes have had the name %s, each with its own disk; give the ID, which `forkpen node ls` shows", len(list), nameOrID)
	}
	return list[0], nil
}

// Drain says whether a node is to be emptied and given nothing new.
func (f *Fleet) Drain(ctx context.Context, p tenant.Principal, nameOrID string, draining bool) (Report, error) {
	r, err := f.Find(ctx, p, nameOrID)
	if err == nil {
		r.Draining, err = draining, f.Store.DrainNode(ctx, r.ID, draining)
	}
	if err != nil {
		return r, err
	}
	_ = f.Look(ctx) // or else it is within seconds
	return f.report(ctx, r.Node)
}

// Drop forgets a lost node, if it holds nothing.
func (f *Fleet) Drop(ctx context.Context, record store.Node) error {
	m := f.member(record.ID)
	m.record = record
	return store.IgnoreStale(f.drop(ctx, m))
}

// Census counts a cluster's nodes by state. Every state has an entry.
func (f *Fleet) Census() map[string]int64 {
	if !f.Clustered() {
		return nil
	}
	count := map[string]int64{"ready": 0, "draining": 0, "away": 0, "lost": 0}
	for _, m := range f.all() {
		if m.record.ID != "" && (m.ready() || !m.record.Leaving) {
			count[m.state()]++
		}
	}
	return count
}
