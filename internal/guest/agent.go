// Package guest is the agent that runs as PID 1 in every sandbox. It starts
// and reaps processes, reads and writes files, and connects to local ports.
//
// It holds no credential and decides no policy, and the host does not trust
// it. It answers only the gateway's address, and stands outside the process
// limit, so nothing that an ordinary user of the guest does can stop it.
//
// Lock order: freezer.mu, commands.mu, then output.mu, then allowance.mu.
package guest

import (
	"context"
	"io"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/wire"
	pb "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
)

var capabilities = []string{"commands", "files", "trees", "watch", "watchers", "write_in_place", "dial", "reclaim", "freeze", "services", "unbind", "join", "reach", "survey", "flush"}

// defaults are what Bind gave.
type defaults struct {
	*pb.Bind
	dir string // Workdir, or else the default user's home
}

type agent struct {
	commands *commands
	machine  *machine
	watchers watchers
	services services
	reused   bool
	gpu      bool
	trust    trust
	edited   sync.Map // by path, the edits that Bind has made
	toTrust  atomic.Pointer[string]
	defaults atomic.Pointer[defaults]

	mu    sync.Mutex
	conns map[*net.TCPConn]struct{}
}

// Options are fixed when a guest boots.
type Options struct {
	Processes int
	// Durable says that a disk is mounted at wire.DiskMount, and Mounts where any others are.
	Durable bool
	Mounts  []string
	// Reused says that the disk has a sandbox's files already.
	Reused bool
	// GPU says that a driver is mounted at wire.GPUMount.
	GPU bool
	// MachineDisk, in a virtual machine, is a descriptor of the file system that has the root's changes. Its kernel then holds commands to Memory.
	MachineDisk int
	Memory      int64
}

// Run boots the guest and serves the host. It returns only if it cannot.
func Run(o Options) error {
	m, err := openMachine(o)
	if err != nil {
		return err
	}
	groups, err := boot(o)
	if err != nil {
		return err
	}
	a := &agent{commands: newCommands(groups, m), machine: m, reused: o.Reused, gpu: o.GPU, conns: map[*net.TCPConn]struct{}{}}
	a.defaults.Store(&defaults{Bind: &pb.Bind{}})
	shieldFromSignals(&a.commands.mu)

	// Keep-alives would wake an idle sandbox. Hello clears out dead connections instead.
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	l, err := config.Listen(context.Background(), "tcp4", netip.AddrPortFrom(wire.GuestAddr, wire.AgentPort).String())
	if err != nil {
		return err
	}
	runtime.GOMAXPROCS(2) // it starts sooner with one
	for {
		conn, err := l.(*net.TCPListener).AcceptTCP()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, for now
			continue
		}
		if from, ok := conn.RemoteAddr().(*net.TCPAddr); !ok || from.AddrPort().Addr().Unmap() != wire.GatewayAddr {
			abort(conn)
			continue
		}
		a.mu.Lock()
		a.conns[conn] = struct{}{}
		a.mu.Unlock()
		go a.serve(conn)
	}
}

func abort(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}

// A call is one request, on its connection.
type call struct {
	*wire.Conn
	tcp *net.TCPConn
	// watching counts the goroutine of gone, which must end before the next read.
	watching *sync.WaitGroup
}

// gone returns a context that ends when the host hangs up, or goes on to its
// next call. This call must have nothing more to read.
func (c call) gone() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	c.watching.Go(func() {
		c.Await()
		cancel()
	})
	return ctx
}

// done ends a call that has no reply but its outcome.
func (c call) done(err error) error {
	if err != nil {
		return err
	}
	return c.End()
}

func (a *agent) serve(conn *net.TCPConn) {
	defer func() {
		a.mu.Lock()
		delete(a.conns, conn)
		a.mu.Unlock()
		_ = conn.Close()
	}()

	g, f := &gate{Stream: conn}, &a.commands.freezer
	answer(g, conn, func(c call, req *pb.Request) error {
		dispatch := func() error {
			if a.dropped(c) { // it was waiting when the guest was saved, and is in every copy
				return net.ErrClosed
			} else if err := a.machine.setClock(req.UnixNano, req.GetHello() != nil); err != nil {
				return err
			}
			return a.dispatch(c, req)
		}
		switch req.Call.(type) {
		case *pb.Request_WriteFile, *pb.Request_WriteInPlace, *pb.Request_Unpack, *pb.Request_MakeDir, *pb.Request_Move, *pb.Request_Remove, *pb.Request_SetOwnership:
			return g.changing(f, dispatch)
		case *pb.Request_Input, *pb.Request_Signal:
			f.now() // which waits for a thaw
		}
		return dispatch()
	})
}

// answer takes calls until one fails, or takes the connection over.
func answer(conn wire.Stream, tcp *net.TCPConn, dispatch func(call, *pb.Request) error) {
	c := call{wire.NewConn(conn, wire.MaxRequest), tcp, new(sync.WaitGroup)}
	for {
		var req pb.Request
		if c.Recv(&req) != nil {
			return
		}
		if err := dispatch(c, &req); err != nil {
			if c.Fail(classify(err)) == nil {
				// Closing with data unread would reset the connection and lose the error.
				_ = conn.CloseWrite()
				_, _ = io.Copy(io.Discard, conn)
			}
			return
		}
		if req.GetDial() != nil || req.GetReach() != nil || req.GetStart().GetJoined() {
			return
		}
		c.Rest()
		c.watching.Wait()
	}
}

func (a *agent) dispatch(c call, req *pb.Request) error {
	switch r := req.Call.(type) {
	case *pb.Request_Hello:
		return a.greet(c, r.Hello)
	case *pb.Request_Bind:
		return a.bind(c, r.Bind)
	case *pb.Request_Unbind:
		return c.done(a.unbind())
	case *pb.Request_Freeze:
		if err := a.commands.freezer.freeze(); err != nil || !r.Freeze.ForMemory || a.machine != nil {
			return c.done(err)
		}
		return c.done(checkNamespaces())
	case *pb.Request_Flush:
		return c.done(a.machine.flush())
	case *pb.Request_Thaw:
		return c.done(a.commands.freezer.thaw())
	case *pb.Request_ListServices:
		return a.services.list(c)
	case *pb.Request_Reclaim:
		return c.Send(a.commands.reclaim())
	case *pb.Request_Measure:
		return measure(c, &a.commands.freezer)
	case *pb.Request_Survey:
		return survey(c)
	case *pb.Request_Environment:
		return a.sendEnvironment(c)

	case *pb.Request_Start:
		return a.start(c, r.Start)
	case *pb.Request_Attach:
		return a.commands.with(r.Attach.GetCommand(), func(cmd *command) error { return cmd.attach(c, r.Attach.GetFollow()) })
	case *pb.Request_Input:
		return a.commands.with(r.Input.GetCommand(), func(cmd *command) error { return c.done(cmd.input.write(c.gone(), r.Input)) })
	case *pb.Request_Signal:
		return a.commands.with(r.Signal.GetCommand(), func(cmd *command) error { return c.done(cmd.signal(r.Signal)) })
	case *pb.Request_Resize:
		return a.commands.with(r.Resize.GetCommand(), func(cmd *command) error { return c.done(cmd.resize(r.Resize.GetSize())) })
	case *pb.Request_ListCommands:
		return a.commands.list(c)
	case *pb.Request_Find:
		return a.commands.find(c, r.Find)

	case *pb.Request_WriteInPlace:
		return a.writeInPlace(c, r.WriteInPlace)
	case *pb.Request_AddWatcher:
		return a.at(r.AddWatcher.GetPath(), func(p place) error { return a.watchers.add(c, p, r.AddWatcher) })
	case *pb.Request_PollWatcher:
		return a.watchers.poll(c, r.PollWatcher.GetId())
	case *pb.Request_RemoveWatcher:
		return c.done(a.watchers.remove(r.RemoveWatcher.GetId()))

	case *pb.Request_Dial:
		return dial(c, r.Dial.GetPort())
	case *pb.Request_Reach:
		return reach(c, r.Reach)
	}
	return a.dispatchFiles(c, req)
}

// dispatchFiles takes the calls that need nothing but a root directory.
func (a *agent) dispatchFiles(c call, req *pb.Request) error {
	switch r := req.Call.(type) {
	case *pb.Request_Stat:
		return a.at(r.Stat, func(p place) error { return p.describe(c) })
	case *pb.Request_ListDir:
		return a.at(r.ListDir.GetPath(), func(p place) error { return p.list(c, r.ListDir.GetDepth()) })
	case *pb.Request_MakeDir:
		return a.at(r.MakeDir.GetPath(), func(p place) error { return p.makeDir(c, r.MakeDir) })
	case *pb.Request_Move:
		return a.at(r.Move.GetFrom(), func(p place) error {
			return p.move(c, a.resolve(r.Move.GetTo(), p.user, r.Move.GetFrom().GetFromHome()))
		})
	case *pb.Request_Remove:
		return a.at(r.Remove, func(p place) error { return c.done(p.remove()) })
	case *pb.Request_ReadFile:
		return a.at(r.ReadFile.GetPath(), func(p place) error { return p.read(c, r.ReadFile) })
	case *pb.Request_WriteFile:
		return a.at(r.WriteFile.GetPath(), func(p place) error { return p.write(c, r.WriteFile) })
	case *pb.Request_Pack:
		return a.at(r.Pack, func(p place) error { return p.pack(c) })
	case *pb.Request_Unpack:
		return a.at(r.Unpack.GetPath(), func(p place) error { return p.unpack(c) })
	case *pb.Request_Watch:
		return a.at(r.Watch.GetPath(), func(p place) error { return p.watch(c, r.Watch) })
	case *pb.Request_SetOwnership:
		return a.at(r.SetOwnership.GetPath(), func(p place) error { return p.setOwnership(c, r.SetOwnership) })
	}
	return fault.Unsupported.Errorf("this sandbox's agent is older than the server and does not know the call; create a new sandbox")
}

func (a *agent) greet(c call, hello *pb.Hello) error {
	a.dropAllBut(c.tcp)
	if err := a.machine.reseed(hello.Seed); err != nil {
		return err
	}
	g := &pb.Greeting{Capabilities: capabilities, Frozen: a.commands.freezer.frozen(), Bound: a.defaults.Load().dir != ""}
	// A disk that has been used is not written to before Bind: saved memory may still depend on it.
	if a.toTrust.Store(&hello.Trust); g.Bound {
		g.Connections = outsideConnections()
	} else if !a.reused {
		a.trust.install(hello.Trust)
	}
	return c.Send(g)
}

func (a *agent) dropAllBut(keep *net.TCPConn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for conn := range a.conns {
		if conn != keep {
			abort(conn)
			delete(a.conns, conn)
		}
	}
}

// dropped reports whether a call's host has been replaced by another.
func (a *agent) dropped(c call) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, known := a.conns[c.tcp]
	return !known
}

// sendEnvironment sends one variable a message, since all may not fit in one.
func (a *agent) sendEnvironment(c call) error {
	for key, value := range a.defaults.Load().Env {
		if err := c.Queue(&pb.Bind{Env: map[string]string{key: value}}); err != nil {
			return err
		}
	}
	return c.End()
}

// user finds the named user, or the sandbox's default.
func (a *agent) user(name string) (user, error) {
	if name == "" {
		name = a.defaults.Load().User
	}
	return lookupUser(name)
}
