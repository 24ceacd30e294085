package native

import (
	"context"
	"os"
	"runtime"

	"connectrpc.com/connect"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/tenant"
	"github.com/forkpen/forkpen/internal/version"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

type admin struct{ *API }

func (h admin) GetStatus(ctx context.Context, _ *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	s, err := h.Sandboxes.Status(ctx, caller(ctx))
	if err != nil {
		return nil, err
	}
	return &pb.GetStatusResponse{
		Version: version.Version, Url: h.URL, Pid: int32(os.Getpid()), LimitsEnforced: s.LimitsEnforced,
		Sandboxes: int32(s.Sandboxes), MaxSandboxes: int32(s.MaxSandboxes), Queued: int32(s.Queued),
		Pooled: int32(s.Pooled), PoolSize: int32(s.PoolSize), Warnings: s.Warnings, Arch: runtime.GOARCH,
		PreviewUrl: h.PreviewURL.String(), LocalCa: h.LocalCA, Listen: h.Listen, DiskFree: s.DiskFree, DiskSize: s.DiskSize,
		Gpus: int32(s.Gpus), GpusFree: int32(s.GpusFree),
	}, nil
}

func (h admin) Shutdown(ctx context.Context, req *pb.ShutdownRequest) (*pb.ShutdownResponse, error) {
	if p := caller(ctx); h.Fleet.Clustered() && tenant.Authorize(p, tenant.Operate, p.Tenant) == nil { // any other is denied below
		return nil, fault.Unsupported.Errorf("this server is a replica of a cluster, which Kubernetes starts and stops; `forkpen node drain` empties a node")
	}
	var done sandbox.Drained
	err := h.Jobs.CloseFor(ctx, caller(ctx), func() (err error) {
		done, err = h.Sandboxes.Drain(ctx, caller(ctx), req.Delete)
		return err
	})
	if err != nil {
		return nil, err
	}
	h.Quit()
	return &pb.ShutdownResponse{Paused: int32(done.Paused), Stopped: int32(done.Stopped), Deleted: int32(done.Deleted)}, nil
}

func (h admin) failures() (list []*pb.CleanupFailure) {
	for _, f := range h.Collector.Failures() {
		list = append(list, &pb.CleanupFailure{What: f.What, Error: plain.Text(f.Error), Since: timestamp(f.Since)})
	}
	return list
}

func (h admin) GetDiskUse(ctx context.Context, _ *pb.GetDiskUseRequest) (*pb.GetDiskUseResponse, error) {
	uses, err := h.Collector.Usage(ctx, caller(ctx))
	res := &pb.GetDiskUseResponse{Failures: h.failures()}
	for _, u := range uses {
		res.Items = append(res.Items, &pb.GetDiskUseResponse_Item{Kind: u.Kind, Id: u.ID, Name: u.Name, Bytes: u.Bytes})
	}
	return res, err
}

func (h admin) Collect(ctx context.Context, _ *pb.CollectRequest) (*pb.CollectResponse, error) {
	freed, err := h.Collector.Collect(ctx, caller(ctx))
	return &pb.CollectResponse{FreedBytes: freed, Failures: h.failures()}, err
}

func (h admin) Backup(ctx context.Context, _ *pb.BackupRequest, stream *connect.ServerStream[pb.BackupResponse]) error {
	summary, err := h.Backups.Write(ctx, caller(ctx), chunkWriter(func(data []byte) error { return stream.Send(&pb.BackupResponse{Data: data}) }))
	if err != nil {
		return err
	}
	return stream.Send(&pb.BackupResponse{Summary: &pb.BackupResponse_Summary{Notes: summary.Notes, Failures: summary.Failures}})
}
