package node

import (
	"context"
	"io"

	"github.com/forkpen/forkpen/internal/wire"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// Absent is a Node that has no guest and that nothing can be had of: one that is lost, or none at
// all. What takes something away works, and the rest fails with Err.
type Absent struct{ Err error }

var _ Node = Absent{}

func (a Absent) Start(context.Context, *pb.StartRequest) (*pb.StartResponse, error) {
	return nil, a.Err
}
func (Absent) Destroy(context.Context, *pb.Ref) error { return nil }
func (Absent) Bind(context.Context, *pb.BindRequest) (*pb.BindResponse, error) {
	return nil, ErrUnknown
}
func (Absent) SetPolicy(context.Context, *pb.Ref, *pb.Policy) error { return ErrUnknown }
func (Absent) Flush(context.Context) error                          { return nil }
func (Absent) Save(_ context.Context, req *pb.SaveRequest) (*pb.SaveResponse, error) {
	if req.Capture != "" {
		return nil, ErrUnknown
	}
	return &pb.SaveResponse{}, nil
}
func (a Absent) Archive(context.Context, *pb.ArchiveRequest) (*pb.ArchiveResponse, error) {
	return nil, a.Err
}
func (Absent) Export(context.Context, *pb.Ref, func(io.Reader) error) error { return ErrUnknown }
func (a Absent) Inspect(context.Context, *pb.InspectRequest, func(io.Reader) error) error {
	return a.Err
}
func (Absent) Open(context.Context, *pb.OpenRequest) (wire.Stream, error) { return nil, ErrUnknown }
func (Absent) Usage(context.Context, *pb.Ref) (*pb.Usage, error)          { return nil, ErrUnknown }
func (Absent) Samples(context.Context, *pb.SamplesRequest) ([]*pb.Sample, error) {
	return nil, ErrUnknown
}
func (a Absent) List(context.Context, *pb.ListRequest) ([]*pb.Run, error) { return nil, a.Err }
func (a Absent) MakeVolume(context.Context, *pb.MakeVolumeRequest) (string, error) {
	return "", a.Err
}
func (a Absent) OpenVolume(context.Context, string) (wire.Stream, error) { return nil, a.Err }
func (Absent) Objects(context.Context, bool) ([]*pb.Object, error)       { return nil, nil }
func (Absent) Remove(context.Context, *pb.Object) error                  { return nil }
func (Absent) Tidy(context.Context, bool) error                          { return nil }
func (a Absent) Status(context.Context) (*pb.Status, error)              { return nil, a.Err }
