package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/kube"
)

const (
	clusterLabel     = "forkpen-cluster"
	roleLabel        = "forkpen-role"
	memberAnnotation = "forkpen-member"
)

// A Member is what a process says of itself in its lease. Later versions only add to it.
type Member struct {
	Role Role `json:"role"`
	// Name is its pod's. ID is that too for a replica, and for a node that of its disk.
	Name string `json:"name"`
	ID   string `json:"id"`
	// Session is new with each process, and each time that a node's lease has run out.
	Session string `json:"session"`
	URL     string `json:"url"`
	Version string `json:"version"`
	// Term is how long it counts on its lease, from the start of its last renewal.
	Term time.Duration `json:"term"`
	// Ailing says that a replica does not reach the database.
	Ailing bool `json:"ailing,omitempty"`

	// Silent is for how long the lease has been seen to stay as it is.
	Silent time.Duration `json:"-"`
}

// Live reports whether it may still count on its lease.
func (m Member) Live() bool { return m.Silent <= m.Term }

// RenewEvery leaves time for several tries within the term.
func (m Member) RenewEvery() time.Duration { return m.Term / 4 }

// A Roster is one process's view of its cluster's leases. It goes by its own clock alone.
type Roster struct {
	Kube    *kube.Client
	Cluster string

	refreshing sync.Mutex
	versions   map[string]sighting // by lease

	mu      sync.Mutex
	members []Member
}

type sighting struct {
	version string
	first   time.Time
}

// Announce renews a member's lease.
func (r *Roster) Announce(ctx context.Context, m Member) error {
	about, _ := json.Marshal(m) // has no value that fails
	l := kube.Lease{Meta: kube.Meta{
		Name: m.Name, Labels: map[string]string{clusterLabel: r.Cluster, roleLabel: string(m.Role)}, Annotations: map[string]string{memberAnnotation: string(about)},
	}}
	l.Spec.Holder, l.Spec.Seconds = m.Session, int(max(m.Term/time.Second, 1))
	ctx, cancel := context.WithTimeout(ctx, max(m.RenewEvery(), time.Second))
	defer cancel()
	return r.Kube.Renew(ctx, l)
}

// Withdraw deletes a member's lease. After a failure that runs out by itself.
func (r *Roster) Withdraw(name string) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	_ = r.Kube.Release(ctx, name)
}

// Refresh reads the leases of a role, or with "" all, and returns their members by name. After an error the view is as it was.
func (r *Roster) Refresh(ctx context.Context, role Role) ([]Member, error) {
	r.refreshing.Lock()
	defer r.refreshing.Unlock()
	selector := clusterLabel + "=" + r.Cluster
	if role != "" {
		selector += "," + roleLabel + "=" + string(role)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	asked := time.Now()
	leases, err := r.Kube.Leases(ctx, selector)
	if err != nil {
		return nil, err
	}
	var members []Member
	versions := map[string]sighting{}
	for _, l := range leases {
		var m Member
		if json.Unmarshal([]byte(l.Annotations[memberAnnotation]), &m) != nil || m.Name != l.Name {
			continue
		}
		// It was written before it was first seen, and was still so after this call began.
		if versions[l.Name] = r.versions[l.Name]; versions[l.Name].version != l.Version {
			versions[l.Name] = sighting{l.Version, time.Now()}
		}
		m.Silent = max(asked.Sub(versions[l.Name].first), 0)
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	r.mu.Lock()
	defer r.mu.Unlock()
	r.versions, r.members = versions, members
	return members, nil
}

// Replicas returns those that were live when last seen.
func (r *Roster) Replicas() []Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.members), func(m Member) bool { return m.Role != Replica || !m.Live() })
}
