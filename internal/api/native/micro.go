package native

import (
	"context"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/forkpen/forkpen/internal/micro"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
	rpc "github.com/forkpen/forkpen/proto/forkpen/v1/forkpenv1connect"
)

type programs struct{ *API }

func (h programs) Eval(ctx context.Context, req *pb.EvalRequest) (*pb.EvalResponse, error) {
	outcome, err := h.Micro.Eval(ctx, caller(ctx), req.Program, nil)
	return &pb.EvalResponse{Outcome: outcome}, err
}

// quietStream is how long a stream of a run goes without a message.
const quietStream = 20 * time.Second

func (h programs) StreamEval(ctx context.Context, req *pb.StreamEvalRequest, stream *connect.ServerStream[pb.StreamEvalResponse]) error {
	var sending sync.Mutex // guards stream and pulse, which is nil once the handler has returned
	var pulse *time.Timer
	send := func(res *pb.StreamEvalResponse) error {
		sending.Lock()
		defer sending.Unlock()
		if pulse == nil {
			return nil
		}
		pulse.Reset(quietStream)
		return stream.Send(res)
	}
	sending.Lock()
	pulse = time.AfterFunc(quietStream, func() { _ = send(&pb.StreamEvalResponse{}) })
	sending.Unlock()
	defer func() {
		sending.Lock()
		defer sending.Unlock()
		pulse.Stop()
		pulse = nil
	}()

	outcome, err := h.Micro.Eval(ctx, caller(ctx), req.Program, &micro.Caller{
		Functions: req.Functions,
		Ask: func(call *pb.PendingCall) error {
			return send(&pb.StreamEvalResponse{Event: &pb.StreamEvalResponse_Call{Call: call}})
		},
	})
	if err != nil {
		return err
	}
	return send(&pb.StreamEvalResponse{Event: &pb.StreamEvalResponse_Outcome{Outcome: outcome}})
}

func (h programs) AnswerCall(ctx context.Context, req *pb.AnswerCallRequest) (*pb.AnswerCallResponse, error) {
	return orElsewhere(ctx, h.API, rpc.MicroServiceAnswerCallProcedure, req, &pb.AnswerCallResponse{}, h.Micro.Answer(caller(ctx), req))
}

func (h programs) ListFunctions(ctx context.Context, req *pb.ListFunctionsRequest) (*pb.ListFunctionsResponse, error) {
	return h.Micro.List(ctx, caller(ctx), req.Sandbox, req.Functions)
}
