package native

import (
	"cmp"
	"context"

	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

type tenants struct{ *API }

func (h tenants) describe(ctx context.Context, t store.Tenant, err error) (*pb.Tenant, error) {
	if err != nil {
		return nil, err
	}
	held, err := h.Tenants.Held(ctx, t.ID, "")
	return &pb.Tenant{Name: t.ID, Ceiling: ceilingText(t.Terms.Ceiling), Quota: quotaOf(t.Terms.Quota), Held: quotaOf(held), CreatedAt: timestamp(t.CreatedAt)}, err
}

func (h tenants) SetTenant(ctx context.Context, req *pb.SetTenantRequest) (*pb.SetTenantResponse, error) {
	change := tenant.Change{Create: req.Create}
	ceiling, err := readCeiling(req.GetCeiling())
	if err = cmp.Or(err, refuseUnknown(req, req.Quota)); err != nil {
		return nil, err
	}
	if req.Ceiling != nil {
		change.Ceiling = &ceiling
	}
	if req.Quota != nil {
		change.Quota = new(readQuota(req.Quota))
	}
	t, err := h.Tenants.Set(ctx, caller(ctx), req.Name, change)
	if err == nil && ceiling != nil {
		err = h.Sandboxes.Conform(context.WithoutCancel(ctx), t.ID)
	}
	described, err := h.describe(ctx, t, err)
	return &pb.SetTenantResponse{Tenant: described}, err
}

func (h tenants) GetTenant(ctx context.Context, req *pb.GetTenantRequest) (*pb.GetTenantResponse, error) {
	t, err := h.Tenants.Get(ctx, caller(ctx), req.Name)
	described, err := h.describe(ctx, t, err)
	return &pb.GetTenantResponse{Tenant: described}, err
}

func (h tenants) ListTenants(ctx context.Context, _ *pb.ListTenantsRequest) (*pb.ListTenantsResponse, error) {
	list, err := h.Tenants.List(ctx, caller(ctx))
	res := &pb.ListTenantsResponse{Tenants: make([]*pb.Tenant, len(list))}
	for i, t := range list {
		res.Tenants[i], err = h.describe(ctx, t, err)
	}
	return res, err
}

func (h tenants) EraseTenant(ctx context.Context, req *pb.EraseTenantRequest) (*pb.EraseTenantResponse, error) {
	account, err := h.Eraser.Erase(ctx, caller(ctx), req.Name)
	return &pb.EraseTenantResponse{Account: account}, err
}

type halts struct{ *API }

func haltOf(h store.Halt) *pb.Halt {
	return &pb.Halt{Id: h.ID, Tenant: h.Tenant, Scope: h.Scope, Value: h.Value, Reason: h.Reason, Actor: h.Actor, CreatedAt: timestamp(h.CreatedAt)}
}

func (h halts) Halt(ctx context.Context, req *pb.HaltRequest) (*pb.HaltResponse, error) {
	halt, stopped, err := h.Sandboxes.Halt(ctx, caller(ctx), req.Scope, req.Value, req.Reason)
	return &pb.HaltResponse{Halt: haltOf(halt), Sandboxes: stopped}, err
}

func (h halts) ListHalts(ctx context.Context, _ *pb.ListHaltsRequest) (*pb.ListHaltsResponse, error) {
	list, err := h.Sandboxes.Halts(ctx, caller(ctx))
	return &pb.ListHaltsResponse{Halts: mapped(list, haltOf)}, err
}

func (h halts) LiftHalt(ctx context.Context, req *pb.LiftHaltRequest) (*pb.LiftHaltResponse, error) {
	return &pb.LiftHaltResponse{}, h.Sandboxes.LiftHalt(ctx, caller(ctx), req.Id)
}
