package client

import (
	"context"
	"encoding/json"
	"time"

	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// Holdings are what a tenant or a key holds at once. As a quota, a zero is no limit.
type Holdings struct {
	// Sandboxes counts those that are awake. CPU, Memory and GPUs are the sums of their resources.
	Sandboxes int64   `json:"sandboxes"`
	CPU       float64 `json:"cpu"`
	Memory    int64   `json:"memory_bytes"`
	GPUs      int64   `json:"gpus"`
	// Storage has volumes and durable disks at their full size, and all else as it is saved.
	Storage int64 `json:"storage_bytes"`
}

func holdingsOf(q *pb.Quota) Holdings {
	return Holdings{q.GetSandboxes(), q.GetCpu(), q.GetMemoryBytes(), q.GetGpus(), q.GetStorageBytes()}
}

func (h *Holdings) message() *pb.Quota {
	if h == nil {
		return nil
	}
	return &pb.Quota{Sandboxes: h.Sandboxes, Cpu: h.CPU, MemoryBytes: h.Memory, Gpus: h.GPUs, StorageBytes: h.Storage}
}

// A Tenant owns sandboxes and all that goes with them. No other can see those.
type Tenant struct {
	Name string `json:"name"`
	// Ceiling, if it has one, is a contract that binds all its sandboxes.
	Ceiling   json.RawMessage `json:"ceiling,omitempty"`
	Quota     Holdings        `json:"quota,omitzero"`
	Held      Holdings        `json:"held"`
	CreatedAt time.Time       `json:"created_at"`
}

func tenantOf(t *pb.Tenant) Tenant {
	return Tenant{t.GetName(), document(t.GetCeiling()), holdingsOf(t.GetQuota()), holdingsOf(t.GetHeld()), timeOf(t.GetCreatedAt())}
}

// TenantOptions are a tenant's terms. One that is nil stays as it is.
type TenantOptions struct {
	// Ceiling is YAML or JSON, or empty for none. Sandboxes that run are narrowed to it at once.
	Ceiling *string
	Quota   *Holdings
}

// CreateTenant makes one. Only the local socket may ask for this, for UpdateTenant, Tenants and EraseTenant.
func (c *Client) CreateTenant(ctx context.Context, name string, o TenantOptions) (Tenant, error) {
	return c.setTenant(ctx, name, o, true)
}

// UpdateTenant changes a tenant's terms.
func (c *Client) UpdateTenant(ctx context.Context, name string, o TenantOptions) (Tenant, error) {
	return c.setTenant(ctx, name, o, false)
}

func (c *Client) setTenant(ctx context.Context, name string, o TenantOptions, create bool) (Tenant, error) {
	res, err := c.tenants.SetTenant(ctx, &pb.SetTenantRequest{Name: name, Ceiling: o.Ceiling, Quota: o.Quota.message(), Create: create})
	return tenantOf(res.GetTenant()), convert(ctx, err)
}

// Tenant finds one, or with no name the caller's own.
func (c *Client) Tenant(ctx context.Context, name string) (Tenant, error) {
	res, err := c.tenants.GetTenant(ctx, &pb.GetTenantRequest{Name: name})
	return tenantOf(res.GetTenant()), convert(ctx, err)
}

// Tenants lists them.
func (c *Client) Tenants(ctx context.Context) ([]Tenant, error) {
	res, err := c.tenants.ListTenants(ctx, &pb.ListTenantsRequest{})
	return each(ctx, res.GetTenants(), err, tenantOf)
}

// EraseTenant removes all that a tenant has, and returns an account of that,
// signed as a receipt is. After an error, call it again.
func (c *Client) EraseTenant(ctx context.Context, name string) ([]byte, error) {
	res, err := c.tenants.EraseTenant(ctx, &pb.EraseTenantRequest{Name: name})
	return res.GetAccount(), convert(ctx, err)
}
