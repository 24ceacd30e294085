package native

import (
	"context"

	"github.com/forkpen/forkpen/internal/rates"
	"github.com/forkpen/forkpen/internal/usage"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

type meters struct{ *API }

func (h meters) GetUsage(ctx context.Context, req *pb.GetUsageRequest) (*pb.GetUsageResponse, error) {
	id, err := h.sandboxID(ctx, req.Sandbox)
	if err != nil {
		return nil, err
	}
	card, err := h.Usage.CardNamed(req.RateCard)
	if err != nil {
		return nil, err
	}
	q := usage.Query{Period: req.Period, GroupBy: req.GroupBy, Labels: req.Labels, Sandbox: id, AllTenants: req.AllTenants}
	if req.From != nil {
		q.From = req.From.AsTime()
	}
	if req.To != nil {
		q.To = req.To.AsTime()
	}
	whose := caller(ctx).Tenant
	if req.AllTenants {
		whose = ""
	}
	_ = h.Sandboxes.Meter(ctx, whose) // or else it is some seconds old
	rows, err := h.Usage.Rows(ctx, caller(ctx), q)
	res := &pb.GetUsageResponse{RateCard: card.Name, Rows: mapped(rows, func(r usage.Row) *pb.UsageRow {
		return &pb.UsageRow{Tenant: r.Tenant, Group: r.Group, Period: timestamp(r.Period), Meter: string(r.Meter), Quantity: r.Quantity, Unit: r.Meter.Unit()}
	})}
	if req.Priced {
		res.LeavesOut, res.RateCards = card.LeavesOut, rates.Names()
		res.Costs = mapped(usage.Costs(rows, card), func(c usage.Cost) *pb.Cost {
			return &pb.Cost{Tenant: c.Tenant, Group: c.Group, Period: timestamp(c.Period), Usd: c.USD}
		})
	}
	return res, err
}
