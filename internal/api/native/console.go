package native

import (
	"context"

	"connectrpc.com/connect"

	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
	rpc "github.com/forkpen/forkpen/proto/forkpen/v1/forkpenv1connect"
)

type consoles struct{ *API }

func (h consoles) SignIn(ctx context.Context, _ *pb.SignInRequest, stream *connect.ServerStream[pb.SignInResponse]) error {
	code, expires, err := h.Tenants.Invite(ctx, caller(ctx))
	if err != nil {
		return err
	}
	link, err := h.ConsoleLink(code)
	if err == nil {
		err = stream.Send(&pb.SignInResponse{Url: link, ExpiresAt: timestamp(expires)})
	}
	if err != nil {
		return err
	}
	return h.Tenants.AwaitUse(ctx, code)
}

func (h consoles) AttendRepository(ctx context.Context, req *pb.AttendRepositoryRequest, stream *connect.ServerStream[pb.AttendRepositoryResponse]) error {
	return h.errands.Attend(ctx, caller(ctx), req.Repository, stream.Send)
}

func (h consoles) AnswerErrand(ctx context.Context, req *pb.AnswerErrandRequest) (*pb.AnswerErrandResponse, error) {
	return orElsewhere(ctx, h.API, rpc.ConsoleServiceAnswerErrandProcedure, req, &pb.AnswerErrandResponse{}, h.errands.Answer(caller(ctx), req.Id, req.Result))
}

func (h consoles) RunErrand(ctx context.Context, req *pb.RunErrandRequest) (*pb.RunErrandResponse, error) {
	result, err := h.errands.Run(ctx, caller(ctx), req.Repository, req.Errand)
	return orElsewhere(ctx, h.API, rpc.ConsoleServiceRunErrandProcedure, req, &pb.RunErrandResponse{Result: result}, err)
}
