package native

import (
	"context"

	"github.com/forkpen/forkpen/internal/fleet"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

type nodes struct{ *API }

func nodeOf(r fleet.Report) *pb.Node {
	return &pb.Node{
		Id: r.ID, Name: r.Name, State: r.State, Version: r.Version, Sandboxes: int32(r.Awake), Sleepers: int32(r.Asleep), Volumes: int32(r.Volumes),
		MaxSandboxes: int32(r.MaxSandboxes), Gpus: int32(r.GPUs), Since: timestamp(r.Since),
		Memory: r.Status.GetMemory(), MemoryFree: r.Status.GetMemoryFree(), DiskFree: r.Status.GetDiskFree(), Warnings: r.Status.GetWarnings(),
	}
}

func (h nodes) ListNodes(ctx context.Context, _ *pb.ListNodesRequest) (*pb.ListNodesResponse, error) {
	list, err := h.Fleet.List(ctx, caller(ctx))
	return &pb.ListNodesResponse{Nodes: mapped(list, nodeOf)}, err
}

func (h nodes) DrainNode(ctx context.Context, req *pb.DrainNodeRequest) (*pb.DrainNodeResponse, error) {
	r, err := h.Fleet.Drain(ctx, caller(ctx), req.Node, !req.Undo)
	return &pb.DrainNodeResponse{Node: nodeOf(r)}, err
}

func (h nodes) ForgetNode(ctx context.Context, req *pb.ForgetNodeRequest) (*pb.ForgetNodeResponse, error) {
	done, err := h.Sandboxes.Forget(ctx, caller(ctx), req.Node)
	return &pb.ForgetNodeResponse{Ended: done.Ended, Recovered: done.Recovered, LostVolumes: done.LostVolumes}, err
}
