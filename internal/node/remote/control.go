package remote

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/node"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
	rpc "github.com/forkpen/forkpen/proto/forkpen/node/v1/nodev1connect"
)

// Control is a node.Control in any of several processes. It asks the next whenever one does not answer or is unavailable,
// so what a replica recorded just before it died may be recorded again.
type Control struct {
	Client connect.HTTPClient
	// Replicas returns their URLs, the preferred first. With afresh, none of those that it last gave has answered.
	Replicas func(ctx context.Context, afresh bool) []string

	silent atomic.Value // the URL of the last that did not answer
}

var _ node.Control = (*Control)(nil)

func anyReplica[Req, Res any](ctx context.Context, c *Control, call func(rpc.ControlServiceClient, context.Context, Req) (Res, error), req Req) (res Res, err error) {
	var tried []string
	for _, afresh := range []bool{false, true} {
		urls := slices.DeleteFunc(c.Replicas(ctx, afresh), func(url string) bool { return slices.Contains(tried, url) })
		if i := slices.IndexFunc(urls, func(url string) bool { return url == c.silent.Load() }); i >= 0 {
			urls = slices.Concat(urls[:i], urls[i+1:], urls[i:i+1])
		}
		for _, url := range urls {
			if res, err = call(rpc.NewControlServiceClient(c.Client, url, eachCall(decode)), ctx, req); !fault.Unavailable.Has(err) || ctx.Err() != nil {
				return res, err
			}
			tried = append(tried, url)
			c.silent.Store(url)
		}
	}
	return res, fault.Unavailable.Retryf(2*time.Second, "none of %d replicas answers: %v", len(tried), err) // not wrapped: it is not a node that is away
}

// asText mends a message's strings. A guest chooses some, and one that is not UTF-8 would keep a whole batch from being sent.
func asText[M proto.Message](m M) M {
	fields := m.ProtoReflect()
	for field, value := range fields.Range {
		switch {
		case field.IsList() && field.Message() != nil:
			for i := range value.List().Len() {
				asText(value.List().Get(i).Message().Interface())
			}
		case field.IsList() || field.IsMap():
		case field.Message() != nil:
			asText(value.Message().Interface())
		case field.Kind() == protoreflect.StringKind:
			fields.Set(field, protoreflect.ValueOfString(strings.ToValidUTF8(value.String(), "\uFFFD")))
		}
	}
	return m
}

func (c *Control) Report(ctx context.Context, node string, reports []*pb.Report) (int64, error) {
	res, err := anyReplica(ctx, c, rpc.ControlServiceClient.Report, &pb.Reports{Node: node, Reports: reports})
	return res.GetSeq(), err
}

func (c *Control) Secrets(ctx context.Context, ref *pb.Ref, host string) ([]*pb.Secret, error) {
	res, err := anyReplica(ctx, c, rpc.ControlServiceClient.GetSecrets, asText(&pb.SecretsRequest{Ref: ref, Host: host}))
	return res.GetSecrets(), err
}

func (c *Control) Witness(ctx context.Context, ref *pb.Ref, d *pb.Decision) error {
	return errorOf(anyReplica(ctx, c, rpc.ControlServiceClient.Witness, asText(&pb.WitnessRequest{Ref: ref, Decision: d})))
}

func (c *Control) Ask(ctx context.Context, ref *pb.Ref, h *pb.Held) (*pb.Verdict, error) {
	if !proto.Equal(h, asText(proto.CloneOf(h))) {
		return &pb.Verdict{Reason: "it needs approval, and its method or its URL cannot be shown as it is"}, nil
	}
	v, err := anyReplica(ctx, c, rpc.ControlServiceClient.Ask, &pb.AskRequest{Ref: ref, Held: h})
	if err != nil && ctx.Err() != nil { // the replica's own word cannot come back by then
		return &pb.Verdict{Reason: "it needs approval, and nobody gave that in time"}, nil
	}
	return v, err
}

func (c *Control) Record(ctx context.Context, traffic []*pb.Traffic) error {
	return errorOf(anyReplica(ctx, c, rpc.ControlServiceClient.Record, asText(&pb.TrafficList{Traffic: traffic})))
}

// ControlHandler returns a path and its handler, whose caller must have been authenticated.
func ControlHandler(c node.Control) (string, http.Handler) {
	return rpc.NewControlServiceHandler(controlServer{c}, eachCall(encode))
}

type controlServer struct{ control node.Control }

func (s controlServer) Report(ctx context.Context, req *pb.Reports) (*pb.Acknowledgement, error) {
	seq, err := s.control.Report(ctx, req.Node, req.Reports)
	return &pb.Acknowledgement{Seq: seq}, err
}

func (s controlServer) GetSecrets(ctx context.Context, req *pb.SecretsRequest) (*pb.Secrets, error) {
	list, err := s.control.Secrets(ctx, req.Ref, req.Host)
	return &pb.Secrets{Secrets: list}, err
}

func (s controlServer) Witness(ctx context.Context, req *pb.WitnessRequest) (*pb.Nothing, error) {
	return nothing, s.control.Witness(ctx, req.Ref, req.Decision)
}

func (s controlServer) Ask(ctx context.Context, req *pb.AskRequest) (*pb.Verdict, error) {
	return s.control.Ask(ctx, req.Ref, req.Held)
}

func (s controlServer) Record(ctx context.Context, req *pb.TrafficList) (*pb.Nothing, error) {
	return nothing, s.control.Record(ctx, req.Traffic)
}
