package native

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

type sandboxes struct{ *API }

func causeOf(c contract.Cause) pb.Cause {
	return pb.Cause(pb.Cause_value["CAUSE_"+strings.ToUpper(string(c))])
}

func sandboxOf(ctx context.Context, sb store.Sandbox) *pb.Sandbox {
	r := sb.Contract.Resources
	return &pb.Sandbox{
		SourceSandbox: cmp.Or(sb.Ancestry.Sandboxes...), SourceSnapshot: sb.Ancestry.Snapshot, TakenOverBy: sb.TakenOverBy,
		Id: sb.ID, Name: sb.Name, State: pb.State(pb.State_value["STATE_"+strings.ToUpper(string(sb.State))]),
		Cause: causeOf(sb.Cause), CauseDetail: sb.Detail, Template: sb.Contract.Template, Build: sb.Build, Node: sb.Node,
		Resources: &pb.Resources{Cpu: r.CPU, MemoryBytes: int64(r.Memory), DiskBytes: int64(r.Disk), Processes: int32(r.Processes), Gpus: int32(r.GPUs.Int())},
		Contract:  string(tenant.Shown(caller(ctx), sb.Contract).JSON()), ContractRevision: sb.History.Revision, Creator: sb.Creator(),
		Labels: sb.Labels, LimitsEnforced: sb.LimitsEnforced, Pooled: sb.Pooled,
		CreatedAt: timestamp(sb.CreatedAt), Deadline: timestamp(sb.Deadline), EndedAt: timestamp(sb.EndedAt),
		DiskQuota: sb.Quota, Parent: sb.Parent, Since: timestamp(sb.Since), KeptUntil: timestamp(sandbox.KeptUntil(sb)),
	}
}

func (h sandboxes) CreateSandbox(ctx context.Context, req *pb.CreateSandboxRequest) (_ *pb.CreateSandboxResponse, err error) {
	if err := refuseUnknown(req, req.Resources); err != nil {
		return nil, err
	}
	var c contract.Contract
	if req.Contract != "" {
		if c, err = contract.Parse("", []byte(req.Contract)); err != nil {
			return nil, err
		}
	}
	if req.ContractName != "" {
		saved, err := h.Tenants.Contract(ctx, caller(ctx), req.ContractName)
		if err != nil {
			return nil, err
		}
		c = saved.Contract.Override(c)
	}
	sb, created, err := h.Sandboxes.Create(ctx, caller(ctx), sandbox.Request{
		Contract: c.Override(contract.Contract{
			Template:  req.Template,
			Resources: resourcesOf(req.Resources),
			Budget:    contract.Budget{Time: contract.Duration(req.TimeBudget.AsDuration())},
		}),
		Name: req.Name, GetOrCreate: req.GetOrCreate, Labels: req.Labels, Env: req.Env,
		Timeout: req.Timeout.AsDuration(), IdempotencyKey: req.IdempotencyKey, Snapshot: req.Snapshot, FilesOnly: req.FilesOnly,
	})
	return &pb.CreateSandboxResponse{Sandbox: sandboxOf(ctx, sb), Created: created}, err
}

func (h sandboxes) GetSandbox(ctx context.Context, req *pb.GetSandboxRequest) (*pb.GetSandboxResponse, error) {
	sb, err := h.Sandboxes.Get(ctx, caller(ctx), req.Sandbox)
	return &pb.GetSandboxResponse{Sandbox: sandboxOf(ctx, sb)}, err
}

func (h sandboxes) ListSandboxes(ctx context.Context, req *pb.ListSandboxesRequest) (*pb.ListSandboxesResponse, error) {
	f := store.Filter{Labels: req.Labels, Ended: req.IncludeEnded, Limit: int(req.PageSize), Search: req.Search, Source: req.SourceSandbox, LabelKey: req.LabelKey, IDs: req.Ids}
	for _, state := range req.States {
		if state == pb.State_STATE_UNSPECIFIED || pb.State_name[int32(state)] == "" {
			return nil, fault.Invalid.Errorf("%d is not a state that this server knows", state)
		} else if word := store.State(strings.ToLower(strings.TrimPrefix(state.String(), "STATE_"))); !slices.Contains(f.States, word) {
			f.States, f.Ended = append(f.States, word), f.Ended || word == store.Ended
		}
	}
	page, next, err := h.Sandboxes.List(ctx, caller(ctx), f, req.PageToken)
	res := &pb.ListSandboxesResponse{NextPageToken: next}
	for _, sb := range page {
		res.Sandboxes = append(res.Sandboxes, sandboxOf(ctx, sb))
	}
	return res, err
}

func (h sandboxes) DeleteSandbox(ctx context.Context, req *pb.DeleteSandboxRequest) (*pb.DeleteSandboxResponse, error) {
	sb, err := h.Sandboxes.Delete(ctx, caller(ctx), req.Sandbox)
	if err != nil {
		return nil, err
	}
	kept, err := h.Sandboxes.Kept(ctx, caller(ctx), sb)
	res := &pb.DeleteSandboxResponse{Sandbox: sandboxOf(ctx, sb), KeptVolumes: kept.Volumes}
	for _, snap := range kept.Snapshots {
		res.KeptSnapshots = append(res.KeptSnapshots, snap.ID)
	}
	return res, err
}

func (h sandboxes) SetTimeout(ctx context.Context, req *pb.SetTimeoutRequest) (*pb.SetTimeoutResponse, error) {
	if req.Timeout == nil {
		return nil, fault.Invalid.Errorf("the request has no timeout")
	}
	sb, err := h.Sandboxes.SetTimeout(ctx, caller(ctx), req.Sandbox, req.Timeout.AsDuration())
	return &pb.SetTimeoutResponse{Sandbox: sandboxOf(ctx, sb)}, err
}

func (h sandboxes) ListEvents(ctx context.Context, req *pb.ListEventsRequest) (*pb.ListEventsResponse, error) {
	events, err := h.Sandboxes.Events(ctx, caller(ctx), req.Sandbox, store.EventFilter{After: req.After, Limit: int(req.PageSize), NewestFirst: req.NewestFirst, Kinds: req.Kinds})
	return &pb.ListEventsResponse{Events: mapped(events, eventOf)}, err
}

func (h sandboxes) ConnectPort(ctx context.Context, stream *connect.BidiStream[pb.ConnectPortRequest, pb.ConnectPortResponse]) error {
	req, err := stream.Receive()
	if err != nil {
		return err
	}
	s, err := h.enter(ctx, req.Sandbox)
	if err != nil {
		return err
	}
	conn, err := s.Connect(ctx, req.Port)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := stream.Send(&pb.ConnectPortResponse{}); err != nil {
		return err
	}

	// This ends with the handler at the latest, which closes the request's body.
	sent := make(chan error, 1)
	go func() {
		var err error
		for req := req; err == nil; {
			if _, err = conn.Write(req.Data); err == nil {
				req, err = stream.Receive()
			}
		}
		if errors.Is(err, io.EOF) {
			err = conn.CloseWrite()
		}
		sent <- err
	}()
	err = sendChunks(conn, func(data []byte) error { return stream.Send(&pb.ConnectPortResponse{Data: data}) })
	if err == nil {
		err = stream.Send(&pb.ConnectPortResponse{Eof: true})
	}
	if err == nil {
		err = <-sent
	}
	if err != nil {
		return fault.Unavailable.Errorf("the connection to port %d broke: %w", req.Port, err)
	}
	return nil
}

// resourcesOf leaves what is 0 to the contract.
func resourcesOf(r *pb.Resources) contract.Resources {
	given := contract.Resources{CPU: r.GetCpu(), Memory: contract.Size(r.GetMemoryBytes()), Disk: contract.Size(r.GetDiskBytes()), Processes: int(r.GetProcesses())}
	if r.GetGpus() != 0 {
		given.GPUs = contract.CountOf(int(r.GetGpus()))
	}
	return given
}
