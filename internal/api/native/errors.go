package native

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/forkpen/forkpen/internal/api/web"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/telemetry"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

var codes = map[fault.Class]connect.Code{
	fault.Internal:        connect.CodeInternal,
	fault.Invalid:         connect.CodeInvalidArgument,
	fault.TooLarge:        connect.CodeInvalidArgument,
	fault.NotFound:        connect.CodeNotFound,
	fault.Exists:          connect.CodeAlreadyExists,
	fault.Conflict:        connect.CodeFailedPrecondition,
	fault.Unauthenticated: connect.CodeUnauthenticated,
	fault.Denied:          connect.CodePermissionDenied,
	fault.Unsupported:     connect.CodeFailedPrecondition,
	fault.Busy:            connect.CodeResourceExhausted,
	fault.DiskFull:        connect.CodeResourceExhausted,
	fault.Unavailable:     connect.CodeUnavailable,
	fault.Building:        connect.CodeUnavailable,
	fault.Ended:           connect.CodeFailedPrecondition,
	fault.Asleep:          connect.CodeFailedPrecondition,
	fault.Unrestorable:    connect.CodeFailedPrecondition,
	fault.Damaged:         connect.CodeDataLoss,
	fault.NoProgram:       connect.CodeInvalidArgument,
	fault.NotExecutable:   connect.CodeInvalidArgument,
	fault.UnknownUser:     connect.CodeInvalidArgument,
	fault.OverQuota:       connect.CodeResourceExhausted,
	fault.OverBudget:      connect.CodePermissionDenied,
	fault.Halted:          connect.CodePermissionDenied,
	fault.NoGPU:           connect.CodeFailedPrecondition,
	fault.KeyReused:       connect.CodeAlreadyExists,
}

// Refuse answers a request with an error as this API words them, whichever protocol it is in.
func Refuse(w http.ResponseWriter, r *http.Request, log *slog.Logger, err error) {
	web.GiveUpOnBody(w, r)
	_ = connect.NewErrorWriter().Write(w, r, translator{log}.translate(r.Context(), r.URL.Path, err))
}

// translator gives every error of a handler its code and reason, and times the call.
type translator struct{ log *slog.Logger }

func (t translator) translate(ctx context.Context, procedure string, err error) error {
	if err == nil {
		return nil
	}
	if _, classed := errors.AsType[*fault.Error](err); !classed {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if e, ok := errors.AsType[*connect.Error](err); ok {
			return e
		}
	}
	class := fault.ClassOf(err)
	if class == fault.Internal {
		t.log.Error("a request failed", "procedure", procedure, "err", err)
	}
	e := connect.NewError(codes[class], errors.New(strings.ToValidUTF8(err.Error(), "\uFFFD")))
	info := &pb.ErrorInfo{Reason: string(class)}
	if after := fault.Advice(err); after > 0 {
		info.RetryAfter = durationpb.New(after)
		e.Meta().Set("Retry-After", strconv.Itoa(int(after.Seconds())))
	}
	if detail, err := connect.NewErrorDetail(info); err == nil {
		e.AddDetail(detail)
	}
	return e
}

func (t translator) handle(ctx context.Context, procedure string, header http.Header, handler func(context.Context) error) error {
	ctx, end := telemetry.Request(ctx, "native", header)
	err := handler(ctx)
	result := telemetry.Result(err)
	if err != nil && ctx.Err() != nil {
		result = telemetry.Result(context.Canceled)
	}
	end(strings.TrimPrefix(procedure, Prefix), result, result == string(fault.Internal))
	return t.translate(ctx, procedure, err)
}

func (t translator) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (res connect.AnyResponse, _ error) {
		err := t.handle(ctx, req.Spec().Procedure, req.Header(), func(ctx context.Context) (err error) {
			res, err = next(ctx, req)
			return err
		})
		return res, err
	}
}

func (t translator) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return t.handle(ctx, conn.Spec().Procedure, conn.RequestHeader(), func(ctx context.Context) error { return next(ctx, conn) })
	}
}

func (translator) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}
