package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/forkpen/forkpen/internal/cluster"
	"github.com/forkpen/forkpen/internal/node/remote"
	"github.com/forkpen/forkpen/internal/store"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// What a replica depends on.
const (
	theDatabase = "the database"
	theBucket   = "the bucket"
	kubernetes  = "Kubernetes"
)

// A member is what a replica knows of a node. Fleet.mu guards it, and others are given copies.
type member struct {
	id string
	// record is empty until it has joined, and lease while it has none.
	record store.Node
	lease  cluster.Member
	// unleased is since when that has been so.
	unleased time.Time
	node     *remote.Node

	// status is its last answer, unless failure says why it gave none.
	status  *pb.Status
	failure error
	// answered is when it last gave one, or was first asked, and unreached says that this is long ago.
	answered  time.Time
	unreached bool
	// placed counts what this replica has put there since, and starting what of that is still being started.
	placed, starting int64
}

func (m member) name() string { return cmp.Or(m.lease.Name, m.record.Name) }

// ready reports whether its sandboxes run, and open whether it takes new ones.
func (m member) ready() bool {
	return m.failure == nil && m.status.GetAdmitted() && !m.record.Lost && m.record.ID != ""
}

func (m member) open() bool { return m.ready() && m.record.Open() && !m.status.Leaving }

func (m member) state() string {
	switch {
	case m.record.Lost:
		return "lost"
	case !m.ready():
		return "away"
	case !m.open():
		return "draining"
	}
	return "ready"
}

func (f *Fleet) member(id string) member {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.members[id]; m != nil {
		return *m
	}
	return member{id: id}
}

func (f *Fleet) all() (list []member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(f.members)) {
		list = append(list, *f.members[id])
	}
	return list
}

func (f *Fleet) change(id string, change func(*member)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.members[id]; m != nil {
		change(m)
	}
}

func (f *Fleet) note(what string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if was := f.trouble[what]; was == nil && err != nil {
		f.Log.Error(what+" does not answer", "err", err)
	} else if was != nil && err == nil {
		f.Log.Info(what + " answers again")
	}
	f.trouble[what] = err
}

// Look reads the nodes' records and then their leases, and gives up those that have been silent for too long.
func (f *Fleet) Look(ctx context.Context) error {
	return f.looking.Do(ctx, "", func(ctx context.Context) error {
		// In this order: a node that has joined again by now either has a new record, or a lease that is seen to be new.
		records, recordsErr := f.Store.Nodes(ctx)
		leases, leasesErr := f.Roster.Refresh(ctx, "")
		if ctx.Err() != nil {
			return ctx.Err()
		}
		f.note(theDatabase, recordsErr)
		if f.note(kubernetes, leasesErr); leasesErr == nil {
			f.takeLeases(leases)
		}
		if recordsErr == nil {
			f.takeRecords(records)
		}
		if err := cmp.Or(recordsErr, leasesErr); err != nil {
			return err
		}
		for _, record := range f.overdue() {
			if f.Store.LoseNode(ctx, record) == nil && !record.Leaving { // or else it has just joined again
				f.Log.Error("a node is lost", "node", record.Name)
			}
		}
		return nil
	})
}

func (f *Fleet) find(id string) *member {
	if f.members[id] == nil {
		f.members[id] = &member{id: id, unleased: time.Now()}
	}
	return f.members[id]
}

func (f *Fleet) takeLeases(leases []cluster.Member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// Silence says nothing of a node while nobody could write a lease, or while we did not look.
	own := slices.IndexFunc(leases, func(l cluster.Member) bool { return l.Session == f.Self.Session && l.Live() })
	if own < 0 || time.Since(f.sighted) > f.Lease/2 {
		f.trusted = time.Now()
	}
	f.sighted = time.Now()
	newest := map[string]cluster.Member{} // a disk may have moved to a pod of another name
	for _, l := range leases {
		if other, has := newest[l.ID]; l.Role == cluster.Node && (!has || l.Silent < other.Silent) {
			newest[l.ID] = l
			f.find(l.ID)
		}
	}
	for id, m := range f.members {
		l, has := newest[id]
		if has && l.URL != m.lease.URL {
			m.node = remote.NewNode(f.Client, l.URL, id)
		} else if !has && m.node != nil {
			m.node, m.status, m.unleased = nil, nil, time.Now()
		}
		m.lease = l
	}
}

func (f *Fleet) takeRecords(records []store.Node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.members {
		m.record = store.Node{}
	}
	for _, record := range records {
		f.find(record.ID).record = record
	}
	maps.DeleteFunc(f.members, func(_ string, m *member) bool { return m.record.ID == "" && m.node == nil })
}

// overdue returns the nodes whose sandboxes must have been frozen for LostAfter.
func (f *Fleet) overdue() (list []store.Node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.members {
		silent := m.lease.Silent
		if m.node == nil {
			silent = f.sighted.Sub(m.unleased)
		}
		if m.record.ID != "" && !m.record.Lost && min(silent, f.sighted.Sub(f.trusted)) > max(m.lease.Term, f.Lease)+f.LostAfter {
			list = append(list, m.record)
		}
	}
	return list
}

// Renew extends this replica's lease. One that has no database says so there, and others then tend its nodes.
func (f *Fleet) Renew(ctx context.Context) error {
	self := f.Self
	f.mu.Lock()
	self.Ailing = f.trouble[theDatabase] != nil
	f.mu.Unlock()
	return f.Roster.Announce(ctx, self)
}

// ask takes a node's status.
func (f *Fleet) ask(ctx context.Context, id string) {
	m := f.member(id)
	if m.node == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	status, err := m.node.Status(ctx)
	f.change(id, func(now *member) {
		if now.node != m.node {
			return
		} else if err == nil || now.answered.IsZero() {
			now.answered = time.Now()
		} else if time.Since(now.answered) > f.Lease/4 && !now.unreached {
			f.Log.Warn("a node does not answer", "node", now.name(), "url", now.lease.URL, "err", err)
		}
		now.status, now.failure, now.placed, now.unreached = status, err, now.placed-m.placed, time.Since(now.answered) > f.Lease/4
	})
}
