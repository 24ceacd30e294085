// Package fleet is the nodes that a server has: its own machine, or those of a cluster.
//
// In a cluster each replica has a view of the nodes, from their leases, their records and their own word. It is
// a moment old, so it only proposes: a place is taken, and a node given up, in a transaction of the store's.
// Each node is tended by one replica, and all that this does is safe to do twice.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/forkpen/forkpen/internal/cluster"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/flight"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/node/remote"
	"github.com/forkpen/forkpen/internal/store"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// Config is what a cluster's Fleet needs.
type Config struct {
	Store  *store.Store
	Roster *cluster.Roster
	// Self is this replica, and Client its way to the nodes.
	Self   cluster.Member
	Client *http.Client
	// CheckBucket says why the bucket cannot be used, if it cannot.
	CheckBucket func(context.Context) error
	// Lease is a node's term. A node is lost once that has been over for LostAfter.
	Lease, LostAfter time.Duration
	// MaxQueue is how many creates may wait for room, each for QueueTimeout.
	MaxQueue     int
	QueueTimeout time.Duration
	Log          *slog.Logger
}

// A Fleet is safe for concurrent use.
type Fleet struct {
	Config
	// own is the machine of a server that is in no cluster, and nil in one.
	own       node.Node
	ownStatus *pb.Status

	queued   atomic.Int64
	looking  flight.Group
	thorough *semaphore.Weighted

	mu      sync.Mutex
	members map[string]*member // by ID
	// sighted is when the leases were last read, and trusted since when that has gone well.
	sighted, trusted time.Time
	// trouble is what has last failed, by what was asked.
	trouble map[string]error
}

// Single returns the fleet of one machine.
func Single(ctx context.Context, own node.Node) (*Fleet, error) {
	status, err := own.Status(ctx)
	return &Fleet{own: own, ownStatus: status}, err
}

// New returns a cluster's, which knows of no node until Look.
func New(c Config) *Fleet {
	return &Fleet{Config: c, members: map[string]*member{}, trouble: map[string]error{}, thorough: semaphore.NewWeighted(maxThorough)}
}

// Clustered reports whether there may be several nodes, and other servers that act on them.
func (f *Fleet) Clustered() bool { return f.own == nil }

// Only returns the ID of a single machine, and "" in a cluster.
func (f *Fleet) Only() string { return f.ownStatus.GetNode() }

// Server names this one in the records of builds and jobs, which are its own to carry out.
func (f *Fleet) Server() string {
	if f.Clustered() {
		return f.Self.Name
	}
	return f.Only()
}

// Reaches is false for another single machine that shares the database.
func (f *Fleet) Reaches(id string) bool { return f.Clustered() || id == f.Only() }

// ErrLost is wrapped when what is needed is on a node that has been given up.
var ErrLost = errors.New("is lost")

var errNowhere = errors.New("it is on no node")

// Node returns one by its ID. For a lost one, and for "", it is a node.Absent.
func (f *Fleet) Node(id string) node.Node {
	if !f.Clustered() {
		return f.own
	} else if id == "" {
		return node.Absent{Err: errNowhere}
	}
	m := f.member(id)
	if m.node != nil && !m.record.Lost && m.lease.Live() && m.failure == nil {
		return m.node
	}
	// It is in doubt, and what is done for a lost node must never be done for one that is back.
	record, err := f.Store.Node(context.Background(), id)
	if errors.Is(err, store.ErrNotFound) || err == nil && record.Lost {
		return node.Absent{Err: fault.Unavailable.Errorf("its node, %s, %w", nameOf(record, id), ErrLost)}
	} else if err == nil && record.Session != m.lease.Session {
		_ = f.Look(context.Background()) // it may have a new address
		m = f.member(id)
	}
	if m.node == nil || !m.lease.Live() && m.failure != nil {
		return remote.NewNode(noLease{}, "https://"+id, id)
	}
	return m.node
}

func nameOf(record store.Node, id string) string {
	if record.Name == "" {
		return id
	}
	return record.Name
}

// noLease is the way to a node that is not known to be anywhere.
type noLease struct{}

func (noLease) Do(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		_ = r.Body.Close()
	}
	return nil, errors.New("it has no lease")
}

// Open reports whether a node takes new sandboxes.
func (f *Fleet) Open(id string) bool { return f.member(id).open() }

// Lost reports whether a node has been given up.
func (f *Fleet) Lost(id string) bool {
	_, absent := f.Node(id).(node.Absent)
	return absent && id != ""
}

// Away is a node.ErrAway for a node whose lease has run out, or that has been silent for long.
func (f *Fleet) Away(id string) error {
	if !f.Clustered() {
		return nil
	} else if m := f.member(id); m.record.ID != "" && !m.record.Lost && !m.ready() && (m.node == nil || !m.lease.Live() || m.unreached) {
		return fault.Unavailable.Retryf(5*time.Second, "%w; try again", node.ErrAway)
	}
	return nil
}

// Present returns the IDs of the nodes that answer.
func (f *Fleet) Present() (ids []string) {
	if !f.Clustered() {
		return []string{f.Only()}
	}
	for _, m := range f.all() {
		if m.ready() {
			ids = append(ids, m.id)
		}
	}
	return ids
}

// Tends reports whether this server looks after a node, or for "" after what is on none.
func (f *Fleet) Tends(id string) bool {
	if !f.Clustered() {
		return true
	}
	ranked := cluster.Ranked(f.Replicas(), id)
	return len(ranked) == 0 || ranked[0].Name == f.Self.Name
}

// Replicas returns those that are live, this one too.
func (f *Fleet) Replicas() []cluster.Member { return f.Roster.Replicas() }

// Others returns the replicas that are live, but for this one.
func (f *Fleet) Others() []cluster.Member {
	return slices.DeleteFunc(f.Replicas(), func(m cluster.Member) bool { return m.Name == f.Self.Name })
}

// Gone reports whether no live replica has a name, which one had before this call.
func (f *Fleet) Gone(ctx context.Context, replica string) bool {
	has := func(list []cluster.Member) bool {
		return slices.ContainsFunc(list, func(m cluster.Member) bool { return m.Name == replica })
	}
	if !f.Clustered() || has([]cluster.Member{f.Self}) || has(f.Replicas()) {
		return false
	}
	_, err := f.Roster.Refresh(ctx, "") // it may have only just come
	return err == nil && !has(f.Replicas())
}

// Accepts says why no sandbox may be created just now.
func (f *Fleet) Accepts() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.trouble[theBucket]
}

// Status adds up that of the nodes that answer.
func (f *Fleet) Status(ctx context.Context) (*pb.Status, error) {
	if !f.Clustered() {
		return f.own.Status(ctx)
	}
	sum, open := &pb.Status{LimitsEnforced: true, Queued: f.queued.Load()}, 0
	for _, m := range f.all() {
		if s := m.status; m.ready() {
			if m.open() {
				open, sum.MaxSandboxes = open+1, sum.MaxSandboxes+s.MaxSandboxes
			}
			sum.Sandboxes, sum.Queued, sum.Pooled, sum.PoolSize = sum.Sandboxes+s.Sandboxes, sum.Queued+s.Queued, sum.Pooled+s.Pooled, max(sum.PoolSize, s.PoolSize)
			sum.Memory, sum.MemoryFree, sum.DiskFree, sum.DiskSize = max(sum.Memory, s.Memory), sum.MemoryFree+s.MemoryFree, sum.DiskFree+s.DiskFree, sum.DiskSize+s.DiskSize
			sum.Gpus, sum.GpusFree, sum.VmsEmulated = sum.Gpus+s.Gpus, sum.GpusFree+s.GpusFree, sum.VmsEmulated || s.VmsEmulated
			for _, warning := range s.Warnings {
				sum.Warnings = append(sum.Warnings, fmt.Sprintf("node %s: %s", m.name(), warning))
			}
		} else if m.record.ID != "" && !m.record.Leaving {
			sum.Warnings = append(sum.Warnings, fmt.Sprintf("node %s is %s; see `forkpen node ls`", m.name(), m.state()))
		}
	}
	if open == 0 {
		sum.Warnings = append(sum.Warnings, "no node takes sandboxes")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	sum.NoVms = f.noVMs()
	for _, what := range []string{theDatabase, theBucket, kubernetes} {
		if f.trouble[what] != nil {
			sum.Warnings = append(sum.Warnings, what+" does not answer") // anyone may read this, and the log has why
		}
	}
	return sum, nil
}
