package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/cluster"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/kube"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/node/remote"
	"github.com/forkpen/forkpen/internal/testenv"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// A simulatedNode has a real lease and takes real calls, and only notes which sandboxes it would run.
type simulatedNode struct {
	node.Absent
	id   string
	most int64

	mu   sync.Mutex
	runs map[string]*pb.Run
}

func (*simulatedNode) Suspend() {}
func (*simulatedNode) Proceed() {}

func (n *simulatedNode) Start(_ context.Context, req *pb.StartRequest) (*pb.StartResponse, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.runs[req.Ref.Sandbox] = &pb.Run{Ref: req.Ref, PolicyRevision: req.Policy.Revision, Metered: true, CpuNanos: 1}
	return &pb.StartResponse{Pooled: true, LimitsEnforced: true}, nil
}

func (n *simulatedNode) Destroy(_ context.Context, ref *pb.Ref) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.runs, ref.Sandbox)
	return nil
}

func (n *simulatedNode) List(context.Context, *pb.ListRequest) (runs []*pb.Run, _ error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.runs {
		runs = append(runs, r)
	}
	return runs, nil
}

func (n *simulatedNode) Status(context.Context) (*pb.Status, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return &pb.Status{
		Node: n.id, Arch: runtime.GOARCH, Isolations: []string{contract.IsolationGVisor}, LimitsEnforced: true,
		Sandboxes: int64(len(n.runs)), MaxSandboxes: n.most, Memory: 1 << 40, MemoryFree: 1 << 40, DiskFree: 1 << 40,
	}, nil
}

// simulate adds so many nodes to a cluster, in this process, until the group's end.
func (b *bench) simulate(c *testenv.Cluster, nodes int, each int64) error {
	account := filepath.Join(filepath.Dir(c.KeyDir()), "simulated.account")
	env, err := c.Leases.Account(account, "simulated")
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	api, apiErr := kube.Open(account)
	identity, identityErr := cluster.ReadIdentity(c.KeyDir(), cluster.Node)
	if err = errors.Join(err, apiErr, identityErr); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(b.ctx)
	b.undo = append(b.undo, func() error { stop(); return nil })
	log := slog.New(slog.DiscardHandler)
	for i := range nodes {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		n := &simulatedNode{Absent: node.Absent{Err: errors.New("the node is simulated")}, id: ident.New(), most: each, runs: map[string]*pb.Run{}}
		self := cluster.Member{Role: cluster.Node, Name: fmt.Sprint("simulated-", i), ID: n.id, URL: "https://" + l.Addr().String(), Term: 40 * time.Second}
		tenure := cluster.NewTenure(&cluster.Roster{Kube: api, Cluster: testenv.ClusterName}, self, n, log)
		s := identity.Server(map[cluster.Role]http.Handler{cluster.Replica: remote.NodeHandler(n.id, n, tenure)}, log)
		context.AfterFunc(ctx, func() { _ = s.Close() })
		go s.ServeTLS(l, "", "") //nolint:errcheck // the node is then never ready
		if err := tenure.Renew(ctx); err != nil {
			return err
		}
		go tenure.Run(ctx)
	}
	return c.AwaitNodes(nodes)
}

// fleet measures the API and PostgreSQL behind a fleet of one size, and of ten times that.
func (b *bench) fleet() error {
	c, s, err := b.cluster(0)
	if err != nil {
		return err
	}
	nodes, small := *crowd, *crowd**crowd
	other, err := client.New(client.Options{URL: c.Replicas[1].Server.URL, APIKey: s.key})
	if err = errors.Join(err, b.simulate(c, nodes, int64(12**crowd))); err != nil {
		return err
	}
	var made atomic.Int64
	grow := func(to int) error {
		var group errgroup.Group
		for worker := range 32 {
			group.Go(func() error {
				for i := made.Add(1); i <= int64(to); i = made.Add(1) {
					if _, err := []*client.Client{s.api, other}[worker%2].Create(b.ctx, client.CreateOptions{Name: fmt.Sprint("n-", i), Labels: map[string]string{"user": fmt.Sprint(i / 10)}}); err != nil {
						return err
					}
				}
				made.Add(-1)
				return nil
			})
		}
		return group.Wait()
	}
	var first []*subject
	for _, size := range []int{small, 10 * small} {
		timed, job := small/5, fmt.Sprintf("simulated fleet of %d nodes and %d sandboxes", nodes, size)
		if err := grow(size - timed); err != nil {
			return err
		}
		start := time.Now()
		if err := grow(size); err != nil {
			return err
		}
		b.report.add(job+": creates by 32 clients", float64(timed)/time.Since(start).Seconds(), "a second", nil)
		subjects := b.fleetCalls(s.api)
		if err := b.measure(job, backToBack, subjects...); err != nil {
			return err
		}
		for i, was := range first {
			b.report.add(fmt.Sprintf("simulated fleet: %s, among %d against %d", was.name, size, small), subjects[i].percentile(0.5)/was.percentile(0.5), "x", new(1.5))
		}
		first = subjects
	}
	return nil
}

func (b *bench) fleetCalls(api *client.Client) []*subject {
	listing := func(name string, o client.ListOptions, want int) *subject {
		return &subject{name: name, do: func() (func() error, error) {
			found := 0
			for _, err := range api.List(b.ctx, o) {
				if found++; err != nil || found == want {
					return nil, err
				}
			}
			return nil, fmt.Errorf("the list has %d sandboxes, and not %d", found, want)
		}}
	}
	var next *client.Sandbox
	another := func() (err error) {
		next, err = api.Create(b.ctx, client.CreateOptions{})
		return err
	}
	return []*subject{
		{name: "a create", do: func() (func() error, error) {
			sb, err := api.Create(b.ctx, client.CreateOptions{})
			return func() error {
				if err != nil {
					return nil
				}
				return sb.Delete(b.ctx)
			}, err
		}},
		{name: "a delete", do: func() (func() error, error) {
			if next == nil { // the first is not timed
				return another, nil
			}
			return another, next.Delete(b.ctx)
		}},
		{name: "a get", do: func() (func() error, error) { _, err := api.Get(b.ctx, "n-1"); return nil, err }},
		listing("a page of the list", client.ListOptions{}, min(*crowd, 100)),
		listing("the list of one label", client.ListOptions{Labels: map[string]string{"user": "0"}}, min(*crowd, 9)),
	}
}
