package gateway

import (
	"github.com/forkpen/forkpen/internal/wire"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// attach returns the guest's end of a link, which is a pair of sockets in memory.
func attach(t *testing.T) net.Conn {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	link, err := Attach(wire.Link{File: os.NewFile(uintptr(fds[0]), "host")}, Nowhere{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(link.Close)
	f := os.NewFile(uintptr(fds[1]), "guest")
	defer f.Close()
	guest, err := net.FileConn(f)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = guest.Close() })
	_ = guest.SetDeadline(time.Now().Add(time.Minute))
	return guest
}

var elsewhere = tcpip.AddrFrom4([4]byte{192, 0, 2, 1}) // reserved for documentation

func syn(from, to tcpip.Address, port uint16) []byte {
	h := header.TCP(make([]byte, header.TCPMinimumSize))
	h.Encode(&header.TCPFields{SrcPort: 40000, DstPort: port, DataOffset: header.TCPMinimumSize, Flags: header.TCPFlagSyn})
	return ipPacket(from, to, header.TCPProtocolNumber, h)
}

func exchange(t *testing.T, guest net.Conn, packets ...[]byte) header.IPv4 {
	t.Helper()
	for _, p := range packets {
		if _, err := guest.Write(p); err != nil {
			t.Fatal(err)
		}
	}
	reply := make([]byte, 1<<16)
	n, err := guest.Read(reply)
	if err != nil {
		t.Fatal(err)
	}
	return reply[:n]
}

func isReset(p header.IPv4, port uint16) bool {
	return p.TransportProtocol() == header.TCPProtocolNumber &&
		header.TCP(p.Payload()).Flags().Contains(header.TCPFlagRst) && header.TCP(p.Payload()).SourcePort() == port
}

func TestEverythingIsRefusedAtOnce(t *testing.T) {
	guest := attach(t)
	for _, to := range []tcpip.Address{gatewayAddr, elsewhere} {
		if reply := exchange(t, guest, syn(guestAddr, to, 443)); !isReset(reply, 443) || reply.SourceAddress() != to {
			t.Errorf("a connection to %s got %x", to, reply)
		}
		udp := header.UDP(make([]byte, header.UDPMinimumSize))
		udp.Encode(&header.UDPFields{SrcPort: 40000, DstPort: 443, Length: header.UDPMinimumSize})
		reply := exchange(t, guest, ipPacket(guestAddr, to, header.UDPProtocolNumber, udp))
		if reply.TransportProtocol() != header.ICMPv4ProtocolNumber || header.ICMPv4(reply.Payload()).Code() != header.ICMPv4PortUnreachable {
			t.Errorf("a datagram to %s got %x", to, reply)
		}
	}
}

func TestNonsenseIsDroppedAndTheLinkLives(t *testing.T) {
	ping := []byte{8, 0, 0xf7, 0xff, 0, 0, 0, 0}
	nonsense := [][]byte{syn(elsewhere, gatewayAddr, 1), ipPacket(guestAddr, elsewhere, header.ICMPv4ProtocolNumber, ping), syn(guestAddr, elsewhere, 1)[:30]}
	random := rand.NewChaCha8([32]byte{})
	for size := 1; size < 200; size++ {
		junk := make([]byte, size)
		_, _ = random.Read(junk)
		nonsense = append(nonsense, junk)
	}
	// Replies come in order, so the first shows that none of those had one.
	if reply := exchange(t, attach(t), append(nonsense, syn(guestAddr, gatewayAddr, 2))...); !isReset(reply, 2) {
		t.Errorf("got %x", reply)
	}
}

func FuzzPackets(f *testing.F) {
	f.Add(syn(guestAddr, elsewhere, 1))
	f.Add(ipPacket(guestAddr, elsewhere, header.UDPProtocolNumber, []byte{1, 1, 0, 53, 0, 9, 0, 0, 0}))
	f.Fuzz(func(t *testing.T, data []byte) {
		guest := attach(t)
		if len(data) > 0 {
			_, _ = guest.Write(data)
		}
		// The link still answers.
		reply := exchange(t, guest, syn(guestAddr, gatewayAddr, 2))
		for !isReset(reply, 2) {
			reply = exchange(t, guest)
		}
	})
}
