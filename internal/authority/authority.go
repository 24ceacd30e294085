// Package authority is a certificate authority in a file, which signs a
// certificate for any name as it is needed.
package authority

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/ident"
)

const (
	// backdate allows for clocks that are behind.
	backdate  = 24 * time.Hour
	leafLife  = 30 * 24 * time.Hour
	maxLeaves = 4096
)

// An Authority is safe for concurrent use.
type Authority struct {
	// PEM is its certificate, for those who are to trust it.
	PEM []byte

	root tls.Certificate
	// leafKey is that of every leaf, so that a new one costs only a signature.
	leafKey *ecdsa.PrivateKey

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// Open reads the authority at path, and makes one if there is none. With
// domains, it can vouch only for those, the names below them, and loopback.
func Open(path, title string, domains ...string) (*Authority, error) {
	data, err := hostfs.ReadOrCreate(path, func() ([]byte, error) { return create(title, domains) })
	if err != nil {
		return nil, err
	}
	a, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a certificate with its key (%w); restore it, or remove it to have a new one made", path, err)
	}
	return a, nil
}

// New returns one that is in no file.
func New(title string) (*Authority, error) {
	data, err := create(title, nil)
	if err != nil {
		return nil, err
	}
	return parse(data)
}

func parse(data []byte) (_ *Authority, err error) {
	a := &Authority{leaves: map[string]*tls.Certificate{}}
	if a.root, err = tls.X509KeyPair(data, data); err != nil {
		return nil, err
	}
	a.PEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Certificate[0]})
	a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return a, err
}

func create(title string, domains []string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	root := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"forkpen"}, CommonName: title + " " + ident.New()[:8]},
		NotBefore: time.Now().Add(-backdate), NotAfter: time.Now().AddDate(30, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	if len(domains) > 0 {
		root.PermittedDNSDomains, root.PermittedDNSDomainsCritical = domains, true
		root.PermittedIPRanges = []*net.IPNet{{IP: net.IP{127, 0, 0, 0}, Mask: net.CIDRMask(8, 32)}, {IP: net.IPv6loopback, Mask: net.CIDRMask(128, 128)}}
	}
	return issue(root, root, key, key)
}

// Peer returns a certificate with a key of its own, for a name that is both server and client, which lasts as long as the authority.
func (a *Authority) Peer(host string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	return issue(&x509.Certificate{
		Subject: pkix.Name{Organization: []string{"forkpen"}}, DNSNames: []string{host}, NotBefore: time.Now().Add(-backdate), NotAfter: a.root.Leaf.NotAfter,
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, a.root.Leaf, key, a.root.PrivateKey)
}

// issue returns a certificate and its key, in PEM.
func issue(want, parent *x509.Certificate, key *ecdsa.PrivateKey, signer any) ([]byte, error) {
	certificate, err := x509.CreateCertificate(rand.Reader, want, parent, key.Public(), signer)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), errors.Join(err, keyErr)
}

// Leaf returns a server's certificate for a name or an address.
func (a *Authority) Leaf(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	leaf := a.leaves[host]
	a.mu.Unlock()
	if leaf != nil && time.Until(leaf.Leaf.NotAfter) > leafLife/2 {
		return leaf, nil
	}
	want := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"forkpen"}},
		NotBefore: time.Now().Add(-backdate), NotAfter: time.Now().Add(leafLife),
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		want.IPAddresses = []net.IP{ip}
	} else {
		want.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, want, a.root.Leaf, a.leafKey.Public(), a.root.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}
	if leaf.Leaf, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.leaves) >= maxLeaves {
		clear(a.leaves)
	}
	a.leaves[host] = leaf
	return leaf, nil
}
