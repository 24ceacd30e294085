package remote

import (
	"context"
	"io"

	"connectrpc.com/connect"

	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/wire"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
	rpc "github.com/forkpen/forkpen/proto/forkpen/node/v1/nodev1connect"
)

// Node is a node.Node in another process.
type Node struct{ rpc rpc.NodeServiceClient }

var _ node.Node = (*Node)(nil)

// NewNode returns the node with this ID at a URL. Any other that has come to have the address is not taken for it.
func NewNode(client connect.HTTPClient, url, id string) *Node {
	return &Node{rpc.NewNodeServiceClient(client, url+"/"+id, eachCall(decode))}
}

// Direct tells a node what its cluster has decided.
func (n *Node) Direct(ctx context.Context, d *pb.Direction) error {
	return errorOf(n.rpc.Direct(ctx, d))
}

func (n *Node) Start(ctx context.Context, req *pb.StartRequest) (*pb.StartResponse, error) {
	return n.rpc.Start(ctx, req)
}

func (n *Node) Destroy(ctx context.Context, ref *pb.Ref) error {
	return errorOf(n.rpc.Destroy(ctx, ref))
}

func (n *Node) Bind(ctx context.Context, req *pb.BindRequest) (*pb.BindResponse, error) {
	return n.rpc.Bind(ctx, req)
}

func (n *Node) SetPolicy(ctx context.Context, ref *pb.Ref, policy *pb.Policy) error {
	return errorOf(n.rpc.SetPolicy(ctx, &pb.SetPolicyRequest{Ref: ref, Policy: policy}))
}

func (n *Node) Flush(ctx context.Context) error { return errorOf(n.rpc.Flush(ctx, &pb.Nothing{})) }

func (n *Node) Save(ctx context.Context, req *pb.SaveRequest) (*pb.SaveResponse, error) {
	return n.rpc.Save(ctx, req)
}

func (n *Node) Archive(ctx context.Context, req *pb.ArchiveRequest) (*pb.ArchiveResponse, error) {
	return n.rpc.Archive(ctx, req)
}

func (n *Node) Export(ctx context.Context, ref *pb.Ref, read func(io.Reader) error) error {
	return n.download(ctx, &pb.Frame{Target: &pb.Frame_Export{Export: ref}}, read)
}

func (n *Node) Inspect(ctx context.Context, req *pb.InspectRequest, read func(io.Reader) error) error {
	return n.download(ctx, &pb.Frame{Target: &pb.Frame_Inspect{Inspect: req}}, read)
}

// download also returns what the node finds wrong after read has had enough.
func (n *Node) download(ctx context.Context, first *pb.Frame, read func(io.Reader) error) error {
	s, err := n.connect(ctx, first)
	if err != nil {
		return err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { _ = s.Close() })()
	if err = read(s); err == nil {
		_, err = io.Copy(io.Discard, s)
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (n *Node) Open(ctx context.Context, req *pb.OpenRequest) (wire.Stream, error) {
	return n.connect(ctx, &pb.Frame{Target: &pb.Frame_Agent{Agent: req}})
}

func (n *Node) OpenVolume(ctx context.Context, id string) (wire.Stream, error) {
	return n.connect(ctx, &pb.Frame{Target: &pb.Frame_Volume{Volume: id}})
}

func (n *Node) Usage(ctx context.Context, ref *pb.Ref) (*pb.Usage, error) {
	return n.rpc.GetUsage(ctx, ref)
}

func (n *Node) Samples(ctx context.Context, req *pb.SamplesRequest) ([]*pb.Sample, error) {
	res, err := n.rpc.GetSamples(ctx, req)
	return res.GetSamples(), err
}

func (n *Node) List(ctx context.Context, req *pb.ListRequest) ([]*pb.Run, error) {
	res, err := n.rpc.List(ctx, req)
	return res.GetRuns(), err
}

func (n *Node) MakeVolume(ctx context.Context, req *pb.MakeVolumeRequest) (string, error) {
	res, err := n.rpc.MakeVolume(ctx, req)
	return res.GetQuota(), err
}

func (n *Node) Objects(ctx context.Context, withSizes bool) ([]*pb.Object, error) {
	res, err := n.rpc.ListObjects(ctx, &pb.ObjectsRequest{WithSizes: withSizes})
	return res.GetObjects(), err
}

func (n *Node) Remove(ctx context.Context, o *pb.Object) error { return errorOf(n.rpc.Remove(ctx, o)) }

func (n *Node) Tidy(ctx context.Context, now bool) error {
	return errorOf(n.rpc.Tidy(ctx, &pb.TidyRequest{Now: now}))
}

func (n *Node) Status(ctx context.Context) (*pb.Status, error) {
	return n.rpc.GetStatus(ctx, &pb.Nothing{})
}
