package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/minio/minio-go/v7"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

var clustered = flag.Bool("clustered", false, "give the tests that share a server a cluster of two replicas and two nodes, behind one address")

// openClusterRig makes the shared rig for -clustered.
func openClusterRig(dir string) (*rig, error) {
	c, err := testenv.NewCluster(dir)
	r := &rig{cluster: c}
	var seed *testenv.Home
	if err == nil {
		seed, err = testenv.NewHome(filepath.Join(dir, "seed"))
	}
	if err == nil {
		err = c.Import(seed)
	}
	if c.Flags = internet.Flags; err == nil {
		err = r.grow(2, 2)
	}
	if err != nil {
		return nil, errors.Join(err, errors.New(c.Logs()), c.Close())
	}
	return r, nil
}

// grow starts a cluster's pods. The rig's home is the first replica's, and its client reaches each replica in turn.
func (r *rig) grow(replicas, nodes int) error {
	c := r.cluster
	if err := c.Grow(replicas, nodes); err != nil {
		return err
	}
	var addresses []string
	for _, p := range c.Replicas {
		addresses = append(addresses, strings.TrimPrefix(p.Server.URL, "http://"))
	}
	front, err := testenv.Balance(addresses...)
	if err != nil {
		return err
	}
	r.Home, r.server = c.Replicas[0].Home, new(*c.Replicas[0].Server)
	r.server.URL = "http://" + front.Addr().String()
	key, err := r.server.Client.CreateKey(context.Background(), client.KeyOptions{Name: "tests"})
	if err != nil {
		return err
	}
	r.key = key.Secret
	r.api, err = client.New(client.Options{URL: r.server.URL, APIKey: r.key})
	return err
}

// written returns the bytes that the database has written: SQLite's files, or PostgreSQL's log.
func (r *rig) written(t *testing.T) (all string) {
	files := []string{filepath.Join(r.Dir, "forkpen.db"), filepath.Join(r.Dir, "forkpen.db-wal")}
	if r.cluster != nil {
		files = must(filepath.Glob(filepath.Join(r.Dir, "../postgres/data/pg_wal/0*")))(t)
	}
	for _, name := range files {
		all += readFile(t, name)
	}
	return all
}

// A fleet is a cluster with short leases, for one test.
type fleet struct {
	*rig
	*testenv.Cluster
	t *testing.T
}

// newFleet returns one with no pod yet, and with the template base. prepare, if set, first uses the single machine that it is made from.
func newFleet(t *testing.T, prepare func(*rig), flags ...string) *fleet {
	t.Helper()
	c, err := testenv.NewCluster(t.TempDir())
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Logs())
		}
		check(t, c.Close())
	})
	check(t, err)
	single := newRig(t)
	check(t, single.startOnline("--pool-size=0"))
	check(t, single.KeepOnlyBase())
	if prepare != nil {
		prepare(single)
	}
	check(t, c.Import(single.Home))
	c.Flags = slices.Concat(internet.Flags, []string{"--node-lease=6s", "--lost-after=10s", "--pool-size=0"}, flags)
	return &fleet{&rig{cluster: c}, c, t}
}

func startFleet(t *testing.T, flags ...string) *fleet {
	t.Helper()
	f := newFleet(t, nil, flags...)
	check(t, f.grow(2, 2))
	return f
}

// via returns a client with the rig's key that reaches only one replica.
func (f *fleet) via(replica int) *client.Client {
	return must(client.New(client.Options{URL: f.Replicas[replica].Server.URL, APIKey: f.key}))(f.t)
}

// operator is on the socket of a replica that runs.
func (f *fleet) operator() *client.Client {
	return f.Replicas[slices.IndexFunc(f.Replicas, func(p *testenv.Pod) bool { return p.Server != nil })].Server.Client
}

func (f *fleet) get(sb *client.Sandbox) *client.Sandbox {
	f.t.Helper()
	return must(f.operator().Get(f.t.Context(), sb.ID))(f.t)
}

// podOf returns the node that a sandbox is on, and the other one.
func (f *fleet) podOf(sb *client.Sandbox) (own, other *testenv.Pod) {
	f.t.Helper()
	on := f.get(sb).Node
	for _, n := range must(f.operator().Nodes(f.t.Context()))(f.t) {
		if i := slices.IndexFunc(f.Nodes, func(p *testenv.Pod) bool { return p.Name == n.Name }); n.ID == on {
			return f.Nodes[i], f.Nodes[1-i]
		}
	}
	f.t.Fatalf("sandbox %s is on no node that is listed: %q", sb.ID, on)
	return nil, nil
}

// on runs work while only one node takes sandboxes. The other must have none yet.
func (f *fleet) on(p *testenv.Pod, work func()) {
	f.t.Helper()
	other := f.Nodes[1-slices.Index(f.Nodes, p)]
	f.cli(f.t, "node", "drain", other.Name).ok(f.t)
	work()
	f.cli(f.t, "node", "undrain", other.Name).ok(f.t)
	check(f.t, f.AwaitNodes(2))
}

func (f *fleet) awaitNode(p *testenv.Pod, state client.NodeState) {
	f.t.Helper()
	testenv.Eventually(f.t, func() error {
		nodes, err := f.operator().Nodes(f.t.Context())
		if !slices.ContainsFunc(nodes, func(n client.Node) bool { return n.Name == p.Name && n.State == state }) {
			return fmt.Errorf("%s is not %s: %+v, %w", p.Name, state, nodes, err)
		}
		return nil
	})
}

func (f *fleet) await(sb *client.Sandbox, what string, is func(*client.Sandbox) bool) (now *client.Sandbox) {
	f.t.Helper()
	testenv.Eventually(f.t, func() (err error) {
		if now, err = f.operator().Get(f.t.Context(), sb.ID); err == nil && !is(now) {
			err = fmt.Errorf("sandbox %s is not %s, but %s on %q: %s", sb.ID, what, now.State, now.Node, now.CauseDetail)
		}
		return err
	})
	return now
}

// stores waits until a pod's disk has so many captures and disks.
func (f *fleet) stores(p *testenv.Pod, captures, disks int) {
	f.t.Helper()
	testenv.Eventually(f.t, func() error { return (&rig{Home: p.Home}).stores(captures, disks) })
}

// restart starts a pod that was stopped, a replica at its old address, and waits until all nodes are ready.
func (f *fleet) restart(p *testenv.Pod) {
	f.t.Helper()
	check(f.t, p.Start())
	check(f.t, f.AwaitNodes(len(f.Nodes)))
}

// objects counts those in the bucket whose keys start so.
func (f *fleet) objects(prefix string) (n int) {
	name, _, _ := strings.Cut(strings.TrimPrefix(f.Bucket, "s3://"), "?")
	for o := range f.S3.Client.ListObjects(f.t.Context(), name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		check(f.t, o.Err)
		n++
	}
	return n
}

// awaitCopies waits until so many disks have a copy that was begun after a time.
func (f *fleet) awaitCopies(after time.Time, want int) {
	f.t.Helper()
	db := must(pgx.Connect(f.t.Context(), f.Database))(f.t)
	defer db.Close(f.t.Context())
	testenv.Eventually(f.t, func() (err error) {
		var have int
		if err = db.QueryRow(f.t.Context(), "SELECT COUNT(*) FROM copies WHERE ready AND as_of > $1", after.UnixMicro()).Scan(&have); err == nil && have != want {
			err = fmt.Errorf("%d disks have a new copy", have)
		}
		return err
	})
}
