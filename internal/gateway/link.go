// Package gateway is a guest's whole network. Every packet that a guest sends
// ends here, in a user-space stack of its own; none reaches the host's.
//
// What becomes of a guest's connections and name queries is for an Outside to
// say. All other datagrams are refused at once, so that programs fail rather than hang.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/forkpen/forkpen/internal/wire"
)

const nic = 1

// Buffers bound what a guest can make the host hold. A link's first few
// connections get large ones, and the rest room for two packets each way.
const (
	wideConnections = 8
	wideBuffer      = 4 << 20
	narrowBuffer    = 128 << 10
)

var (
	gatewayAddr = tcpip.AddrFrom4(wire.GatewayAddr.As4())
	guestAddr   = tcpip.AddrFrom4(wire.GuestAddr.As4())
)

var (
	errRefused = errors.New("connection refused")
	errClosed  = errors.New("the link is closed")
)

// A Link is the host's end of one guest's network.
type Link struct {
	stack    *stack.Stack
	endpoint *endpoint
	idle     chan *conn // connections to the agent that wait for a call
	// closed ends a dial that began too late for the stack to break it off.
	closed    chan struct{}
	closeOnce sync.Once

	outside Outside
	wide    atomic.Int32 // connections that have large buffers
	queries chan struct{}
}

// Attach serves a link, and takes its file over.
func Attach(link wire.Link, outside Outside) (*Link, error) {
	ep, err := newEndpoint(link)
	if err != nil {
		return nil, fmt.Errorf("attach a link: %w", err)
	}
	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	l := &Link{stack: s, endpoint: ep, idle: make(chan *conn, 2), closed: make(chan struct{}), outside: outside, queries: make(chan struct{}, maxQueries)}
	s.SetTransportProtocolHandler(tcp.ProtocolNumber, tcp.NewForwarder(s, wideBuffer, maxHandshakes, l.forward).HandlePacket)
	s.SetTransportProtocolHandler(udp.ProtocolNumber, l.datagram)
	// No packet is late on this link, so a closed connection need not be remembered.
	timeWait, linger := tcpip.TCPTimeWaitTimeoutOption(100*time.Millisecond), tcpip.TCPLingerTimeoutOption(5*time.Second)
	sack, moderate := tcpip.TCPSACKEnabled(true), tcpip.TCPModerateReceiveBufferOption(false)
	// A delayed ACK would leave the guest waiting 40 ms on a window of a few large segments.
	delayACKs := tcpip.TCPDelayedACKEnabled(false)
	address := tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: gatewayAddr.WithPrefix()}
	for _, err := range []tcpip.Error{
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &sack),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &moderate),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &delayACKs),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &tcpip.TCPReceiveBufferSizeRangeOption{Min: 4096, Default: narrowBuffer, Max: wideBuffer}),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &tcpip.TCPSendBufferSizeRangeOption{Min: 4096, Default: narrowBuffer, Max: wideBuffer}),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &timeWait),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &linger),
		s.CreateNIC(nic, ep),
		s.AddProtocolAddress(nic, address, stack.AddressProperties{}),
		// Stand in for every address, in order to answer in its name.
		s.SetPromiscuousMode(nic, true),
		s.SetSpoofing(nic, true),
	} {
		if err != nil {
			l.Close()
			return nil, fmt.Errorf("attach a link: %s", err)
		}
	}
	s.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
	return l, nil
}

// Close breaks every connection, and returns when the link's goroutines have
// ended. The guest is not told, and another Link may take over.
func (l *Link) Close() {
	l.closeOnce.Do(func() { close(l.closed) })
	l.endpoint.Close()
	l.stack.Destroy()
}

// size gives a connection its buffers, and returns what to call once it is closed.
func (l *Link) size(ep tcpip.Endpoint) (uncount func()) {
	if l.wide.Add(1) > wideConnections {
		l.wide.Add(-1)
		return func() {}
	}
	ep.SocketOptions().SetReceiveBufferSize(wideBuffer, true)
	ep.SocketOptions().SetSendBufferSize(wideBuffer/2, true)
	return sync.OnceFunc(func() { l.wide.Add(-1) })
}

// DialAgent connects to the guest's agent, and waits for one that is still starting.
func (l *Link) DialAgent(ctx context.Context) (wire.Stream, error) {
	select {
	case c := <-l.idle:
		c.ep.SocketOptions().SetKeepAlive(true)
		return c, nil
	default:
	}
	start := time.Now()
	for {
		stream, err := l.dial(ctx, wire.AgentPort)
		if err != errRefused {
			return stream, err
		}
		select {
		case <-time.After(min(time.Millisecond+time.Since(start)/32, 250*time.Millisecond)):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func (l *Link) dial(ctx context.Context, port uint16) (wire.Stream, error) {
	var queue waiter.Queue
	ep, err := l.stack.NewEndpoint(tcp.ProtocolNumber, ipv4.ProtocolNumber, &queue)
	if err != nil {
		return nil, errors.New(err.String())
	}
	uncount := l.size(ep) // before anyone waits, since it wakes writers
	entry, writable := waiter.NewChannelEntry(waiter.WritableEvents)
	queue.EventRegister(&entry)
	defer queue.EventUnregister(&entry)

	// Root in the guest can take its network down. Do not wait on it for ever.
	idle, interval := tcpip.KeepaliveIdleOption(time.Minute), tcpip.KeepaliveIntervalOption(5*time.Second)
	_, _ = ep.SetSockOpt(&idle), ep.SetSockOpt(&interval)
	ep.SocketOptions().SetKeepAlive(true)

	if err = ep.Bind(tcpip.FullAddress{Addr: gatewayAddr}); err == nil {
		err = ep.Connect(tcpip.FullAddress{Addr: guestAddr, Port: port})
	}
	if _, started := err.(*tcpip.ErrConnectStarted); started {
		if waitErr := l.awaitHandshake(ctx, writable); waitErr != nil {
			ep.Abort()
			uncount()
			return nil, waitErr
		}
		err = ep.LastError()
	}
	if err != nil {
		ep.Close()
		uncount()
		if _, refused := err.(*tcpip.ErrConnectionRefused); refused {
			return nil, errRefused
		}
		return nil, errors.New(err.String())
	}
	return &conn{TCPConn: gonet.NewTCPConn(&queue, ep), ep: ep, link: l, uncount: uncount}, nil
}

// bootingPatience is how long a SYN is given by a kernel that has never spoken. One that is still
// finding its network card drops them, and TCP's own repeats come after 1, 3 and 7 seconds.
const bootingPatience = 150 * time.Millisecond

func (l *Link) awaitHandshake(ctx context.Context, over <-chan struct{}) error {
	var impatient <-chan time.Time
	if l.endpoint.frame != nil && !l.endpoint.heard.Load() {
		impatient = time.After(bootingPatience)
	}
	for {
		select {
		case <-over:
			return nil
		case <-l.closed:
			return errClosed
		case <-ctx.Done():
			return ctx.Err()
		case <-impatient:
			if !l.endpoint.heard.Load() {
				return errRefused
			}
		}
	}
}

type conn struct {
	*gonet.TCPConn
	ep      tcpip.Endpoint
	link    *Link
	uncount func()
	shut    atomic.Bool // for writing
}

func (c *conn) CloseWrite() error {
	c.shut.Store(true)
	return c.TCPConn.CloseWrite()
}

// Close resets the connection, so that neither side keeps its state and no
// guest can make us wait. After CloseWrite, what is unsent first has a while to arrive.
func (c *conn) Close() error {
	if c.shut.Load() {
		// A reset would also drop what has arrived and is not read yet.
		if time.AfterFunc(time.Minute, c.abort); !slices.Contains(unsent, tcp.EndpointState(c.ep.State())) {
			c.uncount()
		}
	} else {
		c.abort()
	}
	return c.TCPConn.Close()
}

func (c *conn) abort() {
	c.ep.Abort()
	c.uncount()
}

// Release implements wire.Reusable.
func (c *conn) Release() {
	c.ep.SocketOptions().SetKeepAlive(false) // it would wake an idle guest
	select {
	case c.link.idle <- c:
	default:
		_ = c.Close()
	}
}
