// Package remote carries node.Node and node.Control between processes, as Connect calls over HTTP/2.
//
// An error keeps its text, its class and the errors of package node that it wraps. One that the
// callee did not give says only that nobody knows what became of the call.
package remote

import (
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/node"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// maxMessage is above the largest list of a node's objects, and the largest batch of its traffic.
const maxMessage = 256 << 20

// sentinels have names that never change.
var sentinels = map[string]error{
	"unknown": node.ErrUnknown, "in_use": node.ErrInUse, "folder": node.ErrFolder, "restless": node.ErrRestless, "unfinished": node.ErrUnfinished,
	"away": node.ErrAway, "closed": node.ErrClosed, "broken": guestclient.ErrBroken, "deadline": context.DeadlineExceeded, "cancelled": context.Canceled,
}

func encode(ctx context.Context, err error) error {
	if _, ours := err.(*connect.Error); err == nil || ours { //nolint:errorlint // a wrapped one is another call's
		return err
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	failure := &pb.Failure{RetryAfterNanos: int64(fault.RetryAfter(err))}
	if _, classed := errors.AsType[*fault.Error](err); classed || fault.DiskFull.Has(err) {
		failure.Class = string(fault.ClassOf(err))
	}
	for name, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			failure.Wraps = append(failure.Wraps, name)
		}
	}
	e := connect.NewError(connect.CodeUnknown, errors.New(strings.ToValidUTF8(err.Error(), "\uFFFD")))
	if detail, err := connect.NewErrorDetail(failure); err == nil {
		e.AddDetail(detail)
	}
	return e
}

// told is an error as its callee had it.
type told struct {
	text  string
	wraps []error
}

func (t told) Error() string   { return t.text }
func (t told) Unwrap() []error { return t.wraps }

func decode(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	failure, text := failureOf(err)
	if deadline, has := ctx.Deadline(); failure == nil && has && time.Until(deadline) < time.Millisecond {
		<-ctx.Done() // the callee may have seen it first
	}
	switch {
	case failure == nil && ctx.Err() != nil:
		return ctx.Err()
	case failure == nil:
		return fault.Unavailable.Retryf(2*time.Second, "%w (%v); try again", node.ErrAway, err) // not wrapped: the end of a connection is not that of a stream
	}
	t := told{text: text}
	for _, name := range failure.Wraps {
		if sentinel := sentinels[name]; sentinel != nil {
			t.wraps = append(t.wraps, sentinel)
		}
	}
	if failure.Class == "" {
		return t
	}
	return fault.Class(failure.Class).Retryf(time.Duration(failure.RetryAfterNanos), "%w", t)
}

func failureOf(err error) (_ *pb.Failure, text string) {
	if e, ok := errors.AsType[*connect.Error](err); ok {
		for _, detail := range e.Details() {
			if value, _ := detail.Value(); value != nil {
				if failure, ok := value.(*pb.Failure); ok {
					return failure, e.Message()
				}
			}
		}
	}
	return nil, ""
}

// eachCall applies a function to the error of every call that is no stream.
func eachCall(translate func(context.Context, error) error) connect.Option {
	return connect.WithOptions(connect.WithReadMaxBytes(maxMessage), connect.WithCompressMinBytes(math.MaxInt),
		connect.WithInterceptors(connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
			return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
				res, err := next(ctx, req)
				return res, translate(ctx, err)
			}
		})))
}

func errorOf[T any](_ T, err error) error { return err }
