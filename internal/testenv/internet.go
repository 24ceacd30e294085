package testenv

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/authority"
)

// These look public, and in the tests' own network namespace lead to its loopback.
var (
	PublicRange  = netip.MustParsePrefix("11.22.33.0/24")
	PublicRange6 = netip.MustParsePrefix("2a00:1122::/64")
	Public       = PublicRange.Addr().Next()
	Public6      = PublicRange6.Addr().Next()
)

// An Internet is a name server, a CA, and a web server on ports 80 and 443 of
// every address. Any name that ends in ".test" is at Public, until it is moved.
type Internet struct {
	CA *authority.Authority
	// Flags make a server use it.
	Flags []string
	// NameServer is HOST:PORT.
	NameServer string

	mu      sync.Mutex
	moved   map[string][]netip.Addr
	lookups map[string]int
}

// StartInternet keeps its files in dir, and lasts as long as the process. Only a test under Main may call it.
func StartInternet(dir string, web http.Handler) (*Internet, error) {
	return StartInternetOn(dir, "127.0.0.1", web)
}

// StartInternetOn is StartInternet with the name server on another address of the tests' namespace.
func StartInternetOn(dir, host string, web http.Handler) (_ *Internet, err error) {
	if os.Getenv(rootVar) == "" {
		return nil, errors.New("this is not the tests' network namespace")
	}
	for _, prefix := range []netip.Prefix{PublicRange, PublicRange6} {
		to := &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
		if err := netlink.RouteReplace(&netlink.Route{LinkIndex: 1, Dst: to, Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_HOST}); err != nil {
			return nil, fmt.Errorf("route %s to loopback: %w", prefix, err)
		}
	}
	in := &Internet{moved: map[string][]netip.Addr{}, lookups: map[string]int{}}
	caFile := filepath.Join(dir, "internet-ca.pem")
	if in.CA, err = authority.Open(caFile, "the tests' internet"); err != nil {
		return nil, err
	}
	dns, dnsErr := net.ListenPacket("udp", net.JoinHostPort(host, "0"))
	plain, plainErr := net.Listen("tcp", ":80")
	secured, err := net.Listen("tcp", ":443")
	if err = errors.Join(err, dnsErr, plainErr); err != nil {
		return nil, err
	}
	in.NameServer = dns.LocalAddr().String()
	in.Flags = []string{"--dns=" + in.NameServer, "--upstream-ca=" + caFile}
	server := &http.Server{Handler: web, ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go in.answer(dns)
	go server.Serve(plain)                              //nolint:errcheck // it never ends
	go server.Serve(tls.NewListener(secured, in.TLS())) //nolint:errcheck // it never ends
	return in, nil
}

// TLS has a certificate for every name, though a wrong one for those that start with "impostor".
func (in *Internet) TLS() *tls.Config {
	return &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return in.CA.Leaf(cmp.Or(strings.TrimPrefix(hello.ServerName, "impostor"), Public.String()))
	}}
}

// Move gives a name, which may be any, other addresses.
func (in *Internet) Move(name string, to ...netip.Addr) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.moved[name] = to
}

// Lookups counts the queries for names that have this text in them.
func (in *Internet) Lookups(text string) (n int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for name, count := range in.lookups {
		if strings.Contains(name, text) {
			n += count
		}
	}
	return n
}

func (in *Internet) answer(conn net.PacketConn) {
	for buffer := make([]byte, 4096); ; {
		n, from, err := conn.ReadFrom(buffer)
		var m dnsmessage.Message
		if err != nil || m.Unpack(buffer[:n]) != nil || len(m.Questions) != 1 {
			continue
		}
		q := m.Questions[0]
		name := strings.TrimSuffix(q.Name.String(), ".")
		in.mu.Lock()
		in.lookups[name]++
		addrs, moved := in.moved[name]
		in.mu.Unlock()
		m.Response, m.Authoritative, m.Additionals = true, true, nil
		add := func(body dnsmessage.ResourceBody) {
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: body})
		}
		if !strings.HasSuffix(name, ".test") && !moved {
			m.RCode = dnsmessage.RCodeNameError
		} else if q.Type == dnsmessage.TypeTXT {
			add(&dnsmessage.TXTResource{TXT: []string{strings.Repeat("t", 250), strings.Repeat("x", 250), strings.Repeat("t", 250)}})
		} else if !moved {
			addrs = []netip.Addr{Public}
		}
		for _, addr := range addrs {
			if q.Type == dnsmessage.TypeA && addr.Is4() {
				add(&dnsmessage.AResource{A: addr.As4()})
			} else if q.Type == dnsmessage.TypeAAAA && addr.Is6() {
				add(&dnsmessage.AAAAResource{AAAA: addr.As16()})
			}
		}
		if reply, err := m.Pack(); err == nil {
			_, _ = conn.WriteTo(reply, from)
		}
	}
}
