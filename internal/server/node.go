package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/forkpen/forkpen/internal/archive"
	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/bucket"
	"github.com/forkpen/forkpen/internal/cluster"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/node/remote"
	"github.com/forkpen/forkpen/internal/version"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// RunNode runs a cluster's sandboxes until ctx ends, and then until the replicas have moved away all that it has.
func RunNode(ctx context.Context, config Config) error {
	if config.Cluster == "" {
		return errors.New("a node needs --cluster; on a single machine, `forkpen serve` runs the sandboxes itself")
	} else if err := config.checkKeyDir(nodeKeys); err != nil {
		return err
	}
	return run(ctx, config, func(p *process) (err error) {
		m, err := p.enrol(cluster.Node)
		if err != nil {
			return err
		}
		defer m.listener.Close()
		var tenure atomic.Pointer[cluster.Tenure]
		stopProbes, err := p.serveProbes(&tenure)
		if err != nil {
			return err
		}
		defer stopProbes()
		key, keyErr := archive.OpenKey(p.keyPath(archiveKey))
		blobs, err := blob.Open(p.Home.Path("blobs"), m.bucket)
		if err = cmp.Or(keyErr, err, claimFormat(p.Home), p.checkInstallation(ctx, m.bucket)); err != nil {
			return err
		} else if err := p.pinKey(ctx, m.bucket, archiveKey); err != nil {
			return err
		}
		machine, closeMachine, err := p.openMachine(ctx, blobs, &archive.Store{Bucket: m.bucket, Key: key})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, closeMachine(true)) }()
		return p.serveNode(ctx, m, machine, &tenure)
	})
}

// checkInstallation keeps a node's disk from a cluster to which all on it would look like garbage. It waits for a new cluster's first replica.
func (p *process) checkInstallation(ctx context.Context, b *bucket.Bucket) error {
	if _, err := os.Stat(p.Home.Path(databaseName)); err == nil {
		return fmt.Errorf("%s is a single machine's home; give a node one of its own, and see `forkpen cluster import`", p.Home)
	}
	id, err := b.Owner(ctx)
	for said := false; errors.Is(err, bucket.ErrMissing) && pause(ctx, 500*time.Millisecond); id, err = b.Owner(ctx) {
		if !said {
			p.log.Info("waiting for a replica to claim the bucket")
		}
		said = true
	}
	if err != nil {
		return p.about("bucket", cmp.Or(ctx.Err(), err))
	}
	known, err := hostfs.ReadOrCreate(p.Home.Path(installationName), func() ([]byte, error) { return []byte(id), nil })
	if err == nil && string(known) != id {
		err = fmt.Errorf("%s has another installation's files than %s; give that one's bucket, or give the node an empty disk", p.Home, p.origin("bucket"))
	}
	return err
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (p *process) serveNode(ctx context.Context, m membership, machine *node.Local, shown *atomic.Pointer[cluster.Tenure]) error {
	status, err := machine.Status(ctx)
	if err != nil {
		return err
	}
	m.self.ID = status.Node
	machine.Suspend()
	tenure := cluster.NewTenure(m.roster, m.self, machine, p.log)
	if err := tenure.Renew(ctx); err != nil {
		return p.noLease(err)
	}
	defer m.roster.Withdraw(m.self.Name)
	defer inBackground(tenure.Run)()
	control := &remote.Control{Client: m.identity.Client(cluster.Replica), Replicas: tenure.Replicas}
	for said := false; ; said = true {
		if err := machine.Serve(ctx, control); err == nil {
			break
		} else if !pause(ctx, 500*time.Millisecond) {
			return nil
		} else if !said {
			p.log.Info("waiting for a replica", "err", err)
		}
	}
	defer servePeers(m, map[cluster.Role]http.Handler{cluster.Replica: remote.NodeHandler(m.self.ID, machine, tenure)}, p)()
	shown.Store(tenure)
	p.log.Info("serving as a node", "node", m.self.ID, "url", m.self.URL, "home", p.Home, "version", version.Version)

	<-ctx.Done()
	p.log.Info("leaving, once the replicas have moved everything away")
	machine.Leave()
	tenure.Leave()
	return p.awaitRelease(context.WithoutCancel(ctx), tenure, machine)
}

// awaitRelease does not wait for a cluster that is out of reach, unless that would end a sandbox. Kubernetes has its own limit.
func (p *process) awaitRelease(ctx context.Context, tenure *cluster.Tenure, machine *node.Local) error {
	for heard := time.Now(); ; {
		runs, _ := machine.List(ctx, &pb.ListRequest{}) // never fails
		if admitted := tenure.Admitted() == nil; admitted && len(tenure.Replicas(ctx, false)) > 0 {
			heard = time.Now()
		} else if len(runs) == 0 && (!admitted || time.Since(heard) > p.NodeLease/4) {
			p.log.Warn("ending with no word from a replica; what sleeps here stays on the disk")
			return nil
		}
		select {
		case <-tenure.Released:
			p.log.Info("everything has been moved away")
			return nil
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// serveProbes answers Kubernetes and Prometheus. Nothing there is any tenant's, so it takes no key.
func (p *process) serveProbes(tenure *atomic.Pointer[cluster.Tenure]) (stop func(), _ error) {
	l, err := net.Listen("tcp", p.Listen)
	if err != nil {
		return nil, p.about("listen", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metricsOf(p.log))
	mux.HandleFunc("GET /live", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		if t := tenure.Load(); t == nil || !t.Ready() {
			http.Error(w, "the node has not been admitted, or is leaving", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	s := &http.Server{Handler: mux, ReadHeaderTimeout: headerTimeout}
	go s.Serve(l) //nolint:errcheck // the probes then fail
	return func() { _ = s.Close() }, nil
}
