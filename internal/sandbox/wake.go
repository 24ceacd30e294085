package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// WakeOptions say how a sandbox is woken.
type WakeOptions struct {
	// FilesOnly boots a paused sandbox afresh. Its memory is dropped once that has worked.
	FilesOnly bool
	// NoMounts takes all mounts out of its contract, for when one is gone. It implies FilesOnly.
	NoMounts bool
	// Timeout gives a new deadline to one that lives by them, and OnTimeout a new end to that.
	Timeout   time.Duration
	OnTimeout string

	// snapshot, if set, takes the place of all that the sandbox has.
	snapshot *store.Snapshot
	// impatient does not wait for a node to have room.
	impatient bool
}

// Wake resumes or starts a sandbox, whatever its contract says of requests.
// changed is false if it was running. After an error it is as it was.
func (s *Service) Wake(ctx context.Context, p tenant.Principal, idOrName string, o WakeOptions) (_ store.Sandbox, changed bool, _ error) {
	sb, err := s.find(ctx, p, tenant.Run, idOrName)
	if err = first(checkTimeout(o.Timeout), err); err != nil {
		return sb, false, err
	}
	if o.OnTimeout == contract.Pause && sb.Contract.HasGPUs() {
		return sb, false, errNoPause(sb)
	}
	sb, err = s.whenSettled(ctx, sb, func(sb store.Sandbox) (store.Sandbox, error) {
		if changed = asleep(sb); !changed {
			s.touch(ctx, sb)
			return sb, nil
		}
		return s.resume(ctx, sb, p.Actor, o)
	})
	return sb, changed, err
}

// touch uses a sandbox that runs, which thaws one that is frozen for being idle.
func (s *Service) touch(ctx context.Context, sb store.Sandbox) {
	if sb.Contract.State.Idle.Then != contract.Pause {
		return
	}
	if stream, err := s.on(sb).Open(ctx, &nodev1.OpenRequest{Ref: ref(sb)}); err == nil {
		_ = stream.Close()
	}
}

// awake returns a sandbox once it runs. Of many callers one wakes it, and the others wait.
func (s *Service) awake(ctx context.Context, sb store.Sandbox, actor string) (store.Sandbox, error) {
	return s.whenSettled(ctx, sb, func(sb store.Sandbox) (store.Sandbox, error) {
		switch wake := sb.Contract.State.Wake; {
		case sb.State == store.Running:
			return sb, nil
		case moving(sb):
		case wake == contract.WakeNever || wake == contract.WakePaused && sb.State == store.Stopped:
			return sb, fault.Asleep.Errorf("sandbox %s is %s, and its contract lets no request wake it; `forkpen resume %[1]s` does", sb.ID, sb.State)
		}
		return s.resume(ctx, sb, actor, WakeOptions{})
	})
}

// Rollback makes a sandbox what a snapshot was, with its memory unless
// filesOnly. It keeps its ID, its contract and its volumes, and runs afterwards.
// After an error it is as it was. With no snapshot named, it goes back to its parent.
func (s *Service) Rollback(ctx context.Context, p tenant.Principal, idOrName, snapshot string, filesOnly bool) (store.Sandbox, error) {
	sb, err := s.findInTurn(ctx, p, idOrName)
	if err != nil {
		return sb, err
	}
	if snapshot = cmp.Or(snapshot, sb.Parent); snapshot == "" {
		return sb, fault.Conflict.Errorf("sandbox %s has no snapshot to go back to; `forkpen snapshot create` takes one", sb.ID)
	}
	snap, err := s.usableSnapshot(ctx, p, snapshot)
	if err != nil {
		return sb, err
	}
	if snap.Image != sb.Image {
		return sb, fault.Conflict.Errorf("snapshot %s is of another template, or another build of it; create a new sandbox from it", snap.ID)
	}
	if err := checkFits(snap, sb.Contract, snap.Memory && !filesOnly); err != nil {
		return sb, err
	}
	return s.whenSettled(ctx, sb, func(sb store.Sandbox) (store.Sandbox, error) {
		return s.resume(ctx, sb, p.Actor, WakeOptions{FilesOnly: filesOnly, snapshot: &snap})
	})
}

func stepRef(sb store.Sandbox) *nodev1.Ref { return &nodev1.Ref{Sandbox: sb.ID, Epoch: sb.Step.Epoch} }

// resume gives a sandbox at rest a new guest. Until that has worked, all that it has stays.
func (s *Service) resume(ctx context.Context, sb store.Sandbox, actor string, o WakeOptions) (store.Sandbox, error) {
	memory := sb.State == store.Paused && !o.FilesOnly && !o.NoMounts
	// A VM writes to its disk as it boots, so the memory that fits that must be gone before.
	if sb.State == store.Paused && !memory && o.snapshot == nil && sb.Disk != "" && sb.Contract.IsVM() {
		var err error
		if sb, err = s.dropMemory(ctx, sb, actor); err != nil {
			return sb, err
		}
	}
	event := store.Event{Type: "sandbox.resuming", Actor: actor, Fields: map[string]string{}}
	was := sb
	sb.Step = store.Step{Epoch: sb.Revision + 1, Was: sb.State, Moving: moving(sb), Archived: sb.Node == ""} // no epoch is ever used twice
	if o.snapshot != nil {
		memory, sb.Step.Capture, event.Fields["snapshot"] = o.snapshot.Memory && !o.FilesOnly, o.snapshot.Capture, o.snapshot.ID
	}
	if sb.Disk != "" && (o.snapshot != nil || sb.Step.Archived) {
		sb.Step.Disk = ident.New()
	}
	sb.State, event.Fields["memory"] = store.Resuming, fmt.Sprint(memory)
	admit, err := s.admitAgain(ctx, &sb, o.NoMounts)
	if err == nil {
		sb, err = s.intendResume(ctx, was, store.Change{Sandbox: sb, Event: event, Admit: admit}, memory, o)
	}
	if err != nil {
		return sb, err
	}
	return carryOut(ctx, s, func(ctx context.Context) (store.Sandbox, error) {
		running, err := s.finishResume(ctx, sb, memory, o)
		if err == nil || ctx.Err() != nil {
			return running, err
		}
		elsewhere := s.shunned(sb, err) && errors.Is(err, node.ErrClosed) && sb.Step.Was != store.Running
		if o.snapshot != nil {
			err = s.explainSnapshot(ctx, *o.snapshot, err)
		} else if fault.Unrestorable.Has(err) {
			err = fmt.Errorf("resume sandbox %s: %w; `forkpen start --files %[1]s` boots it from its files", sb.ID, err)
		} else if errors.Is(err, node.ErrFolder) {
			err = fmt.Errorf("wake sandbox %s: %w; `forkpen start --no-mounts %[1]s` boots it with no mounts", sb.ID, err)
		} else {
			err = fmt.Errorf("wake sandbox %s: %w", sb.ID, err)
		}
		if undoErr := s.persist("undo a failed resume of sandbox "+sb.ID, func() error { return s.undoResume(ctx, sb, err.Error()) }); errors.Is(undoErr, store.ErrStale) {
			err = undoErr // something else has happened to it, which the caller should look at
		} else if undoErr == nil && elsewhere {
			err = store.ErrStale
		}
		return sb, err
	})
}

// intendResume commits the intent, on a node that has room. If that is another, the sandbox only leaves its own, and this is store.ErrStale.
func (s *Service) intendResume(ctx context.Context, was store.Sandbox, c store.Change, memory bool, o WakeOptions) (sb store.Sandbox, err error) {
	if c.Due = store.Now().Add(s.startLease()); was.State == store.Running {
		return s.apply(ctx, c)
	}
	want, mounts := wantOf(was), was.Contract.Mounts
	if want.Home = was.Node; memory && o.snapshot != nil {
		want.Machine = o.snapshot.Machine
	} else if memory {
		want.Machine = was.History.Machine
	}
	if want.Impatient = o.impatient; o.NoMounts {
		mounts = nil
	}
	// With no other node to go to, it must not wait for room on one that is away.
	if err := s.fleet.Away(was.Node); err != nil {
		return was, fmt.Errorf("wake sandbox %s: %w", was.ID, err)
	}
	err = s.place(ctx, was.Tenant, mounts, &want, func(at fleet.Spot) (err error) {
		if was.Node != "" && was.Node != at.Node {
			return cmp.Or(s.archive(ctx, was), store.ErrStale)
		}
		c.Sandbox.Node, c.Due = at.Node, store.Now().Add(s.startLease())
		sb, err = s.apply(ctx, s.reserving(c, mounts))
		return err
	})
	return sb, err
}

func (s *Service) finishResume(ctx context.Context, sb store.Sandbox, memory bool, o WakeOptions) (_ store.Sandbox, err error) {
	ctx, done := telemetry.Begin(ctx, "resume")
	defer done(&err)
	telemetry.About(ctx, sb.ID)
	// Checked after the intent is there, so that Drain either sees it or is seen.
	if s.draining.Load() {
		return sb, errDraining
	} else if err := s.checkHalts(ctx, sb); err != nil { // and the same for a halt
		return sb, err
	}
	setup, err := s.store.Setup(ctx, sb.ID)
	if err != nil {
		return sb, err
	}
	next := sb
	next.Epoch, next.Disk = sb.Step.Epoch, cmp.Or(sb.Step.Disk, sb.Disk)
	if o.NoMounts {
		next.Contract.Mounts = nil
	}
	req, _, err := s.startRequest(ctx, next, setup)
	if err != nil {
		return sb, err
	}
	req.Capture, req.Memory, req.NewDisk, req.Replaces = cmp.Or(sb.Step.Capture, sb.Capture), memory, sb.Step.Disk != "", sb.Step.Was == store.Running
	var copied store.Copy
	if sb.Step.Archived && sb.Disk != "" && o.snapshot == nil {
		if copied, err = s.copyOf(ctx, sb); err != nil {
			return sb, err
		} else if req.DiskFrom, copied.AsOf = copied.Capture, store.Now(); !memory {
			req.Capture = ""
		}
	}
	// Saved memory fits its disk only as that was. So nothing may run until the
	// record no longer offers that memory, not even after a power cut.
	held := sb.Step.Was == store.Paused && sb.Disk != "" && !req.NewDisk
	if held {
		req.Setup = nil
	}
	started, err := s.boot(ctx, sb, req)
	if err != nil {
		return sb, err
	}

	next.State, next.Step, next.Capture, next.Detail, next.Since = store.Running, store.Step{}, "", "", store.Now()
	next.Pooled, next.LimitsEnforced, next.Quota = false, started.LimitsEnforced, cmp.Or(started.Quota, sb.Quota)
	ranUnder(&next.History, started)
	next.Contract.State.OnTimeout = cmp.Or(o.OnTimeout, sb.Contract.State.OnTimeout)
	if untimed := sb.Deadline.Equal(budgetEnd(sb)); o.Timeout > 0 && !untimed || untimed && sb.Lease > 0 && !sb.Step.Moving {
		next.Deadline = capped(sb, next.Since.Add(cmp.Or(o.Timeout, sb.Lease)))
	}
	c := store.Change{Sandbox: next, Event: store.Event{Type: "sandbox.resumed", Actor: serverActor, Fields: map[string]string{"runtime": started.Runtime}}, Due: due(next), Unmounted: o.NoMounts, Copy: copied}
	if o.snapshot != nil {
		c.Sandbox.Parent, c.Parent, c.Event.Type = o.snapshot.ID, o.snapshot.ID, "sandbox.rolled_back"
	}
	if next, err = s.apply(ctx, c); err != nil {
		if next, _ = s.store.Sandbox(ctx, sb.ID); next.Epoch != sb.Step.Epoch { // or else only the answer was lost
			return sb, err
		}
	}
	// From here on there is no way back.
	if req.Replaces {
		// Before the reply: the old guest still has the volumes, and the callers that it had.
		_ = s.persist("destroy the guest that a rollback replaced in sandbox "+sb.ID, func() error { return s.on(sb).Destroy(ctx, ref(sb)) })
	}
	if sb.Disk != "" {
		_ = s.persist("finish waking sandbox "+sb.ID, func() (err error) {
			if err = s.store.Sync(); err == nil && held {
				started.HookFailure, err = s.bind(ctx, next, true)
			}
			return err
		})
	}
	s.woken(next, memory, started.HookFailure)
	if session := s.session(next, serverActor); !memory {
		if err := session.awaitReady(ctx, setup, io.Discard); err != nil { // it must wake all the same, to be mended
			session.record("hook.failed", serverActor, map[string]string{"detail": plain.Short(err.Error(), 500)})
		}
	}
	s.releaseLater(sb.Node, collect.Capture(sb.Capture), collect.Capture(sb.Step.Capture), collect.Disk(sb.Disk))
	return next, nil
}

// undoResume puts a sandbox back as it was before the intent to resume it. The
// guest goes first: a workspace must never have two.
func (s *Service) undoResume(ctx context.Context, sb store.Sandbox, why string) error {
	if now, err := s.store.Sandbox(ctx, sb.ID); err != nil || now.Epoch == sb.Step.Epoch {
		return cmp.Or(err, store.ErrStale) // it has worked after all
	}
	if err := s.on(sb).Destroy(ctx, stepRef(sb)); err != nil {
		return err
	}
	next := sb
	if next.State, next.Step = sb.Step.Was, (store.Step{Moving: sb.Step.Moving}); sb.Step.Archived {
		next.Node = ""
	}
	c := store.Change{Sandbox: next, Event: store.Event{Type: "sandbox.resume_failed", Actor: serverActor, Fields: map[string]string{"detail": why}}, Due: due(next)}
	if next.State == store.Running && !s.runs(ctx, sb) {
		c = s.vanished(next, "it ended while it was being rolled back")
	} else if moving(next) {
		c.Due = store.Now().Add(retryMove)
	}
	_, err := s.applyBack(ctx, c)
	_ = s.collector.Release(ctx, sb.Node, collect.Capture(sb.Step.Capture), collect.Disk(sb.Step.Disk)) // which notes a failure, and tries again
	return err
}
