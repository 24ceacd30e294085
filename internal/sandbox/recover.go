package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// Recover makes the records and a single machine agree after a restart, and starts
// the service's own work. It must come after the node's waiting reports, and
// before any request.
func (s *Service) Recover(ctx context.Context) error {
	only := s.fleet.Only()
	runs, err := s.fleet.Node(only).List(ctx, &nodev1.ListRequest{})
	if err != nil {
		return err
	}
	// Those that sleep need nothing, however many they are.
	awake, err := s.store.AwakeSandboxes(ctx, only, "")
	if err != nil {
		return err
	}
	onNode := map[run]*nodev1.Run{}
	for _, r := range runs {
		onNode[runOf(r)] = r
	}
	unrecorded := maps.Clone(onNode)
	for _, sb := range awake {
		delete(unrecorded, run{sb.ID, sb.Epoch})
	}
	unfinished, unreadyErr := s.store.DropUnready(ctx, only)

	// One sandbox that cannot be cleared away must not keep the server down.
	err = first(
		unreadyErr,
		s.approvals.Withdraw(ctx, store.ApprovalFilter{Node: only}),
		each(slices.Collect(maps.Values(unrecorded)), func(r *nodev1.Run) error { return s.fleet.Node(only).Destroy(ctx, r.Ref) }),
		each(awake, func(sb store.Sandbox) error { return s.recoverOne(ctx, sb, onNode[run{sb.ID, sb.Epoch}]) }),
	)
	if err != nil {
		s.log.Error("recover", "err", err)
	}
	s.wg.Go(func() { _ = s.collector.ReleaseSnapshots(s.ctx, only, unfinished) }) // which notes a failure, and tries again
	s.Begin()
	return ctx.Err()
}

// Begin starts the service's own work. In a cluster that is all there is to do as a replica starts.
func (s *Service) Begin() {
	s.wg.Go(s.runTasks)
	s.wg.Go(s.watch)
	s.wg.Go(func() { s.collector.Run(s.ctx) })
	if s.fleet.Clustered() {
		s.wg.Go(func() { s.fleet.Run(s.ctx, s) })
	}
}

// recoverOne takes a sandbox to a state of rest. run is nil if the node has no guest for it.
func (s *Service) recoverOne(ctx context.Context, sb store.Sandbox, run *nodev1.Run) (err error) {
	if sb.Echo[echoBuild] != "" && sb.State == store.Running {
		_, err = s.end(ctx, sb, serverActor, contract.Deleted, buildEnded)
		return err
	}
	if run != nil && sb.State == store.Running {
		sb, err = s.conformOne(ctx, sb) // the operator's ceiling may be a new one
	}
	if run != nil && err == nil && !fault.Halted.Has(s.checkHalts(ctx, sb)) && !over(sb) {
		_ = s.enforce(sb)
	} else if run != nil {
		s.cutNetwork(ctx, sb)
	}
	if sb.State == store.Running && run == nil {
		_, err = s.apply(ctx, lost(sb, contract.PlatformFault, "it was not on the machine when the server started"))
	}
	// A step may lead to another: a save whose guest has gone, to a stop or an end.
	for id, again := sb.ID, true; again && err == nil; again = !atRest(sb) || sb.State == store.Ending {
		if err = s.attend(ctx, id); err == nil {
			sb, err = s.store.Sandbox(ctx, id)
		}
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if now := store.Now(); err == nil && sb.State == store.Running && run != nil {
		s.wg.Go(func() {
			if run.Held || len(sb.Contract.Services) > 0 {
				s.rebind(sb)
			}
			s.session(sb, serverActor).followEarlier(s.ctx, now)
		})
	}
	return err
}

// rebind finishes a resume, a snapshot or a change of services that the last server had begun.
func (s *Service) rebind(sb store.Sandbox) {
	_ = s.persist("thaw sandbox "+sb.ID, func() error {
		_, err := s.bind(s.ctx, sb, false)
		return err
	})
}

var _ node.Control = (*Service)(nil)

// Report implements node.Control.
func (s *Service) Report(ctx context.Context, nodeID string, reports []*nodev1.Report) (int64, error) {
	for _, r := range reports {
		var change *store.Change
		err := s.store.TakeReport(ctx, nodeID, r.Seq, r.Ref.GetSandbox(), func(sb store.Sandbox) (_ *store.Change, event *store.Event) {
			if sb.Node == nodeID {
				change, event = reported(sb, r)
			}
			return change, event
		})
		if err != nil {
			return 0, err
		}
		if change != nil {
			s.applied(*change)
		}
	}
	return s.store.LastReport(ctx, nodeID)
}

// reported says what a report does to a record.
func reported(sb store.Sandbox, r *nodev1.Report) (*store.Change, *store.Event) {
	if sb.State == store.Resuming && sb.Step.Epoch == r.Ref.Epoch && r.GetEnded() != nil {
		// This makes the resume lose its race, and has it undone.
		return &store.Change{Sandbox: sb, Event: store.Event{Type: "sandbox.guest_lost", Actor: serverActor, Fields: map[string]string{"detail": r.GetEnded().Detail}}, Due: store.Now()}, nil
	} else if sb.Epoch != r.Ref.Epoch {
		return nil, nil
	}
	// In a state of intent, whoever carries that out finds what has become of the guest.
	running := sb.State == store.Running
	switch what := r.What.(type) {
	case *nodev1.Report_Ended:
		if running || sb.State == store.Starting {
			return new(lost(sb, contract.Cause(what.Ended.Cause), what.Ended.Detail)), nil
		}
	case *nodev1.Report_Idle:
		idle := sb.Contract.State.Idle
		if why := fmt.Sprintf("it was idle for %s", idle.After); running && idle.Then == contract.Delete {
			return new(ending(sb, serverActor, contract.TimedOut, why, store.Now())), nil
		} else if running {
			return new(sleeping(sb, serverActor, idle.Then == contract.Pause, why, store.Step{IfIdle: true}, store.Now())), nil
		}
	case *nodev1.Report_Frozen:
		if running {
			return nil, &store.Event{Type: "sandbox.frozen", Actor: serverActor, Fields: map[string]string{"detail": fmt.Sprintf("it was idle for %s", sb.Contract.State.Idle.After)}}
		}
	case *nodev1.Report_Overfull:
		if running {
			why := fmt.Sprintf("a disk that it writes to grew past its watched quota of %s, or too deep to be measured; start it, and remove files", contract.Size(what.Overfull.Quota))
			return new(sleeping(sb, serverActor, false, why, store.Step{}, store.Now())), nil
		}
	case *nodev1.Report_DiskFailed:
		if running {
			return new(sleeping(sb, serverActor, false, diskFailed, store.Step{}, store.Now())), nil
		}
	case *nodev1.Report_Reclaimed:
		return nil, &store.Event{Type: "process.out_of_memory", Actor: serverActor, Fields: map[string]string{
			"pid": fmt.Sprint(what.Reclaimed.Pid), "name": what.Reclaimed.Name, "limit": sb.Contract.Resources.Memory.String(),
		}}
	}
	return nil, nil
}
