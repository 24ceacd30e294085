package server

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/forkpen/forkpen/internal/bucket"
	"github.com/forkpen/forkpen/internal/cluster"
	"github.com/forkpen/forkpen/internal/kube"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/version"
)

// ClusterConfig is the settings of a replica or a node.
type ClusterConfig struct {
	Cluster, Bucket, KeyDir         string
	PodName, PodAddress, PeerListen string
	ServiceAccount                  string
	NodeLease, LostAfter            time.Duration
	SaveInterval, ArchiveAfter      time.Duration
}

func (c *ClusterConfig) addFlags(f *pflag.FlagSet) {
	f.StringVar(&c.Cluster, "cluster", "", "be a replica, or a node, of the cluster of this `name` in this pod's namespace")
	f.StringVar(&c.Bucket, "bucket", "", "the cluster's bucket, as a `URL` like s3://BUCKET/PREFIX?region=R&endpoint=URL")
	f.StringVar(&c.KeyDir, "key-dir", "", "the `directory` with the cluster's keys")
	f.StringVar(&c.PodName, "pod-name", "", "this pod's `name`, which a replica must keep (default: the host name)")
	f.StringVar(&c.PodAddress, "pod-address", "", "the IP `address` at which the cluster's other pods reach this")
	f.StringVar(&c.PeerListen, "peer-listen", ":7412", "the `address` for their calls")
	f.StringVar(&c.ServiceAccount, "service-account", kube.DefaultAccount, "the `directory` with the pod's service account")
	f.DurationVar(&c.NodeLease, "node-lease", 40*time.Second, "a node freezes its sandboxes once it has not reached Kubernetes for this long")
	f.DurationVar(&c.LostAfter, "lost-after", 2*time.Minute, "give a node up once its lease has been over for this long")
	f.DurationVar(&c.SaveInterval, "save-interval", 10*time.Minute, "copy workspaces' disks and volumes to the bucket this often; 0 is never")
	f.DurationVar(&c.ArchiveAfter, "archive-after", 30*time.Minute, "move a sandbox that has slept for this long from its node to the bucket")
}

var dnsLabel = plain.Lazy(`^[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?$`)

func (c *Config) checkCluster() error {
	if c.Cluster == "" {
		for _, name := range []string{"bucket", "key-dir", "pod-address", "save-interval", "archive-after", "node-lease", "lost-after"} {
			if c.origins[name] != "" {
				return fmt.Errorf("%s is for a cluster, and needs --cluster; a single machine keeps all in its home", c.origin(name))
			}
		}
		return nil
	}
	if c.PodName == "" {
		c.PodName, _ = os.Hostname() // or else it is refused
	}
	_, _, listenErr := net.SplitHostPort(c.PeerListen)
	for _, rule := range []struct {
		setting string
		broken  bool
		text    string
	}{
		{"cluster", !dnsLabel.MatchString(c.Cluster), "takes up to 63 small letters, digits and '-'"},
		{"pod-name", !dnsLabel.MatchString(c.PodName), "takes up to 63 small letters, digits and '-'"},
		{"bucket", c.Bucket == "", "is needed in a cluster"},
		{"key-dir", c.KeyDir == "", "is needed in a cluster"},
		{"pod-address", net.ParseIP(c.PodAddress) == nil, "is needed in a cluster, and takes the pod's IP address"},
		{"peer-listen", listenErr != nil, "takes HOST:PORT or :PORT"},
		{"node-lease", c.NodeLease < 4*time.Second, "is at least 4s"},
		{"lost-after", c.LostAfter < 10*time.Second, "is at least 10s, which a node may take to freeze its sandboxes"},
		{"save-interval", c.SaveInterval < 0, "cannot be negative"},
		{"archive-after", c.ArchiveAfter < time.Second, "is at least 1s"},
		{"no-limits", c.NoLimits, "is not for a cluster, whose nodes must all enforce limits"},
		{"allow-mount", len(c.AllowMount) > 0, "is not for a cluster, whose sandboxes move between machines; use a volume"},
		{"secret-key", c.SecretKey != "", "is not for a cluster, which has that key in --key-dir"},
		{"acme", c.ACME != "", "is not for a cluster, whose replicas would each ask for a certificate; use --tls-cert, or an ingress"},
	} {
		if rule.broken {
			return fmt.Errorf("%s %s", c.origin(rule.setting), rule.text)
		}
	}
	return second(c.openBucket())
}

func (c *Config) openBucket() (*bucket.Bucket, error) {
	b, err := bucket.Open(c.Bucket)
	return b, c.about("bucket", err)
}

// about puts the name of a setting before an error, if there is one.
func (c *Config) about(setting string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", c.origin(setting), err)
}

// A membership is what a replica and a node both need. Its listener is the caller's to close.
type membership struct {
	self     cluster.Member
	identity *cluster.Identity
	roster   *cluster.Roster
	bucket   *bucket.Bucket
	listener net.Listener
}

func (c *Config) enrol(role cluster.Role) (m membership, err error) {
	api, apiErr := kube.Open(c.ServiceAccount)
	m.roster = &cluster.Roster{Kube: api, Cluster: c.Cluster}
	m.identity, err = cluster.ReadIdentity(c.KeyDir, role)
	if err = cmp.Or(c.about("cluster", apiErr), c.about("key-dir", err)); err == nil {
		m.bucket, err = c.openBucket()
	}
	if err != nil {
		return m, err
	} else if m.listener, err = net.Listen("tcp", c.PeerListen); err != nil {
		return m, c.about("peer-listen", err)
	}
	address := net.JoinHostPort(c.PodAddress, fmt.Sprint(m.listener.Addr().(*net.TCPAddr).Port))
	m.self = cluster.Member{Role: role, Name: c.PodName, URL: "https://" + address, Version: version.Version, Term: c.NodeLease}
	return m, nil
}

func (c *Config) noLease(err error) error {
	return fmt.Errorf("%s needs a Lease, which the pod's service account must be allowed to list, create, patch and delete: %w", c.origin("cluster"), err)
}
