package remote

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/forkpen/forkpen/internal/wire"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// lingerAfterClose is how long what was written before a CloseWrite has to arrive.
const lingerAfterClose = 30 * time.Second

// A stream is the caller's end of a Pipe. A write that passes its deadline breaks it.
type stream struct {
	net.Conn // the reading half, which receive fills
	ctx      context.Context
	cancel   context.CancelCauseFunc
	// ended is why there is no more to read. It is set before the reading half ends.
	ended error

	sending sync.Mutex
	call    *connect.BidiStreamForClientSimple[pb.Frame, pb.Frame]

	mu                 sync.Mutex
	writing, writeShut bool
	deadline           time.Time
	timer              *time.Timer
}

// connect returns a stream that outlives ctx.
func (n *Node) connect(ctx context.Context, first *pb.Frame) (wire.Stream, error) {
	s := &stream{}
	s.ctx, s.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { s.cancel(nil) })
	var err error
	if s.call, err = n.rpc.Pipe(s.ctx); err == nil {
		// The transport does not look at the context while it waits for more of a request.
		context.AfterFunc(s.ctx, func() { _ = s.call.CloseRequest() })
		_ = s.call.Send(first) // the reply has any error
		if _, err = s.call.Receive(); err != nil {
			s.cancel(nil)
			_ = s.call.CloseResponse()
		}
	}
	if stop(); err != nil {
		s.cancel(nil)
		return nil, decode(ctx, err)
	}
	var fill net.Conn
	s.Conn, fill = net.Pipe()
	go s.receive(fill)
	return s, nil
}

// receive returns when the call is over.
func (s *stream) receive(fill net.Conn) {
	defer s.call.CloseResponse() //nolint:errcheck // it only frees the call
	defer s.cancel(io.ErrClosedPipe)
	end := func(err error) {
		if s.ended == nil {
			s.ended = err
			_ = fill.Close()
		}
	}
	for {
		frame, err := s.call.Receive()
		if err != nil {
			end(decode(s.ctx, err))
			return
		} else if len(frame.Data) > 0 {
			_, _ = fill.Write(frame.Data) // which fails only once nobody reads
		}
		if frame.End {
			end(io.EOF)
		}
	}
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err == io.EOF {
		err = s.ended
	}
	return n, err
}

func (s *stream) send(frame *pb.Frame) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.change(func() { s.writing = true })
	defer s.change(func() { s.writing = false })
	if s.call.Send(frame) == nil {
		return nil
	} else if errors.Is(context.Cause(s.ctx), os.ErrDeadlineExceeded) {
		return os.ErrDeadlineExceeded
	}
	return io.ErrClosedPipe
}

// change sets the timer that breaks off a write, after f has changed what that depends on.
func (s *stream) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f(); s.timer != nil {
		s.timer.Stop()
	}
	if s.timer = nil; s.writing && !s.deadline.IsZero() {
		s.timer = time.AfterFunc(time.Until(s.deadline), func() { s.cancel(os.ErrDeadlineExceeded) })
	}
}

func (s *stream) Write(p []byte) (n int, _ error) {
	for data := range slices.Chunk(p, maxFrame) {
		if err := s.send(&pb.Frame{Data: data}); err != nil {
			return n, err
		}
		n += len(data)
	}
	return n, nil
}

func (s *stream) CloseWrite() error {
	err := s.send(&pb.Frame{End: true})
	s.change(func() { s.writeShut = err == nil })
	return err
}

func (s *stream) Close() error {
	s.mu.Lock()
	orderly := s.writeShut
	s.mu.Unlock()
	if orderly {
		timer := time.AfterFunc(lingerAfterClose, func() { s.cancel(nil) })
		context.AfterFunc(s.ctx, func() { timer.Stop() })
		_ = s.call.CloseRequest()
	} else {
		s.cancel(nil)
	}
	return s.Conn.Close()
}

func (s *stream) SetDeadline(t time.Time) error {
	return errors.Join(s.SetWriteDeadline(t), s.SetReadDeadline(t))
}

func (s *stream) SetWriteDeadline(t time.Time) error {
	s.change(func() { s.deadline = t })
	return nil
}
