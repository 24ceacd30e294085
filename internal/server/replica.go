package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/forkpen/forkpen/internal/api/native"
	"github.com/forkpen/forkpen/internal/archive"
	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/bucket"
	"github.com/forkpen/forkpen/internal/cluster"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/node/remote"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/store"
)

const (
	// clusterTrials is how many trials a replica runs at once, by default.
	clusterTrials = 128
	replicaGrace  = 5 * time.Second
)

// joinCluster is the ground of a replica.
func (p *process) joinCluster(ctx context.Context, db *store.Store) (g ground, err error) {
	m, err := p.enrol(cluster.Replica)
	if err != nil {
		return g, err
	}
	defer func() {
		if err != nil {
			_ = m.listener.Close()
		}
	}()
	m.self.ID, m.self.Session, m.self.Term = m.self.Name, ident.New(), p.NodeLease/2
	installation, err := p.claimRecords(ctx, db, m.bucket)
	if err != nil {
		return g, err
	} else if err := p.pinKey(ctx, m.bucket, secretKey); err != nil {
		return g, err
	} else if g.blobs, err = blob.Open(p.Home.Path("blobs"), m.bucket); err != nil {
		return g, err
	}
	if err := m.roster.Announce(ctx, m.self); err != nil {
		return g, p.noLease(err)
	}
	g.archives, g.grace = &archive.Store{Bucket: m.bucket}, replicaGrace
	g.fleet = fleet.New(fleet.Config{
		Store: db, Roster: m.roster, Self: m.self, Client: m.identity.Client(cluster.Node), Log: p.log,
		Lease: p.NodeLease, LostAfter: p.LostAfter, MaxQueue: p.MaxQueue, QueueTimeout: p.QueueTimeout,
		CheckBucket: func(ctx context.Context) error {
			if err := m.bucket.Check(ctx, installation); err != nil {
				return fault.Unavailable.Retryf(5*time.Second, "nothing new is made just now: %w", err)
			}
			return nil
		},
	})
	if err := g.fleet.Greet(ctx); err != nil {
		return g, p.noLease(err)
	}
	g.peers = native.Peers{Client: m.identity.Client(cluster.Replica)}
	g.begin = func(sandboxes *sandbox.Service) error {
		sandboxes.Begin()
		return db.LetGo(ctx, m.self.Name, "")
	}
	g.open = func(api *native.API) func() {
		control := http.NewServeMux()
		control.Handle(remote.ControlHandler(api.Sandboxes))
		return servePeers(m, map[cluster.Role]http.Handler{cluster.Node: control, cluster.Replica: api.PeerHandler()}, p)
	}
	stopRenewing := inBackground(func(ctx context.Context) { cluster.KeepRenewing(ctx, m.self.RenewEvery(), g.fleet.Renew, p.log) })
	g.close = func() error {
		stopRenewing()
		m.roster.Withdraw(m.self.Name)
		_ = m.listener.Close()
		return nil
	}
	return g, nil
}

// claimRecords makes sure that the database and the bucket are one cluster's, and returns that one's ID.
func (p *process) claimRecords(ctx context.Context, db *store.Store, b *bucket.Bucket) (string, error) {
	installation, err := db.Installation(ctx)
	if err == nil {
		err = db.BecomeCluster(ctx)
	}
	if errors.Is(err, store.ErrReference) {
		return "", fmt.Errorf("the records in %s are a single machine's; `forkpen cluster import` moves them, with its files, into a new database", p.origin("database"))
	} else if err != nil {
		return "", p.about("database", err)
	}
	named, err := db.BlobsInUse(ctx)
	if check := b.Check(ctx, installation); len(named) > 0 && errors.Is(check, bucket.ErrMissing) {
		return "", fmt.Errorf("%s is empty, and the records name files; give the bucket that goes with this database", p.origin("bucket"))
	} else if err = cmp.Or(err, b.Claim(ctx, installation)); errors.Is(err, bucket.ErrForeign) {
		err = fmt.Errorf("%w; give the database that goes with it, or another bucket or prefix", err)
	}
	return installation, p.about("bucket", err)
}

// servePeers answers until stop is called, which waits for every call to return.
func servePeers(m membership, handlers map[cluster.Role]http.Handler, p *process) (stop func()) {
	s := m.identity.Server(handlers, p.log)
	wait := track(s)
	go func() {
		if err := s.ServeTLS(m.listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			p.log.Error("serve the cluster's other pods", "err", err)
		}
	}()
	return func() { wait(time.Second) }
}
