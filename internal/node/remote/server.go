package remote

import (
	"context"
	"errors"
	"io"
	"net/http"

	"connectrpc.com/connect"

	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/wire"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
	rpc "github.com/forkpen/forkpen/proto/forkpen/node/v1/nodev1connect"
)

// A Membership is a node's standing in its cluster.
type Membership interface {
	Direct(*pb.Direction) error
	// Admitted says why the node's guests and disks cannot be used now, if they cannot.
	Admitted() error
	// Describe fills in its part of a Status.
	Describe(*pb.Status)
}

// NodeHandler serves the node with this ID. Its caller must have been authenticated.
func NodeHandler(id string, n node.Node, m Membership) http.Handler {
	_, handler := rpc.NewNodeServiceHandler(nodeServer{n, m}, eachCall(encode))
	return http.StripPrefix("/"+id, handler)
}

type nodeServer struct {
	node   node.Node
	member Membership
}

var nothing = &pb.Nothing{}

// admitted makes a call that a node takes only once its cluster has admitted it.
func admitted[Req, Res any](ctx context.Context, s nodeServer, call func(context.Context, Req) (Res, error), req Req) (res Res, _ error) {
	if err := s.member.Admitted(); err != nil {
		return res, err
	}
	return call(ctx, req)
}

func (s nodeServer) Direct(_ context.Context, d *pb.Direction) (*pb.Nothing, error) {
	return nothing, s.member.Direct(d)
}

func (s nodeServer) Start(ctx context.Context, req *pb.StartRequest) (*pb.StartResponse, error) {
	return s.node.Start(ctx, req)
}

func (s nodeServer) Destroy(ctx context.Context, ref *pb.Ref) (*pb.Nothing, error) {
	return nothing, s.node.Destroy(ctx, ref)
}

func (s nodeServer) Bind(ctx context.Context, req *pb.BindRequest) (*pb.BindResponse, error) {
	return admitted(ctx, s, s.node.Bind, req)
}

func (s nodeServer) SetPolicy(ctx context.Context, req *pb.SetPolicyRequest) (*pb.Nothing, error) {
	return nothing, s.node.SetPolicy(ctx, req.Ref, req.Policy)
}

func (s nodeServer) Flush(ctx context.Context, _ *pb.Nothing) (*pb.Nothing, error) {
	return nothing, s.node.Flush(ctx)
}

// Save goes on if its caller is gone, since another replica will repeat it.
func (s nodeServer) Save(ctx context.Context, req *pb.SaveRequest) (*pb.SaveResponse, error) {
	return admitted(context.WithoutCancel(ctx), s, s.node.Save, req)
}

func (s nodeServer) Archive(ctx context.Context, req *pb.ArchiveRequest) (*pb.ArchiveResponse, error) {
	return admitted(ctx, s, s.node.Archive, req)
}

func (s nodeServer) GetUsage(ctx context.Context, ref *pb.Ref) (*pb.Usage, error) {
	return s.node.Usage(ctx, ref)
}

func (s nodeServer) GetSamples(ctx context.Context, req *pb.SamplesRequest) (*pb.Samples, error) {
	list, err := admitted(ctx, s, s.node.Samples, req)
	return &pb.Samples{Samples: list}, err
}

func (s nodeServer) List(ctx context.Context, req *pb.ListRequest) (*pb.Runs, error) {
	list, err := s.node.List(ctx, req)
	return &pb.Runs{Runs: list}, err
}

func (s nodeServer) MakeVolume(ctx context.Context, req *pb.MakeVolumeRequest) (*pb.Volume, error) {
	quota, err := admitted(ctx, s, s.node.MakeVolume, req)
	return &pb.Volume{Quota: quota}, err
}

func (s nodeServer) ListObjects(ctx context.Context, req *pb.ObjectsRequest) (*pb.Objects, error) {
	list, err := s.node.Objects(ctx, req.WithSizes)
	return &pb.Objects{Objects: list}, err
}

func (s nodeServer) Remove(ctx context.Context, o *pb.Object) (*pb.Nothing, error) {
	return nothing, s.node.Remove(ctx, o)
}

func (s nodeServer) Tidy(ctx context.Context, req *pb.TidyRequest) (*pb.Nothing, error) {
	return nothing, s.node.Tidy(ctx, req.Now)
}

func (s nodeServer) GetStatus(ctx context.Context, _ *pb.Nothing) (*pb.Status, error) {
	status, err := s.node.Status(ctx)
	if err == nil {
		s.member.Describe(status)
	}
	return status, err
}

type pipe = *connect.BidiStream[pb.Frame, pb.Frame]

func (s nodeServer) Pipe(ctx context.Context, p pipe) error {
	first, err := p.Receive()
	if err == nil {
		err = s.member.Admitted()
	}
	if err != nil {
		return encode(ctx, err)
	}
	var conn wire.Stream
	switch to := first.Target.(type) {
	case *pb.Frame_Agent:
		conn, err = s.node.Open(ctx, to.Agent)
	case *pb.Frame_Volume:
		conn, err = s.node.OpenVolume(ctx, to.Volume)
	case *pb.Frame_Export:
		err = upload(p, func(read func(io.Reader) error) error { return s.node.Export(ctx, to.Export, read) })
	case *pb.Frame_Inspect:
		err = upload(p, func(read func(io.Reader) error) error { return s.node.Inspect(ctx, to.Inspect, read) })
	default:
		err = errors.New("this node is too old for that call")
	}
	if conn != nil && err == nil {
		err = splice(ctx, p, conn)
	}
	return encode(ctx, err)
}

func upload(p pipe, source func(read func(io.Reader) error) error) error {
	if err := source(func(r io.Reader) error { return sendAll(p, r) }); err != nil {
		return err
	}
	return p.Send(&pb.Frame{End: true})
}

// maxFrame is the most data in one. A stream has a buffer of that size only once it has been busy.
const maxFrame = 256 << 10

// sendAll begins with the frame that says that the pipe is connected.
func sendAll(p pipe, r io.Reader) error {
	if err := p.Send(&pb.Frame{}); err != nil {
		return err
	}
	for buffer := make([]byte, 8<<10); ; {
		n, err := r.Read(buffer)
		if n > 0 {
			if err := p.Send(&pb.Frame{Data: buffer[:n]}); err != nil {
				return err
			}
		}
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		} else if n == len(buffer) && n < maxFrame {
			buffer = make([]byte, maxFrame)
		}
	}
}

// splice returns when the caller has closed its end, or conn has broken.
func splice(ctx context.Context, p pipe, conn wire.Stream) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	received := make(chan struct{})
	go func() { // the handler's return ends it
		defer close(received)
		for {
			frame, err := p.Receive()
			if err != nil {
				_ = conn.Close()
				return
			} else if frame.End {
				err = conn.CloseWrite()
			} else {
				_, err = conn.Write(frame.Data)
			}
			if err != nil {
				return // what conn has sent is still to be read
			}
		}
	}()
	if err := sendAll(p, conn); err != nil {
		return err
	} else if err := p.Send(&pb.Frame{End: true}); err != nil {
		return err
	}
	<-received
	return nil
}
