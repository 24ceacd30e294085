package sandbox

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// What Recover does for a single machine as it starts is done for a cluster's nodes again and again, while requests go on.
// A record is written before its guest is started, and changed before that is destroyed. So a guest is missing only if its
// record ran before the node was asked, and is a stray only if it has no record afterwards.

var _ fleet.Tender = (*Service)(nil)

const nodeLost = "its node stopped answering, and was given up"

// Evacuate implements fleet.Tender.
func (s *Service) Evacuate(ctx context.Context, record store.Node) error {
	awake, err := s.store.AwakeSandboxes(ctx, record.ID, "")
	return first(err, each(awake, func(sb store.Sandbox) (err error) {
		if sb.State == store.Running {
			c := lost(sb, contract.NodeLost, nodeLost)
			c.IfLost = record.ID
			_, err = s.apply(ctx, c)
		} else if s.fleet.Lost(record.ID) {
			err = s.attend(ctx, sb.ID)
		}
		return store.IgnoreStale(err)
	}))
}

type run struct {
	sandbox string
	epoch   int64
}

func runOf(r *nodev1.Run) run { return run{r.Ref.Sandbox, r.Ref.Epoch} }

func strays(runs []*nodev1.Run, placed []store.Placed) []*nodev1.Run {
	recorded := map[run]bool{}
	for _, p := range placed {
		recorded[run{p.ID, p.Epoch}], recorded[run{p.ID, p.Step.Epoch}] = true, true
	}
	return slices.DeleteFunc(slices.Clone(runs), func(r *nodev1.Run) bool { return recorded[runOf(r)] })
}

// Purge implements fleet.Tender. What has been deleted or halted meanwhile gets no network again.
func (s *Service) Purge(ctx context.Context, id string) error {
	runs, err := s.fleet.Node(id).List(ctx, &nodev1.ListRequest{})
	if err != nil {
		return err
	}
	awake, err := s.store.AwakeSandboxes(ctx, id, "")
	list, haltsErr := s.store.Halts(ctx, "")
	err = first(err, haltsErr)
	for _, sb := range awake {
		if over(sb) || slices.ContainsFunc(list, func(h store.Halt) bool { return halts(h, sb) }) {
			s.cutNetwork(ctx, sb)
		}
	}
	return first(err, s.destroyStrays(ctx, id, runs))
}

func (s *Service) destroyStrays(ctx context.Context, id string, runs []*nodev1.Run) error {
	if len(runs) == 0 {
		return nil
	}
	placed, err := s.store.Placed(ctx, id)
	if err != nil {
		return err
	}
	return each(strays(runs, placed), func(r *nodev1.Run) error { return s.fleet.Node(id).Destroy(ctx, r.Ref) })
}

// Reconcile implements fleet.Tender.
func (s *Service) Reconcile(ctx context.Context, id string, thorough bool) error {
	placed, err := s.store.Placed(ctx, id)
	if err != nil {
		return err
	}
	runs, err := s.fleet.Node(id).List(ctx, &nodev1.ListRequest{WithUsage: true})
	if err != nil {
		return err
	}
	onNode := map[run]*nodev1.Run{}
	for _, r := range runs {
		onNode[runOf(r)] = r
	}
	err = first(
		s.destroyStrays(ctx, id, strays(runs, placed)),
		each(placed, func(p store.Placed) error {
			return store.IgnoreStale(s.reconcileOne(ctx, p, onNode[run{p.ID, p.Epoch}], thorough))
		}),
		s.meterLazily(ctx, id, runs),
	)
	if _, busy := s.tidying.LoadOrStore(id, nil); !busy { // packing may take long
		s.wg.Go(func() {
			defer s.tidying.Delete(id)
			s.collector.Tend(s.ctx, id)
		})
	}
	return err
}

func (s *Service) reconcileOne(ctx context.Context, p store.Placed, r *nodev1.Run, thorough bool) error {
	if p.State != store.Running {
		if thorough && p.State != store.Starting && p.State != store.Resuming { // those others may be under way, and cannot be done twice
			return s.reschedule(ctx, p.ID, p.Revision, 0)
		}
		return nil
	}
	stuck := r.GetHeld() && time.Since(p.Since) > taskLease
	if r != nil && !thorough && !stuck && r.PolicyRevision >= p.History.Revision {
		return nil
	}
	sb, err := s.store.Sandbox(ctx, p.ID)
	if err != nil || sb.State != store.Running || sb.Epoch != p.Epoch {
		return err
	} else if r == nil {
		_, err = s.apply(ctx, lost(sb, contract.PlatformFault, "its node no longer had it"))
		return err
	} else if sb, err = s.conformOne(ctx, sb); err != nil { // the operator's ceiling may be a new one
		return err
	}
	if r.PolicyRevision < sb.History.Revision && !fault.Halted.Has(s.checkHalts(ctx, sb)) {
		err = s.enforceOnce(ctx, sb)
	}
	if stuck || thorough && len(sb.Contract.Services) > 0 && !r.Held {
		ctx, cancel := context.WithTimeout(ctx, 20*time.Second) // a guest must not hold up the rest
		defer cancel()
		_, _ = s.bind(ctx, sb, false) // one that stays held is found again
	}
	if thorough && time.Since(sb.Since) > time.Second {
		s.standIn(ctx, sb)
	}
	return err
}

// A reading of a guest's CPU time is stored once it has grown by so much, or the last is so old.
const worthMetering, meterAnyway = time.Second, 5 * time.Minute

type metered struct {
	cpu int64
	at  time.Time
}

// meterLazily spares the database the sandboxes that do next to nothing. A guest's whole count is stored as it ends.
func (s *Service) meterLazily(ctx context.Context, id string, runs []*nodev1.Run) error {
	known, _ := s.readings.Load(id)
	before, _ := known.(map[run]metered)
	after := make(map[run]metered, len(runs))
	var readings []store.Reading
	for _, r := range runs {
		last, has := before[runOf(r)]
		if !has {
			last.at = time.Now()
		}
		if r.CpuNanos > 0 && (r.CpuNanos-last.cpu > int64(worthMetering) || time.Since(last.at) > meterAnyway) {
			readings, last = append(readings, store.Reading{Sandbox: r.Ref.Sandbox, Epoch: r.Ref.Epoch, CPUNanos: r.CpuNanos}), metered{r.CpuNanos, time.Now()}
		}
		after[runOf(r)] = last
	}
	s.readings.Store(id, after)
	return s.addReadings(ctx, readings)
}

func (s *Service) addReadings(ctx context.Context, readings []store.Reading) error {
	slices.SortFunc(readings, func(a, b store.Reading) int { return strings.Compare(a.Sandbox, b.Sandbox) }) // the order of locks
	for some := range slices.Chunk(readings, 200) {
		if err := s.store.AddReadings(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

// Forgotten is what became of all that a lost node had.
type Forgotten struct{ Ended, Recovered, LostVolumes []string }

// Forget gives up waiting for a lost node. What has a copy in the bucket goes back to that, and the other sandboxes end.
func (s *Service) Forget(ctx context.Context, p tenant.Principal, nameOrID string) (done Forgotten, _ error) {
	n, err := s.fleet.Find(ctx, p, nameOrID)
	if err != nil {
		return done, err
	} else if !n.Lost {
		return done, fault.Conflict.Errorf("node %s is %s, and only one that is lost can be forgotten; `forkpen node drain %[1]s` empties it with no loss", n.Name, n.State)
	}
	var mu sync.Mutex
	forget := func(sb store.Sandbox) error {
		list, err := &done.Recovered, s.recoverLost(ctx, sb)
		if errors.Is(err, fleet.ErrLost) {
			c := ending(sb, p.Actor, contract.NodeLost, nodeLost, store.Now())
			c.IfLost, list = n.ID, &done.Ended
			if sb, err = s.apply(ctx, c); err == nil {
				_, err = s.finish(ctx, sb)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			*list = append(*list, sb.ID)
		}
		return store.IgnoreStale(err)
	}
	for err = s.fleet.Accepts(); err == nil; {
		var held store.NodeHoldings
		if held, err = s.store.NodeHoldings(ctx, n.ID); err != nil || held.Awake+held.Asleep == 0 {
			break
		} else if !s.fleet.Lost(n.ID) {
			return done, fault.Conflict.Errorf("node %s has come back, and keeps the rest", n.Name)
		}
		asleep, listErr := s.store.Sleepers(ctx, n.ID, time.Now().Add(time.Minute), maxArchived)
		err = first(listErr, s.Evacuate(ctx, n.Node), each(asleep, forget), ctx.Err())
	}
	if err == nil {
		done.LostVolumes, err = s.volumes.Unload(ctx, n.ID)
	}
	if err != nil {
		return done, err
	}
	return done, s.fleet.Drop(ctx, n.Node)
}

// expireApprovals ends those whose replica died while it held them.
func (s *Service) expireApprovals(ctx context.Context) error {
	if !s.fleet.Clustered() || !s.fleet.Tends("") {
		return nil
	}
	return s.approvals.Withdraw(ctx, store.ApprovalFilter{ExpiredBy: time.Now().Add(-time.Minute)})
}
