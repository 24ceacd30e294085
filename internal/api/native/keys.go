package native

import (
	"cmp"
	"context"
	"math"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

type keys struct{ *API }

func readCeiling(text string) (*contract.Contract, error) {
	if text == "" {
		return nil, nil
	}
	c, err := contract.ParseCeiling("ceiling", []byte(text))
	return &c, err
}

func ceilingText(c *contract.Contract) string {
	if c == nil {
		return ""
	}
	return string(c.JSON())
}

func readQuota(q *pb.Quota) store.Quota {
	millis := int64(-1) // which is refused
	if cpu := q.GetCpu(); cpu >= 0 && cpu < 1e9 {
		millis = int64(math.Ceil(cpu * 1000))
	}
	return store.Quota{Sandboxes: q.GetSandboxes(), CPUMillis: millis, Memory: q.GetMemoryBytes(), Storage: q.GetStorageBytes(), GPUs: q.GetGpus()}
}

func quotaOf(q store.Quota) *pb.Quota {
	return &pb.Quota{Sandboxes: q.Sandboxes, Cpu: float64(q.CPUMillis) / 1000, MemoryBytes: q.Memory, StorageBytes: q.Storage, Gpus: q.GPUs}
}

func budgetOf(b store.KeyBudget) *pb.KeyBudget {
	return &pb.KeyBudget{Time: durationpb.New(b.Time), CpuTime: durationpb.New(b.CPUTime), EgressBytes: b.Egress, Creations: b.Creations, Cost: b.Cost}
}

func keyOf(k store.Key) *pb.Key {
	return &pb.Key{
		Id: k.ID, Name: k.Name, Tenant: k.Tenant, CreatedAt: timestamp(k.CreatedAt), Role: k.Role, Parent: k.Parent(), ExpiresAt: timestamp(k.ExpiresAt),
		Ceiling: ceilingText(k.Terms.Ceiling), Quota: quotaOf(k.Terms.Quota), Budget: budgetOf(k.Terms.Budget), Confined: k.Scope != "",
	}
}

func (h keys) CreateKey(ctx context.Context, req *pb.CreateKeyRequest) (*pb.CreateKeyResponse, error) {
	b := req.Budget
	ceiling, err := readCeiling(req.Ceiling)
	if err = cmp.Or(err, refuseUnknown(req, req.Quota, b)); err != nil {
		return nil, err
	}
	key, secret, err := h.Tenants.CreateKey(ctx, caller(ctx), tenant.KeyOptions{Name: req.Name, Role: tenant.Role(req.Role), ExpiresIn: req.ExpiresIn.AsDuration(), Terms: store.Terms{
		Ceiling: ceiling, Quota: readQuota(req.Quota),
		Budget: store.KeyBudget{Time: b.GetTime().AsDuration(), CPUTime: b.GetCpuTime().AsDuration(), Egress: b.GetEgressBytes(), Creations: b.GetCreations(), Cost: b.GetCost()},
	}})
	return &pb.CreateKeyResponse{Key: keyOf(key), Secret: secret}, err
}

func (h keys) GetKey(ctx context.Context, req *pb.GetKeyRequest) (*pb.GetKeyResponse, error) {
	key, err := h.Tenants.LiveKey(ctx, caller(ctx), req.Id)
	if err != nil {
		return nil, err
	}
	_ = h.Sandboxes.Meter(ctx, key.Tenant) // or else it is some seconds old
	spent, spentErr := h.Usage.Spent(ctx, store.SpanFilter{Tenant: key.Tenant, Lineage: key.Lineage})
	held, err := h.Tenants.Held(ctx, key.Tenant, key.Lineage)
	return &pb.GetKeyResponse{Key: keyOf(key), Spent: budgetOf(spent), Held: quotaOf(held)}, cmp.Or(err, spentErr)
}

func (h keys) ListKeys(ctx context.Context, _ *pb.ListKeysRequest) (*pb.ListKeysResponse, error) {
	list, err := h.Tenants.Keys(ctx, caller(ctx))
	return &pb.ListKeysResponse{Keys: mapped(list, keyOf)}, err
}

func (h keys) RotateKey(ctx context.Context, req *pb.RotateKeyRequest) (*pb.RotateKeyResponse, error) {
	key, secret, err := h.Tenants.RotateKey(ctx, caller(ctx), req.Id, req.Grace.AsDuration())
	return &pb.RotateKeyResponse{Key: keyOf(key), Secret: secret}, err
}

func (h keys) DeleteKey(ctx context.Context, req *pb.DeleteKeyRequest) (*pb.DeleteKeyResponse, error) {
	return &pb.DeleteKeyResponse{}, h.Tenants.DeleteKey(ctx, caller(ctx), req.Id)
}
