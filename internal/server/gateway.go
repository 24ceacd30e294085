package server

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/dialer"
	"github.com/forkpen/forkpen/internal/gateway/egress"
)

// outside is how sandboxes' traffic leaves.
type outside struct {
	dialer *dialer.Dialer
	// trust is the operator's certificates, in PEM.
	trust string
}

func wayOut(config *Config) (o outside, err error) {
	c := dialer.Config{Opened: config.AllowPrivate, NameServer: config.NameServer}
	if addr, err := netip.ParseAddr(c.NameServer); err == nil {
		c.NameServer = netip.AddrPortFrom(addr, 53).String()
	} else if _, err := netip.ParseAddrPort(c.NameServer); err != nil && c.NameServer != "" {
		return o, fmt.Errorf("%s takes an address, with or without a port, and %q is none", config.origin("dns"), c.NameServer)
	}
	if config.UpstreamProxy != "" {
		u, err := contract.ParseProxyURL(strings.Replace(config.UpstreamProxy, "socks5h:", "socks5:", 1))
		if err != nil {
			return o, fmt.Errorf("%s: %w", config.origin("upstream-proxy"), err)
		}
		c.Proxy = &dialer.Proxy{URL: u}
	}
	for _, path := range config.UpstreamCAs {
		certificates, err := readCertificates(path)
		if err != nil {
			return o, fmt.Errorf("%s: %w", config.origin("upstream-ca"), err)
		}
		if c.Roots == nil {
			if c.Roots, err = x509.SystemCertPool(); err != nil {
				return o, err
			}
		}
		c.Roots.AppendCertsFromPEM(certificates)
		o.trust += string(certificates)
	}
	if o.dialer, err = dialer.New(c); err != nil {
		return o, fmt.Errorf("%s: %w", config.origin("allow-private"), err)
	}
	return o, nil
}

// openGateway also returns the certificates that guests are to trust.
func openGateway(config Config) (_ *egress.Gateway, trust string, _ error) {
	ca, err := openGatewayCA(config.keyPath(gatewayCA))
	if err != nil {
		return nil, "", err
	}
	o, err := wayOut(&config)
	if err != nil {
		return nil, "", err
	}
	var files syscall.Rlimit
	err = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)
	return &egress.Gateway{Dialer: o.dialer, Authority: ca, MaxConnections: int64(min(files.Cur, 1<<20) / 2)}, string(ca.PEM) + o.trust, err
}

// readCertificates leaves out all else that the file has: a key there must not reach guests.
func readCertificates(path string) (certificates []byte, _ error) {
	data, err := os.ReadFile(path)
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: block.Bytes})...)
		}
	}
	if err == nil && (certificates == nil || len(certificates) > 1<<20) {
		err = fmt.Errorf("%s needs certificates in PEM, up to 1 MiB of them", path)
	}
	return certificates, err
}
