// Package cluster is how a cluster's processes find and trust each other: each holds a Lease in Kubernetes,
// and speaks HTTP/2 under a certificate that says whether it is a replica or a node.
package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/forkpen/forkpen/internal/authority"
)

// A Role is what a process is to its cluster.
type Role string

// The roles.
const (
	Replica Role = "replica"
	Node    Role = "node"
)

// host is the name in a role's certificate.
func (r Role) host() string { return string(r) + ".forkpen.internal" }

// File has that certificate, with its key.
func (r Role) File() string { return string(r) + ".pem" }

// CAFile has the certificates that vouch for both roles.
const CAFile = "cluster-ca.crt"

// NewIdentities returns the three files of a new cluster. The authority's key is not kept.
func NewIdentities() (map[string][]byte, error) {
	ca, err := authority.New("forkpen cluster")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{CAFile: ca.PEM}
	for _, role := range []Role{Replica, Node} {
		if files[role.File()], err = ca.Peer(role.host()); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// An Identity is a role's certificate, and whom it trusts.
type Identity struct {
	own   tls.Certificate
	roots *x509.CertPool
}

// ReadIdentity reads a role's from a directory.
func ReadIdentity(dir string, role Role) (*Identity, error) {
	id, path := &Identity{roots: x509.NewCertPool()}, filepath.Join(dir, role.File())
	ca, err := os.ReadFile(filepath.Join(dir, CAFile))
	if err != nil {
		return nil, err
	} else if !id.roots.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("%s has no certificate", filepath.Join(dir, CAFile))
	} else if id.own, err = tls.LoadX509KeyPair(path, path); err != nil {
		return nil, fmt.Errorf("%s is not a certificate with its key: %w", path, err)
	}
	if _, err := id.own.Leaf.Verify(x509.VerifyOptions{DNSName: role.host(), Roots: id.roots}); err != nil {
		return nil, fmt.Errorf("%s is not a %s's under %s: %w", path, role, CAFile, err)
	}
	return id, nil
}

// Each stream has its own window within the connection's, so that those which guests do not read hold up no other.
const maxStreams, streamWindow = 1000, 1 << 20

func http2() *http.HTTP2Config {
	return &http.HTTP2Config{
		MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: (maxStreams + 1) * streamWindow, MaxReadFrameSize: 512 << 10,
		SendPingTimeout: 10 * time.Second, PingTimeout: 15 * time.Second,
	}
}

func onlyHTTP2() *http.Protocols {
	var p http.Protocols
	p.SetHTTP2(true)
	return &p
}

// Client returns one that speaks only to those who have a role.
func (id *Identity) Client(to Role) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: 3 * time.Second}).DialContext, TLSHandshakeTimeout: 10 * time.Second, DisableCompression: true, IdleConnTimeout: 5 * time.Minute,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.own}, RootCAs: id.roots, ServerName: to.host()},
		Protocols:       onlyHTTP2(), HTTP2: http2(),
	}}
}

// Server returns one that gives each caller the handler for its role. Its ServeTLS needs no files.
func (id *Identity) Server(handlers map[Role]http.Handler, log *slog.Logger) *http.Server {
	roles := slices.Collect(maps.Keys(handlers))
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			names := r.TLS.VerifiedChains[0][0].DNSNames
			if i := slices.IndexFunc(roles, func(role Role) bool { return slices.Contains(names, role.host()) }); i >= 0 {
				handlers[roles[i]].ServeHTTP(w, r)
			} else {
				http.Error(w, "the certificate's role may not call here", http.StatusForbidden)
			}
		}),
		TLSConfig:         &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.own}, ClientCAs: id.roots, ClientAuth: tls.RequireAndVerifyClientCert},
		ReadHeaderTimeout: 10 * time.Second, Protocols: onlyHTTP2(), HTTP2: http2(), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}
