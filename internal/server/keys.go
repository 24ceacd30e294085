package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/forkpen/forkpen/internal/archive"
	"github.com/forkpen/forkpen/internal/authority"
	"github.com/forkpen/forkpen/internal/bucket"
	"github.com/forkpen/forkpen/internal/cluster"
	"github.com/forkpen/forkpen/internal/evidence"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/kube"
	"github.com/forkpen/forkpen/internal/secret"
	"github.com/forkpen/forkpen/internal/tenant"
)

// An installation's keys. A single machine makes the first four in its home as it needs them.
const (
	tokenKey   = "token.key"
	receiptKey = "receipt.key"
	secretKey  = "secret.key"
	gatewayCA  = "gateway-ca.pem"
	archiveKey = "archive.key"
)

// What each role of a cluster must have. A node has none that opens a secret, signs a receipt or makes a token.
var (
	replicaKeys = []string{tokenKey, receiptKey, secretKey, gatewayCA, cluster.CAFile, cluster.Replica.File()}
	nodeKeys    = []string{archiveKey, gatewayCA, cluster.CAFile, cluster.Node.File()}
)

func (c *Config) keyPath(name string) string {
	return filepath.Join(cmp.Or(c.KeyDir, string(c.Home)), name)
}

// checkKeyDir keeps a cluster's process from making a key of its own.
func (c *Config) checkKeyDir(names []string) error {
	for _, name := range names {
		if _, err := os.Stat(c.keyPath(name)); err != nil && c.Cluster != "" {
			return fmt.Errorf("%s has no %s; `forkpen cluster keys` makes a new cluster's", c.origin("key-dir"), name)
		}
	}
	return nil
}

func (c *Config) pinKey(ctx context.Context, b *bucket.Bucket, name string) error {
	key, err := os.ReadFile(c.keyPath(name))
	if err == nil {
		err = b.Pin(ctx, name, key)
	}
	return c.about("key-dir", err)
}

func openGatewayCA(path string) (*authority.Authority, error) {
	return authority.Open(path, "forkpen gateway")
}

// MakeKeys gives a directory each of a cluster's keys that it lacks.
func MakeKeys(dir string) error {
	at := func(name string) string { return filepath.Join(dir, name) }
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	err := cmp.Or(second(tenant.OpenTokens(at(tokenKey))), second(evidence.OpenSigner(at(receiptKey))), second(secret.OpenSealer(at(secretKey))),
		second(openGatewayCA(at(gatewayCA))), second(archive.OpenKey(at(archiveKey))))
	if _, missing := os.Stat(at(cluster.CAFile)); err != nil || !errors.Is(missing, os.ErrNotExist) {
		return err
	}
	files, err := cluster.NewIdentities()
	for _, name := range []string{cluster.Replica.File(), cluster.Node.File(), cluster.CAFile} { // the one that says so last
		if err == nil {
			err = hostfs.WriteFile(at(name), files[name], 0o600)
		}
	}
	return err
}

// MakeKeySecret puts a new cluster's keys in a Secret of this pod's namespace, unless there is one of that name.
func MakeKeySecret(ctx context.Context, name string) (created bool, _ error) {
	api, err := kube.Open(kube.DefaultAccount)
	if err != nil {
		return false, err
	}
	dir, err := os.MkdirTemp("", "keys-")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(dir)
	files, err := map[string][]byte{}, MakeKeys(dir)
	for _, file := range append(replicaKeys, nodeKeys...) {
		if err == nil {
			files[file], err = os.ReadFile(filepath.Join(dir, file))
		}
	}
	if err != nil {
		return false, err
	}
	return api.CreateSecret(ctx, name, files)
}
