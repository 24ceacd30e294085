package client

import (
	"context"
	"errors"
	"strings"
	"time"

	"connectrpc.com/connect"

	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// A Reason says what kind of error the server gave. Later servers may add more.
type Reason string

// The reasons.
const (
	Invalid         Reason = "invalid"
	TooLarge        Reason = "too_large"
	NotFound        Reason = "not_found"
	Exists          Reason = "exists"
	Conflict        Reason = "conflict" // the state of the thing does not allow it
	Unauthenticated Reason = "unauthenticated"
	Denied          Reason = "denied"
	Unsupported     Reason = "unsupported"
	Busy            Reason = "busy" // the machine is full; see RetryAfter
	DiskFull        Reason = "disk_full"
	Unavailable     Reason = "unavailable" // the server or the sandbox did not answer
	Building        Reason = "building"    // the template is; BuildTemplate waits for it
	SandboxEnded    Reason = "ended"
	Asleep          Reason = "asleep"       // the sandbox was paused or stopped under the call, or no call wakes it
	Unrestorable    Reason = "unrestorable" // saved memory is, though the files may start
	Damaged         Reason = "damaged"
	NoProgram       Reason = "no_program"
	NotExecutable   Reason = "not_executable"
	UnknownUser     Reason = "unknown_user"
	KeyReused       Reason = "key_reused" // an idempotency key, with another request
	OverQuota       Reason = "over_quota" // of a tenant or a key; ending something makes room
	OverBudget      Reason = "over_budget"
	Halted          Reason = "halted" // the kill switch is on
	NoGPU           Reason = "no_gpu" // the server has none to give, or too few; one that is only taken is Busy
	Internal        Reason = "internal"
)

// Error is a call that the server refused or did not answer.
type Error struct {
	Reason  Reason
	Message string
	// RetryAfter, if set, is when the same call may succeed.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Message }

// HasReason reports whether err is an *Error with this reason.
func HasReason(err error, reason Reason) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Reason == reason
}

// convert turns the error of a call into ours, or into that of ctx.
func convert(ctx context.Context, err error) error {
	rpcErr, ok := errors.AsType[*connect.Error](err)
	switch {
	case !ok:
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case rpcErr.Code() == connect.CodeDeadlineExceeded && connect.IsWireError(err):
		return context.DeadlineExceeded // the server's copy of it passed first
	case !connect.IsWireError(err) && rpcErr.Code() == connect.CodeInternal && strings.Contains(rpcErr.Message(), "invalid UTF-8"):
		return &Error{Reason: Invalid, Message: "the request has text that is not UTF-8; pass such data in a file or on standard input"}
	case !connect.IsWireError(err):
		return &Error{Reason: Unavailable, Message: "no answer from the server: " + rpcErr.Message()}
	}
	e := &Error{Reason: Internal, Message: rpcErr.Message()}
	switch rpcErr.Code() { // for what was refused before it reached a handler
	case connect.CodeInvalidArgument:
		e.Reason = Invalid
	case connect.CodeResourceExhausted:
		e.Reason = TooLarge
	case connect.CodeCanceled, connect.CodeUnavailable:
		e.Reason = Unavailable
	}
	for _, detail := range rpcErr.Details() {
		if value, _ := detail.Value(); value != nil {
			if info, ok := value.(*pb.ErrorInfo); ok {
				e.Reason, e.RetryAfter = Reason(info.Reason), info.RetryAfter.AsDuration()
			}
		}
	}
	return e
}

// errCut is for a stream that ended well, but too early.
var errCut = &Error{Reason: Unavailable, Message: "the server ended the stream too early"}

// streamError says why a stream that should have gone on did not.
func streamError(ctx context.Context, err error) error {
	if err == nil {
		return errCut
	}
	return convert(ctx, err)
}

// retry repeats a call that is safe to repeat while the server does not
// answer, for as long as the client may reattach.
func (c *Client) retry(ctx context.Context, call func() error) error {
	var deadline time.Time
	for wait := 10 * time.Millisecond; ; wait = min(2*wait, 500*time.Millisecond) {
		err := call()
		if !HasReason(err, Unavailable) {
			return err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(c.reattach)
		}
		if time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
