package cluster

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/flight"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/node"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// Guests are all that runs on a node. They are suspended when its Tenure begins.
type Guests interface {
	Suspend()
	Proceed()
}

// A Tenure is a node's hold on its lease. Its guests run only while it has that, and once
// a replica has made the records agree with them since it last did not.
type Tenure struct {
	roster *Roster
	guests Guests
	log    *slog.Logger
	// Released is closed once no record has anything on a node that is leaving.
	Released chan struct{}
	release  func()

	looking flight.Group
	looked  time.Time // by that

	// turning is held to suspend the guests or to let them proceed. Lock order: turning, then mu.
	turning sync.Mutex

	mu    sync.Mutex
	self  Member
	until time.Time // the end of the lease
	// heard is when a replica last asked, or there was none to ask. It is zero until the node is first admitted.
	heard             time.Time
	lapse             *time.Timer
	admitted, leaving bool
}

// NewTenure returns one that has no lease yet.
func NewTenure(roster *Roster, self Member, guests Guests, log *slog.Logger) *Tenure {
	t := &Tenure{roster: roster, guests: guests, log: log, self: self, Released: make(chan struct{})}
	t.self.Session, t.release = ident.New(), sync.OnceFunc(func() { close(t.Released) })
	t.lapse = time.AfterFunc(self.Term, t.expire)
	return t
}

// Renew extends the lease, and looks for the replicas.
func (t *Tenure) Renew(ctx context.Context) error {
	t.mu.Lock()
	if !t.heard.IsZero() && len(t.roster.Replicas()) == 0 {
		t.heard = time.Now()
	}
	self, began, unheard := t.self, time.Now(), !t.heard.IsZero() && time.Since(t.heard) > t.self.Term
	t.mu.Unlock()
	if unheard { // so no deadline and no halt would hold here, and nobody would give it up
		_, err := t.roster.Refresh(ctx, Replica)
		return errors.Join(errors.New("it is left to run out, since no replica reaches this node"), err)
	} else if err := t.roster.Announce(ctx, self); err != nil {
		return err
	}
	t.expire() // if the answer came too late, a replica may have seen it run out
	t.mu.Lock()
	t.until = began.Add(self.Term)
	t.lapse.Reset(time.Until(t.until))
	t.mu.Unlock()
	_, err := t.roster.Refresh(ctx, Replica)
	return err
}

// Run renews until ctx ends.
func (t *Tenure) Run(ctx context.Context) {
	defer t.lapse.Stop()
	KeepRenewing(ctx, t.self.RenewEvery(), t.Renew, t.log)
}

// KeepRenewing calls renew at an interval, and sooner after a failure, until ctx ends.
func KeepRenewing(ctx context.Context, every time.Duration, renew func(context.Context) error, log *slog.Logger) {
	for failing, wait := false, every; ; {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		err := renew(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("renew the lease", "err", err)
		}
		if failing, wait = err != nil, every; failing {
			wait = every / 8
		}
	}
}

// held requires t.mu. Both clocks must say so, since the steady one may stand still with a suspended machine.
func (t *Tenure) held() bool {
	return time.Now().Before(t.until) && time.Now().Before(t.until.Round(0))
}

// expire begins a new session if the lease has run out.
func (t *Tenure) expire() {
	t.mu.Lock()
	over, was := !t.until.IsZero() && !t.held(), t.admitted
	if over {
		t.self.Session, t.until, t.admitted = ident.New(), time.Time{}, false
	}
	t.mu.Unlock()
	if !over {
		return
	} else if was {
		t.log.Error("the lease has run out, so all sandboxes are frozen until a replica admits this node again")
	}
	go func() { // renewing must not wait for it
		t.turning.Lock()
		defer t.turning.Unlock()
		if t.Admitted() != nil {
			t.guests.Suspend()
		}
	}()
}

var errUnadmitted = fault.Unavailable.Retryf(2*time.Second, "%w: it has lost its lease, or has not been admitted yet; try again", node.ErrAway)

// Direct implements remote.Membership.
func (t *Tenure) Direct(d *pb.Direction) error {
	t.turning.Lock()
	defer t.turning.Unlock()
	current := func() bool { return d.Session == t.self.Session && t.held() }
	t.mu.Lock()
	ok, admit, release := current(), d.Admit && !t.admitted, d.Release && t.leaving
	t.mu.Unlock()
	if !ok {
		return errUnadmitted
	} else if release {
		t.release()
	}
	if admit {
		t.guests.Proceed()
		t.mu.Lock()
		defer t.mu.Unlock()
		t.admitted, t.heard = current(), time.Now() // or else expire is about to suspend them again
		t.log.Info("admitted to the cluster", "node", t.self.ID)
	}
	return nil
}

// Admitted implements remote.Membership.
func (t *Tenure) Admitted() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.admitted || !t.held() {
		return errUnadmitted
	}
	return nil
}

// Describe implements remote.Membership. A node with no lease has no session.
func (t *Tenure) Describe(s *pb.Status) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.heard.IsZero() {
		t.heard = time.Now()
	}
	if s.Leaving = t.leaving; t.held() {
		s.Session, s.Admitted = t.self.Session, t.admitted
	}
}

// Ready reports whether the node takes sandboxes.
func (t *Tenure) Ready() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.admitted && t.held() && !t.leaving
}

// Leave asks the replicas to move everything away.
func (t *Tenure) Leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leaving = true
}

// Replicas returns their URLs, in this node's own order. With afresh it looks for them, unless it has just done so.
func (t *Tenure) Replicas(ctx context.Context, afresh bool) (urls []string) {
	if afresh {
		_ = t.looking.Do(ctx, "", func(ctx context.Context) (err error) { // or else those that are known are tried again
			if time.Since(t.looked) > 250*time.Millisecond {
				_, err = t.roster.Refresh(ctx, Replica)
				t.looked = time.Now()
			}
			return err
		})
	}
	for _, m := range Ranked(t.roster.Replicas(), t.self.ID) {
		urls = append(urls, m.URL)
	}
	return urls
}

// Ranked sorts members into an order that is a key's own, and that stays as others come and go. Those that ail are last.
func Ranked(members []Member, key string) []Member {
	rank := func(m Member) uint64 {
		if m.Ailing {
			return math.MaxUint64
		}
		h := fnv.New64a()
		_, _ = h.Write([]byte(m.Name + " " + key)) // never fails
		sum := h.Sum64()
		return (sum ^ sum>>29) * 0x9e3779b97f4a7c15
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(rank(a), rank(b)) })
	return members
}
