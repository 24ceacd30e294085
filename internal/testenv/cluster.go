package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/forkpen/forkpen/client"
)

// ClusterName is that of every Cluster.
const ClusterName = "tests"

// A Cluster is replicas and nodes as plain processes on loopback, with a real PostgreSQL and S3 server, and Leases
// for Kubernetes. `make test-cluster` has the real one. Its methods are for one goroutine.
type Cluster struct {
	Postgres *Postgres
	S3       *S3
	Leases   *Leases
	// Flags are given to every process that is started from then on.
	Flags            []string
	Database, Bucket string
	Replicas, Nodes  []*Pod

	dir string
}

// A Pod is one process of a Cluster. Its home outlasts it.
type Pod struct {
	*Home
	Name string
	// Server is nil while it does not run. A node's has no Client.
	Server *Server

	cluster *Cluster
	isNode  bool
	started time.Time
	address string // which a replica keeps
}

// NewCluster starts what a cluster stands on, in an empty directory. It is to be closed, also after an error.
func NewCluster(dir string) (c *Cluster, err error) {
	c = &Cluster{dir: dir, Leases: StartLeases()}
	for _, sub := range []string{"postgres", "s3"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o700); err != nil {
			return c, err
		}
	}
	var s3Err error
	var starting sync.WaitGroup
	starting.Go(func() { c.S3, s3Err = StartS3(filepath.Join(dir, "s3")) })
	c.Postgres, err = StartPostgres(filepath.Join(dir, "postgres"))
	if starting.Wait(); err != nil || s3Err != nil {
		return c, errors.Join(err, s3Err)
	}
	c.Database, err = c.Postgres.NewDatabase()
	c.Bucket, s3Err = c.S3.NewBucket()
	return c, errors.Join(err, s3Err)
}

// KeyDir has the cluster's keys, after Import.
func (c *Cluster) KeyDir() string { return filepath.Join(c.dir, "keys") }

// Import shuts a home down, and fills the cluster from it.
func (c *Cluster) Import(h *Home) error { return h.ExportTo(c.Database, c.Bucket, c.KeyDir(), c.S3) }

// ExportTo shuts the home down, and runs `forkpen cluster import`.
func (h *Home) ExportTo(database, bucket, keyDir string, s3 *S3) error {
	for _, args := range [][]string{{"gc"}, {"shutdown"}, {"cluster", "import", "--to-database", database, "--to-bucket", bucket, "--to-keys", keyDir}} {
		cmd := h.Command(args...)
		cmd.Env = append(cmd.Env, s3.Env()...)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("forkpen %s: %w: %s", args[0], err, out)
		}
	}
	return nil
}

// NewPod returns one that does not run yet, and is not among the cluster's.
func (c *Cluster) NewPod(name string, isNode bool) (*Pod, error) {
	dir := filepath.Join(c.dir, name)
	env, err := c.Leases.Account(dir+".account", name)
	settings := slices.Concat(env, c.S3.Env(), []string{
		"FORKPEN_CLUSTER=" + ClusterName, "FORKPEN_BUCKET=" + c.Bucket, "FORKPEN_KEY_DIR=" + c.KeyDir(), "FORKPEN_SERVICE_ACCOUNT=" + dir + ".account",
		"FORKPEN_POD_NAME=" + name, "FORKPEN_POD_ADDRESS=127.0.0.1", "FORKPEN_PEER_LISTEN=127.0.0.1:0",
	})
	if !isNode {
		settings = append(settings, "FORKPEN_DATABASE="+c.Database)
	}
	return &Pod{Home: &Home{Dir: dir, Program: Bin("forkpen"), Settings: settings}, Name: name, cluster: c, isNode: isNode}, errors.Join(err, os.MkdirAll(dir, 0o700))
}

// Grow starts more replicas and nodes, and returns once every replica would use every node.
func (c *Cluster) Grow(replicas, nodes int) error {
	for i := range replicas + nodes {
		list, kind := &c.Replicas, "replica"
		if i >= replicas {
			list, kind = &c.Nodes, "node"
		}
		p, err := c.NewPod(fmt.Sprint(kind, "-", len(*list)), i >= replicas)
		if *list = append(*list, p); err == nil {
			err = p.Start()
		}
		if err != nil {
			return err
		}
	}
	return c.AwaitNodes(len(c.Nodes))
}

// AwaitNodes returns once every replica that runs has so many nodes ready, each since its pod was started.
func (c *Cluster) AwaitNodes(want int) error {
	deadline := time.Now().Add(time.Minute)
	for _, r := range c.Replicas {
		for r.Server != nil {
			nodes, err := r.Server.Client.Nodes(context.Background())
			if ready := slices.DeleteFunc(slices.Clone(nodes), func(n client.Node) bool {
				return n.State != client.NodeReady || slices.ContainsFunc(c.Nodes, func(p *Pod) bool { return p.Name == n.Name && n.Since.Before(p.started) })
			}); len(ready) == want {
				break
			} else if time.Now().After(deadline) {
				return fmt.Errorf("%s does not have %d nodes ready: %+v, %w", r.Name, want, nodes, err)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

// Start starts the pod, also after Stop. A node may not be ready when it returns.
func (p *Pod) Start(flags ...string) (err error) {
	p.started = time.Now()
	if flags = slices.Concat(p.cluster.Flags, flags); p.isNode {
		p.Server, err = p.spawn(slices.Concat([]string{"node", "serve"}, flags))
	} else if p.Server, err = p.Serve(append(flags, "--listen="+cmp.Or(p.address, "127.0.0.1:0"))...); err == nil {
		p.address = strings.TrimPrefix(p.Server.URL, "http://")
	}
	return err
}

// Stop sends a signal, and waits until the process has gone. As in a container, all that it had started goes with it.
func (p *Pod) Stop(signal syscall.Signal) {
	if p.Server == nil {
		return
	}
	keepers := p.Processes(p.Program, "keeper")
	p.Server.Stop(signal)
	for p.Server = nil; len(p.Processes(p.Program, "keeper")) > 0; time.Sleep(5 * time.Millisecond) {
		for _, pid := range keepers {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

// Close ends everything.
func (c *Cluster) Close() (err error) {
	for _, p := range slices.Concat(c.Replicas, c.Nodes) {
		if p.Stop(syscall.SIGKILL); p.isNode { // a keeper that was killed has left its cgroups, which the next removes
			p.Settings = nil
			err = errors.Join(err, os.RemoveAll(filepath.Join(p.Dir, "database.id")), p.Shutdown())
		}
	}
	if c.Leases.Stop(); c.Postgres != nil {
		c.Postgres.Stop()
	}
	if c.S3 != nil {
		c.S3.Stop()
	}
	return err
}

// Logs returns the end of each pod's.
func (c *Cluster) Logs() (text string) {
	for _, p := range slices.Concat(c.Replicas, c.Nodes) {
		log := p.Log()
		text += fmt.Sprintf("--- %s\n%s", p.Name, log[max(len(log)-8000, 0):])
	}
	return text
}

// Balance returns an address whose connections go to each of some others in turn, as a Service's do.
func Balance(addresses ...string) (net.Listener, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	var turn atomic.Int64
	relay := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil {
			_, _ = to.Close(), from.Close()
		}
		_ = to.(*net.TCPConn).CloseWrite()
	}
	go func() {
		for in, err := l.Accept(); err == nil; in, err = l.Accept() {
			go func() {
				defer in.Close()
				if out, err := net.Dial("tcp", addresses[int(turn.Add(1))%len(addresses)]); err == nil {
					defer out.Close()
					var both sync.WaitGroup
					both.Go(func() { relay(out, in) })
					relay(in, out)
					both.Wait()
				}
			}()
		}
	}()
	return l, nil
}
