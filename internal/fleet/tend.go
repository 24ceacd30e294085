package fleet

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/store"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// A Tender does what nodes need. Each call may be repeated, also at once by another replica.
type Tender interface {
	// Evacuate gives up all that was awake on a node, in the session in which it is lost.
	Evacuate(ctx context.Context, lost store.Node) error
	// Purge destroys the guests of a node that no record has.
	Purge(ctx context.Context, node string) error
	// Reconcile makes a node and the records agree. It is thorough after the node has joined, or a replica has gone.
	Reconcile(ctx context.Context, node string, thorough bool) error
	// Preserve puts in the bucket what has been on a node alone for long enough.
	Preserve(ctx context.Context, node string) error
	// Empty moves away all that it can. Unless the node is leaving, a sandbox that runs stays until another has room.
	Empty(ctx context.Context, node string, leaving bool) error
}

// lookEvery is how old the view may be, and tendEvery how often a node is compared with the records.
func (f *Fleet) lookEvery() time.Duration { return min(f.Lease/20, 2*time.Second) }
func (f *Fleet) tendEvery() time.Duration { return f.Lease / 3 }

// every calls work, and again that long after it has returned, until ctx ends.
func every(ctx context.Context, interval time.Duration, work func()) {
	for ctx.Err() == nil {
		work()
		select {
		case <-time.After(interval):
		case <-ctx.Done():
		}
	}
}

// Greet asks every node for its status, so that a new replica can place its first sandbox.
func (f *Fleet) Greet(ctx context.Context) error {
	err := f.Look(ctx)
	var wg sync.WaitGroup
	for _, m := range f.all() {
		wg.Go(func() { f.ask(ctx, m.id) })
	}
	wg.Wait()
	return err
}

// Run keeps the view, and tends this replica's nodes, until ctx ends.
func (f *Fleet) Run(ctx context.Context, t Tender) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		every(ctx, f.lookEvery(), func() {
			limited, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			if err := f.CheckBucket(limited); ctx.Err() == nil {
				f.note(theBucket, err)
			}
		})
	})
	attended := map[string]context.CancelFunc{}
	every(ctx, f.lookEvery(), func() {
		_ = f.Look(ctx) // which has logged why
		known := map[string]bool{}
		for _, m := range f.all() {
			if known[m.id] = true; attended[m.id] == nil {
				ctx, cancel := context.WithCancel(ctx)
				attended[m.id] = cancel
				wg.Go(func() { (&attendant{Fleet: f, tender: t, id: m.id}).run(ctx) })
			}
		}
		for id, cancel := range attended {
			if !known[id] {
				cancel()
				delete(attended, id)
			}
		}
	})
}

// An attendant is a replica's work on one node. What may take long has a goroutine of its own.
type attendant struct {
	*Fleet
	tender Tender
	id     string
}

func (a *attendant) run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { every(ctx, a.lookEvery(), func() { a.ask(ctx, a.id) }) })
	wg.Go(func() { a.duty(ctx, "admit", a.admit) })
	wg.Go(func() { a.duty(ctx, "reconcile", a.reconciler()) })
	wg.Go(func() { a.duty(ctx, "preserve", a.preserve) })
	a.duty(ctx, "drain", a.drain)
}

// duty repeats work while the node is this replica's. work says how long to rest, if for longer than the view is old.
func (a *attendant) duty(ctx context.Context, what string, work func(context.Context, member) (rest time.Duration, _ error)) {
	var next time.Time
	var last string
	every(ctx, a.lookEvery(), func() {
		if time.Now().Before(next) || !a.Tends(a.id) {
			return
		}
		m := a.member(a.id)
		rest, err := work(ctx, m)
		if next = time.Now().Add(rest); err != nil && ctx.Err() == nil && err.Error() != last {
			a.Log.Warn(what+" a node, which is tried again", "node", m.name(), "err", err)
		}
		last = fmt.Sprint(err)
	})
}

// keepLost is how long the record of a lost node stays once it holds nothing.
const keepLost = time.Hour

func (a *attendant) admit(ctx context.Context, m member) (time.Duration, error) {
	var evacuation error
	if m.record.Lost {
		evacuation = a.tender.Evacuate(ctx, m.record) // what is only being cleared away does not keep it out
	}
	return 0, cmp.Or(a.join(ctx, m), evacuation)
}

func (a *attendant) join(ctx context.Context, m member) error {
	status := m.status
	if m.failure != nil || status.GetSession() == "" {
		if m.record.Lost && (m.record.Leaving || time.Since(m.record.Since) > keepLost) {
			return store.IgnoreStale(a.drop(ctx, m))
		}
		return nil
	} else if status.Admitted && !m.record.Lost && m.record.Session == status.Session && m.record.GPUs == status.Gpus { // a driver may be loaded late
		return nil
	} else if status.Arch != runtime.GOARCH {
		return fmt.Errorf("it is %s, and the replicas build templates for %s", status.Arch, runtime.GOARCH)
	}
	record := store.Node{ID: a.id, Name: m.lease.Name, Session: status.Session, Leaving: status.Leaving, MaxSandboxes: status.MaxSandboxes, GPUs: status.Gpus, Since: store.Now()}
	if err := a.Store.JoinNode(ctx, record); err != nil {
		return store.IgnoreStale(err)
	} else if err := a.tender.Purge(ctx, a.id); err != nil {
		return err
	} else if err := m.node.Direct(ctx, &pb.Direction{Session: status.Session, Admit: true}); err != nil {
		return err
	}
	a.Log.Info("a node has joined", "node", record.Name, "id", a.id, "version", m.lease.Version)
	a.ask(ctx, a.id)
	return a.Look(ctx)
}

// drop forgets a lost node that holds nothing, with any lease that it has left behind.
func (f *Fleet) drop(ctx context.Context, m member) error {
	err := f.Store.DropNode(ctx, m.record)
	if err == nil && m.node != nil && !m.lease.Live() {
		f.Roster.Withdraw(m.lease.Name)
	}
	return err
}

// maxThorough bounds the nodes that a replica goes through sandbox by sandbox at once.
const maxThorough = 2

func (a *attendant) reconciler() func(context.Context, member) (time.Duration, error) {
	var known []string // the sessions of the node and the replicas, since it was last thorough
	var next time.Time
	return func(ctx context.Context, m member) (time.Duration, error) {
		sessions := []string{m.status.GetSession()}
		for _, replica := range a.Replicas() {
			sessions = append(sessions, replica.Session)
		}
		thorough := known == nil || slices.ContainsFunc(known, func(s string) bool { return !slices.Contains(sessions, s) })
		if !thorough {
			known = sessions
		}
		if !m.ready() || !thorough && time.Now().Before(next) {
			return 0, nil
		} else if thorough {
			if err := a.thorough.Acquire(ctx, 1); err != nil {
				return 0, err
			}
			defer a.thorough.Release(1)
		}
		err := a.tender.Reconcile(ctx, a.id, thorough)
		if next = time.Now().Add(a.tendEvery()); err != nil {
			return a.tendEvery(), err
		}
		known = sessions
		return 0, nil
	}
}

func (a *attendant) preserve(ctx context.Context, m member) (time.Duration, error) {
	if !m.ready() {
		return 0, nil
	}
	return a.tendEvery(), a.tender.Preserve(ctx, a.id)
}

func (a *attendant) drain(ctx context.Context, m member) (time.Duration, error) {
	if !m.ready() || m.open() || m.record.Session != m.status.Session {
		return 0, nil
	}
	leaving := m.status.Leaving
	if leaving && !m.record.Leaving {
		if err := a.Store.CloseNode(ctx, m.record); err != nil {
			return 0, err
		}
	}
	if err := a.tender.Empty(ctx, a.id, leaving); err != nil {
		return a.tendEvery() / 2, err
	}
	held, err := a.Store.NodeHoldings(ctx, a.id)
	if err == nil && leaving && held == (store.NodeHoldings{}) {
		_ = m.node.Direct(ctx, &pb.Direction{Session: m.status.Session, Release: true}) // it may end before it answers
	}
	return 0, err
}
