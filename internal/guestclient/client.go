// Package guestclient makes calls on a guest's agent, over any byte stream.
//
// The agent is not trusted. Each reply is bounded in size, each call that
// should be quick is bounded in time, and an error from it keeps only a
// harmless class and printable text.
package guestclient

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/wire"
	pb "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

// Patience is how long an agent may take over a step that needs no waiting.
// It allows for a guest that is busy under the smallest CPU limit.
const Patience = time.Minute

// A Client calls one agent. It is safe for concurrent use.
type Client struct {
	// Open returns a new stream to the agent.
	Open func(context.Context) (wire.Stream, error)
	// Broken, if set, may replace an error that wraps ErrBroken with one that knows why.
	Broken func(context.Context, error) error
	// Witness, if set, is told before a file is read, written, moved or removed, and its error refuses that.
	// For a transfer, done is then given what passed, which is all of it if whole.
	Witness func(ctx context.Context, op string, paths ...string) (done func(size int64, sum []byte, whole bool), _ error)
}

// ErrBroken is wrapped when a call failed without an answer from the agent:
// it cannot be reached, went away, or sent nonsense.
var ErrBroken = errors.New("the sandbox's agent did not answer")

// A refusal is an error that the agent gave.
type refusal string

func (r refusal) Error() string { return string(r) }

// FromGuest reports whether an error is the agent's answer, or the lack of one, and so may be the guest's own doing.
func FromGuest(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused || errors.Is(err, ErrBroken)
}

// A call is one request and its connection.
type call struct {
	*wire.Conn
	ctx    context.Context
	broken func(context.Context, error) error
	conn   wire.Stream
	stop   func() bool
	// whole says that the call has had its last frame.
	whole bool
}

// begin queues the request. The call breaks when ctx ends.
func (c Client) begin(ctx context.Context, req *pb.Request) (*call, error) {
	dialCtx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	k := &call{ctx: ctx, broken: c.Broken}
	conn, err := c.Open(dialCtx)
	if err != nil {
		return nil, k.explain(err)
	}
	k.Conn, k.conn = wire.NewConn(conn, wire.MaxReply), conn
	k.stop = context.AfterFunc(ctx, func() { _ = conn.Close() })
	k.within(Patience)
	if req.GetHello() != nil || req.GetThaw() != nil || req.GetBind() != nil || req.GetMeasure() != nil {
		req.UnixNano = time.Now().UnixNano()
	}
	if err := k.Send(req); err != nil {
		k.close()
		return nil, k.explain(err)
	}
	return k, nil
}

// within sets how long the call's next steps may take. Zero is for ever.
func (k *call) within(d time.Duration) {
	var deadline time.Time
	if d > 0 {
		deadline = time.Now().Add(d)
	}
	_ = k.conn.SetDeadline(deadline)
}

func (k *call) close() {
	// Only the first stop reports true, so this may be repeated.
	first := k.stop()
	if reusable, ok := k.conn.(wire.Reusable); ok && first && k.whole {
		k.within(0)
		reusable.Release()
	} else if first {
		_ = k.conn.Close()
	}
}

// The classes that an agent may give. Any other could make a client retry, or
// blame its key or the server.
var agentClasses = []fault.Class{
	fault.Invalid, fault.TooLarge, fault.NotFound, fault.Exists, fault.Conflict, fault.Denied, fault.Unsupported,
	fault.DiskFull, fault.NoProgram, fault.NotExecutable, fault.UnknownUser,
}

// explain turns the error of a step into the caller's.
func (k *call) explain(err error) error {
	if remote, ok := errors.AsType[*wire.RemoteError](err); ok {
		class := fault.Class(remote.Class)
		if !slices.Contains(agentClasses, class) {
			class = fault.Conflict
		}
		return class.Errorf("%w", refusal(plain.Short(remote.Message, 2000)))
	}
	switch _, classed := errors.AsType[*fault.Error](err); {
	case err == nil || classed:
		return err
	case k.ctx.Err() != nil:
		return k.ctx.Err()
	case err == io.EOF:
		err = wire.ErrProtocol // an end frame where a message was due
	}
	err = fault.Unavailable.Errorf("%w: %w", ErrBroken, err)
	if k.broken != nil {
		return k.broken(k.ctx, err)
	}
	return err
}

// ask makes a call that has one reply, or none if reply is nil.
func (c Client) ask(ctx context.Context, req *pb.Request, reply proto.Message, limit time.Duration) error {
	k, err := c.begin(ctx, req)
	if err != nil {
		return err
	}
	defer k.close()
	k.within(limit)
	if reply == nil {
		err = k.RecvEnd()
	} else {
		err = k.Recv(reply)
	}
	k.whole = err == nil
	return k.explain(err)
}

// each makes a call whose replies are messages up to an end frame.
func each[M any, P interface {
	*M
	proto.Message
}](ctx context.Context, c Client, req *pb.Request, limit time.Duration, f func(P) error) error {
	k, err := c.begin(ctx, req)
	if err != nil {
		return err
	}
	defer k.close()
	for {
		k.within(limit)
		m := P(new(M))
		if err := k.Recv(m); err == io.EOF {
			k.whole = true
			return nil
		} else if err != nil {
			return k.explain(err)
		}
		if err := f(m); err != nil {
			return err
		}
	}
}

// maxCollected bounds the replies to one call that are held in memory together.
const maxCollected = 32 << 20

// collect is each for a caller that wants all the replies at once.
func collect[M any, P interface {
	*M
	proto.Message
}](ctx context.Context, c Client, req *pb.Request) (list []P, err error) {
	size := 0
	err = each(ctx, c, req, Patience, func(m P) error {
		// A message of many empty parts takes far more room here than on the link.
		if size += 128 + proto.Size(m) + footprint(m.ProtoReflect()); size > maxCollected {
			return fault.TooLarge.Errorf("the answer is larger than %d MiB; ask for less at a time", maxCollected>>20)
		}
		list = append(list, m)
		return nil
	})
	return list, err
}

// footprint estimates what a message's parts hold beyond their bytes.
func footprint(m protoreflect.Message) int {
	size := 0
	for field, value := range m.Range {
		switch {
		case field.IsMap():
			size += 64 * value.Map().Len()
		case field.IsList():
			for i := range value.List().Len() {
				if size += 64; field.Message() != nil {
					size += footprint(value.List().Get(i).Message())
				}
			}
		case field.Message() != nil:
			size += 64 + footprint(value.Message())
		}
	}
	return size
}

// Hello takes the agent over from any earlier host, and gives it certificates to trust, randomness and the time.
func (c Client) Hello(ctx context.Context, trust string) (*pb.Greeting, error) {
	g, seed := &pb.Greeting{}, make([]byte, 64)
	_, _ = rand.Read(seed) // never fails
	return g, c.ask(ctx, &pb.Request{Call: &pb.Request_Hello{Hello: &pb.Hello{Trust: trust, Seed: seed}}}, g, Patience)
}

// Bind sets the defaults of commands and file calls, and the services. It
// thaws the guest, and returns how the hook failed, if it did.
func (c Client) Bind(ctx context.Context, b *pb.Bind) (hookFailure string, err error) {
	var bound pb.Bound
	err = c.ask(ctx, &pb.Request{Call: &pb.Request_Bind{Bind: b}}, &bound, Patience)
	return plain.Short(bound.HookFailure, 500), err
}

// Unbind makes a guest's files fit to be a layer.
func (c Client) Unbind(ctx context.Context) error {
	return c.ask(ctx, &pb.Request{Call: &pb.Request_Unbind{Unbind: &pb.Unbind{}}}, nil, Patience)
}

// Freeze holds every command still.
func (c Client) Freeze(ctx context.Context) error {
	return c.ask(ctx, &pb.Request{Call: &pb.Request_Freeze{Freeze: &pb.Freeze{}}}, nil, Patience)
}

// FreezeForMemory is Freeze, and fails too if the guest's memory could not be restored as it is.
func (c Client) FreezeForMemory(ctx context.Context) error {
	return c.ask(ctx, &pb.Request{Call: &pb.Request_Freeze{Freeze: &pb.Freeze{ForMemory: true}}}, nil, Patience)
}

// Flush has a guest with a kernel of its own write out its cache.
func (c Client) Flush(ctx context.Context) error {
	return c.ask(ctx, &pb.Request{Call: &pb.Request_Flush{Flush: &pb.Flush{}}}, nil, Patience)
}

// Thaw undoes Freeze.
func (c Client) Thaw(ctx context.Context) error {
	return c.ask(ctx, &pb.Request{Call: &pb.Request_Thaw{Thaw: &pb.Thaw{}}}, nil, Patience)
}

// Services says how each service is doing.
func (c Client) Services(ctx context.Context) ([]*pb.ServiceState, error) {
	return collect[pb.ServiceState](ctx, c, &pb.Request{Call: &pb.Request_ListServices{ListServices: &pb.ListServices{}}})
}

// Reclaim has the agent kill its largest process.
func (c Client) Reclaim(ctx context.Context) (*pb.Reclaimed, error) {
	r := &pb.Reclaimed{}
	err := c.ask(ctx, &pb.Request{Call: &pb.Request_Reclaim{Reclaim: &pb.Reclaim{}}}, r, Patience)
	r.Name = plain.Short(r.Name, 64)
	return r, err
}

// Measure returns what only the guest can count.
func (c Client) Measure(ctx context.Context) (*pb.Measures, error) {
	m := &pb.Measures{}
	return m, c.ask(ctx, &pb.Request{Call: &pb.Request_Measure{Measure: &pb.Measure{}}}, m, Patience)
}

// Survey lists the guest's processes and its open ports.
func (c Client) Survey(ctx context.Context) ([]*pb.Sighting, error) {
	return collect[pb.Sighting](ctx, c, &pb.Request{Call: &pb.Request_Survey{Survey: &pb.Survey{}}})
}

// Environment returns the variables that Bind gave.
func (c Client) Environment(ctx context.Context) (map[string]string, error) {
	list, err := collect[pb.Bind](ctx, c, &pb.Request{Call: &pb.Request_Environment{Environment: &pb.Environment{}}})
	env := map[string]string{}
	for _, b := range list {
		maps.Copy(env, b.Env)
	}
	return env, err
}

// Dial connects to a TCP port inside the guest. ctx bounds the connection's life.
func (c Client) Dial(ctx context.Context, port uint32) (wire.Stream, error) {
	if port < 1 || port > 65535 {
		return nil, fault.Invalid.Errorf("%d is not a port; use 1 to 65535", port)
	}
	return c.takeOver(ctx, &pb.Request{Call: &pb.Request_Dial{Dial: &pb.Dial{Port: port}}})
}

// Reach is Dial for a host outside, as far as the guest's network allows.
func (c Client) Reach(ctx context.Context, host string, port uint32) (wire.Stream, error) {
	return c.takeOver(ctx, &pb.Request{Call: &pb.Request_Reach{Reach: &pb.Reach{Host: host, Port: port}}})
}

func (c Client) takeOver(ctx context.Context, req *pb.Request) (wire.Stream, error) {
	k, err := c.begin(ctx, req)
	if err != nil {
		return nil, err
	}
	if err := k.RecvEnd(); err != nil {
		k.close()
		return nil, k.explain(err)
	}
	k.within(0)
	return portConn{k.conn, k}, nil
}

type portConn struct {
	wire.Stream
	call *call
}

func (p portConn) Read(b []byte) (int, error) { return p.call.Raw().Read(b) }

func (p portConn) Close() error {
	p.call.close()
	return nil
}

func protocolError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", wire.ErrProtocol, fmt.Sprintf(format, args...))
}
