package wire

import (
	"net"
	"net/netip"
	"os"
)

// Every guest has the same address on a link of its own, so a sandbox is
// known by its link and a copy of one needs no renumbering. Running and saved
// guests depend on these values: they never change.
var (
	GatewayAddr = netip.AddrFrom4([4]byte{169, 254, 77, 1})
	GuestAddr   = netip.AddrFrom4([4]byte{169, 254, 77, 2})
	// GuestMAC is that of a guest whose link is Ethernet.
	GuestMAC = net.HardwareAddr{2, 0, 169, 254, 77, 2}
)

// A Link is the host's end of a socket that carries a guest's IP packets, one to a message.
type Link struct {
	*os.File
	// Ethernet says that each has such a header, and that the guest checks checksums. There is no ARP.
	Ethernet bool
}

const (
	// PrefixLen is that of the link's network.
	PrefixLen = 30
	// MTU is the largest IP packet on the link. Throughput halves at 1500.
	MTU = 65520
	// EthernetMTU is that for a kernel of the guest's own, which needs one piece of memory for each packet that it sends.
	EthernetMTU = 15800
	// AgentPort is where the agent listens, on GuestAddr.
	AgentPort = 1
	// Hostname is every guest's host name.
	Hostname = "sandbox"
	// AgentMount is where a guest sees its agent, and DiskMount its durable disk as it boots.
	AgentMount = "/.forkpen"
	DiskMount  = "/.disk"
	// GPUMount has the driver's lib and bin, in a guest that has GPUs.
	GPUMount = "/.nvidia"
	// SFTPSubcommand makes the agent's program, run as a command, serve SFTP on its standard streams.
	SFTPSubcommand = "sftp-server"
	// EnvironmentFile has a sandbox's variables, as /proc/PID/environ would, for a template's start command.
	EnvironmentFile = "/dev/forkpen-env"
	// PathScript keeps an image's login profile from replacing PATH.
	PathScript = "/etc/profile.d/00-forkpen-path.sh"
)

// BootFiles are what each boot of a guest makes, and so no image needs.
var BootFiles = []string{AgentMount, GPUMount, PathScript, "/dev", "/proc", "/sys", "/etc/hostname", "/etc/hosts", "/etc/resolv.conf"}

// RootStores are where Linux systems keep their roots. Each boot adds a line end and the
// host's certificates to the first that is there, or else makes the first.
var RootStores = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// OwnRoots has the host's alone. update-ca-certificates looks there, so they outlast it.
const OwnRoots = "/usr/local/share/ca-certificates/forkpen.crt"

// A Stream is a connection to an agent, or through one to a port. Close drops
// what is unsent, unless CloseWrite came first.
type Stream interface {
	net.Conn
	CloseWrite() error
}

// Reusable is a Stream that can carry another call, which saves a handshake.
type Reusable interface {
	// Release takes the place of Close, once a call has ended in good order.
	Release()
}
