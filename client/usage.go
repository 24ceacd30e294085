package client

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// A Meter is one thing that the server counts.
type Meter string

// The meters, each with its unit.
const (
	MeterRunning        Meter = "running"         // second
	MeterCPUActive      Meter = "cpu_active"      // vcpu_second
	MeterCPUProvisioned Meter = "cpu_provisioned" // vcpu_second
	MeterMemory         Meter = "memory"          // gib_second
	MeterGPU            Meter = "gpu"             // gpu_second
	MeterDisk           Meter = "disk"            // gib_second
	MeterSnapshots      Meter = "snapshots"       // gib_second
	MeterVolumes        Meter = "volumes"         // gib_second
	MeterEgress         Meter = "egress"          // byte
	MeterCreations      Meter = "creations"       // count
	MeterRuns           Meter = "runs"            // count
)

// UsageOptions say what to add up, and how to split it. The zero value is all that the tenant has ever used.
type UsageOptions struct {
	// From and To are each moved outward to a whole hour. To itself is not counted.
	From, To time.Time
	// Period is "hour", "day" or "month", in UTC.
	Period string
	// GroupBy is "sandbox", "key" or "label:KEY".
	GroupBy string
	// Labels and Sandbox, an ID or a name, pick sandboxes, with their snapshots.
	Labels  map[string]string
	Sandbox string
	// AllTenants works only on the local socket.
	AllTenants bool
}

// A UsageRow is the quantity of one meter, for one tenant's group in one period.
type UsageRow struct {
	// Period is when that begins.
	Period time.Time `json:"period,omitzero"`
	Tenant string    `json:"tenant"`
	// Group is the sandbox's ID, the key's, or the label's value. It is empty for what has none, such as a volume.
	Group    string  `json:"group,omitempty"`
	Meter    Meter   `json:"meter"`
	Quantity float64 `json:"quantity"`
	Unit     string  `json:"unit"`
}

// A UsageReport is what was used.
type UsageReport struct {
	// Rows are in the order of period, tenant and group. A meter that stands at 0 has none.
	Rows []UsageRow `json:"rows"`
	// RateCard names the one that the server holds budgets of cost to.
	RateCard string `json:"rate_card"`
}

// Usage counts up to this instant. A confined key gets only its own. More than 100,000 rows are an error.
func (c *Client) Usage(ctx context.Context, o UsageOptions) (UsageReport, error) {
	req := &pb.GetUsageRequest{Period: o.Period, GroupBy: o.GroupBy, Labels: o.Labels, Sandbox: o.Sandbox, AllTenants: o.AllTenants}
	if !o.From.IsZero() {
		req.From = timestamppb.New(o.From)
	}
	if !o.To.IsZero() {
		req.To = timestamppb.New(o.To)
	}
	res, err := c.usage.GetUsage(ctx, req)
	report := UsageReport{Rows: []UsageRow{}, RateCard: res.GetRateCard()}
	for _, r := range res.GetRows() {
		report.Rows = append(report.Rows, UsageRow{timeOf(r.Period).UTC(), r.Tenant, r.Group, Meter(r.Meter), r.Quantity, r.Unit})
	}
	return report, convert(ctx, err)
}
