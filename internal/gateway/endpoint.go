package gateway

import (
	"cmp"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"github.com/forkpen/forkpen/internal/wire"
)

// A guest's packets cost the server CPU that the guest's limit does not cover.
// At full size this rate is many times what the link can carry.
const (
	packetsPerSecond = 50_000
	packetBurst      = 5_000
)

// In a large transfer each packet would wake several threads, which costs more
// than carrying it. So each time that this many bytes have passed, either way
// and with no gap, the guest's packets are left to gather before the next read.
const (
	bulkBytes  = 48 << 10
	gatherTime = time.Millisecond
)

const gatewayMAC = "\x02\x00\xa9\xfe\x4d\x01"

// endpoint moves IP packets between a SOCK_SEQPACKET socket and a stack.
// Unlike gVisor's own, it waits in Go's poller, so an idle link holds no
// thread and no buffer.
type endpoint struct {
	// socket is not in the poller itself, or each packet would wake that. alarm
	// is: an epoll instance that is ready once, when asked to wait for socket.
	socket, alarm       *os.File
	rawSocket, rawAlarm syscall.RawConn
	limiter             *rate.Limiter
	// frame is what goes before each packet, if anything.
	frame []byte

	// passed counts bytes since the last gap or gathering.
	passed atomic.Int64

	// heard says that the guest has sent anything.
	attached, heard atomic.Bool
	reading         sync.WaitGroup
}

func newEndpoint(f wire.Link) (_ *endpoint, err error) {
	defer f.Close()
	socket := -1
	raw, err := f.SyscallConn()
	if err == nil {
		err = cmp.Or(raw.Control(func(fd uintptr) { socket, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }), err)
	}
	if err != nil {
		return nil, err
	}
	// Go leaves a file that blocks out of its poller. No call on it ever does.
	err = unix.SetNonblock(socket, false)
	e := &endpoint{socket: os.NewFile(uintptr(socket), "link"), limiter: rate.NewLimiter(packetsPerSecond, packetBurst)}
	if f.Ethernet {
		e.frame = make([]byte, header.EthernetMinimumSize)
		header.Ethernet(e.frame).Encode(&header.EthernetFields{SrcAddr: gatewayMAC, DstAddr: tcpip.LinkAddress(wire.GuestMAC), Type: header.IPv4ProtocolNumber})
	}
	// Room for a few connections' windows. Without root the kernel may grant less.
	if unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 4<<20) != nil {
		_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUF, 4<<20)
	}
	alarm, alarmErr := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	err = cmp.Or(err, alarmErr, unix.SetNonblock(alarm, true), unix.EpollCtl(alarm, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{Events: unix.EPOLLONESHOT}))
	if e.alarm = os.NewFile(uintptr(alarm), "alarm"); err == nil {
		e.rawSocket, _ = e.socket.SyscallConn() // these fail only for no file
		e.rawAlarm, _ = e.alarm.SyscallConn()
		return e, nil
	}
	e.Close()
	return nil, err
}

// Attach starts the goroutine that reads, which Close stops.
func (e *endpoint) Attach(to stack.NetworkDispatcher) {
	if to == nil || e.attached.Swap(true) {
		return
	}
	e.reading.Go(func() {
		for {
			packet, err := e.read()
			if err != nil {
				return
			}
			if e.heard.Store(true); e.unframe(packet) && admit(packet.AsSlice()) {
				pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithView(packet)})
				pkt.RXChecksumValidated = true
				to.DeliverNetworkPacket(header.IPv4ProtocolNumber, pkt)
				pkt.DecRef()
			} else {
				packet.Release()
			}
			time.Sleep(e.limiter.Reserve().Delay())
		}
	})
}

func (e *endpoint) read() (packet *buffer.View, err error) {
	for {
		if packet, err = e.receive(); err != unix.EAGAIN && err != unix.EINTR {
			return packet, err
		}
		if e.passed.Load() >= bulkBytes {
			e.passed.Store(0)
			time.Sleep(gatherTime)
			continue
		}
		start := time.Now()
		if err := e.await(); err != nil {
			return nil, err
		} else if time.Since(start) > 2*gatherTime {
			e.passed.Store(0)
		}
	}
}

// await returns once the socket may have a packet.
func (e *endpoint) await() (err error) {
	armed := false
	return cmp.Or(e.rawAlarm.Read(func(alarm uintptr) bool {
		if armed {
			_, _ = unix.EpollWait(int(alarm), make([]unix.EpollEvent, 1), 0) // which disarms it
			return true
		}
		armed = true
		err = cmp.Or(e.rawSocket.Control(func(fd uintptr) {
			err = unix.EpollCtl(int(alarm), unix.EPOLL_CTL_MOD, int(fd), &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT})
		}), err)
		return err != nil
	}), err)
}

func (e *endpoint) receive() (packet *buffer.View, err error) {
	view := buffer.NewViewSize(wire.MTU)
	defer view.Release()
	var n int
	switch err = cmp.Or(e.rawSocket.Control(func(fd uintptr) { n, _, err = unix.Recvfrom(int(fd), view.AsSlice(), unix.MSG_DONTWAIT) }), err); {
	case err != nil:
		return nil, err
	case n == 0:
		return nil, io.EOF
	case n < wire.MTU/2: // or each queued byte could pin 64 KiB
		packet = buffer.NewViewWithData(view.AsSlice()[:n])
	default:
		packet = view.Clone()
		packet.CapLength(n)
	}
	e.passed.Add(int64(n))
	return packet, nil
}

// unframe reports whether a message has an IPv4 packet, and leaves only that.
func (e *endpoint) unframe(message *buffer.View) bool {
	if e.frame == nil {
		return true
	} else if message.Size() < len(e.frame) || header.Ethernet(message.AsSlice()).Type() != header.IPv4ProtocolNumber {
		return false
	}
	message.TrimFront(len(e.frame))
	return true
}

// admit keeps all but whole TCP and UDP packets from the guest's own address
// away from the stack, which would answer pings for any host, and hold fragments.
func admit(packet []byte) bool {
	ip := header.IPv4(packet)
	if !ip.IsValid(len(packet)) || ip.HeaderLength() != header.IPv4MinimumSize || ip.More() || ip.FragmentOffset() != 0 {
		return false
	}
	protocol := ip.TransportProtocol()
	return ip.SourceAddress() == guestAddr && ip.DestinationAddress() != guestAddr &&
		(protocol == header.TCPProtocolNumber || protocol == header.UDPProtocolNumber)
}

// WritePackets waits a little for a full socket, since a loss costs TCP far
// more, but never for long: the guest decides when it reads.
func (e *endpoint) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for i, pkt := range packets.AsSlice() {
		if e.passed.Add(int64(pkt.Size())); !e.send(pkt.AsSlices(), 100*time.Millisecond) {
			return i, &tcpip.ErrNoBufferSpace{}
		}
	}
	return packets.Len(), nil
}

// send reports whether the socket had room for a packet in time.
func (e *endpoint) send(parts [][]byte, patience time.Duration) (sent bool) {
	if e.frame != nil {
		parts = append([][]byte{e.frame}, parts...)
	}
	_ = e.rawSocket.Control(func(fd uintptr) {
		_, err := unix.SendmsgBuffers(int(fd), parts, nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		if err == unix.EAGAIN && patience > 0 {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, int(patience.Milliseconds()))
			_, err = unix.SendmsgBuffers(int(fd), parts, nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		}
		sent = err == nil
	})
	return sent
}

// Close stops the reader and waits for it.
func (e *endpoint) Close() {
	_, _ = e.socket.Close(), e.alarm.Close()
	e.reading.Wait()
}

// The link is memory: checksums would only cost time, unless the guest insists on them.
func (e *endpoint) Capabilities() stack.LinkEndpointCapabilities {
	if e.frame != nil {
		return stack.CapabilityRXChecksumOffload
	}
	return stack.CapabilityRXChecksumOffload | stack.CapabilityTXChecksumOffload
}

func (e *endpoint) MTU() uint32 {
	if e.frame != nil {
		return wire.EthernetMTU
	}
	return wire.MTU
}

func (e *endpoint) IsAttached() bool                      { return e.attached.Load() }
func (*endpoint) SetMTU(uint32)                           {}
func (*endpoint) MaxHeaderLength() uint16                 { return 0 }
func (*endpoint) LinkAddress() tcpip.LinkAddress          { return "" }
func (*endpoint) SetLinkAddress(tcpip.LinkAddress)        {}
func (*endpoint) ARPHardwareType() header.ARPHardwareType { return header.ARPHardwareNone }
func (*endpoint) AddHeader(*stack.PacketBuffer)           {}
func (*endpoint) ParseHeader(*stack.PacketBuffer) bool    { return true }
func (*endpoint) Wait()                                   {}
func (*endpoint) SetOnCloseAction(func())                 {}
