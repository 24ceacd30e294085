package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// SleepOptions say how a sandbox is put to sleep.
type SleepOptions struct {
	// Memory pauses it. Without, it is stopped.
	Memory bool
	// Untimed drops its deadline, which otherwise passes in its sleep too.
	Untimed bool
}

// Sleep pauses or stops a sandbox, and returns once what it keeps is synced
// and it holds no process. Stopping a paused one drops its memory. changed is
// false if there was nothing to do. After an error it still runs.
func (s *Service) Sleep(ctx context.Context, p tenant.Principal, idOrName string, o SleepOptions) (_ store.Sandbox, changed bool, _ error) {
	sb, err := s.find(ctx, p, tenant.Run, idOrName)
	if err != nil {
		return sb, false, err
	}
	return s.sleep(ctx, sb, p.Actor, "it was asked to", o)
}

func (s *Service) sleep(ctx context.Context, sb store.Sandbox, actor, why string, o SleepOptions) (_ store.Sandbox, changed bool, err error) {
	sb, err = s.whenSettled(ctx, sb, func(sb store.Sandbox) (_ store.Sandbox, err error) {
		switch {
		case sb.State == store.Running && o.Memory && sb.Contract.HasGPUs():
			return sb, errNoPause(sb)
		case sb.State == store.Paused && !o.Memory:
			changed = true
			return s.dropMemory(ctx, sb, actor)
		case moving(sb):
			if sb.Step, sb.Detail, changed = (store.Step{}), why, true; o.Untimed {
				sb.Deadline = budgetEnd(sb)
			}
			return s.apply(ctx, store.Change{Sandbox: sb, Event: store.Event{Type: "sandbox." + string(sb.State), Actor: actor}, Due: due(sb)})
		case sb.State != store.Running:
			return sb, nil
		}
		if sb, err = s.apply(ctx, sleeping(sb, actor, o.Memory, why, store.Step{Untimed: o.Untimed}, store.Now().Add(taskLease))); err != nil {
			return sb, err
		}
		changed = true // also if its task is the one to finish that
		return carryOut(ctx, s, func(ctx context.Context) (store.Sandbox, error) { return s.finishSleep(ctx, sb) })
	})
	return sb, changed, err
}

// sleeping is the change that records the intent to pause or to stop.
func sleeping(sb store.Sandbox, actor string, memory bool, why string, step store.Step, due time.Time) store.Change {
	if sb.State, sb.Detail, sb.Step = store.Stopping, why, step; memory {
		sb.State = store.Pausing
	}
	if memory || sb.Disk == "" {
		sb.Step.Capture = ident.New() + "/" + ident.New() // it shares with no other
	}
	return store.Change{Sandbox: sb, Event: store.Event{Type: "sandbox." + string(sb.State), Actor: actor, Fields: map[string]string{"detail": why}}, Due: due}
}

const diskFailed = "a disk of its lost writes or became read-only, because the server's own was full or failed; the next start mends it, with all that was synced"

const unflushed = "its kernel would not write out its cache, so it keeps what it would have after a power cut"

// lost is the change for a sandbox whose guest has ended by itself. A workspace keeps its files.
func lost(sb store.Sandbox, cause contract.Cause, detail string) store.Change {
	sb.History.Severed = sb.History.Severed || cause == contract.NodeLost
	c := cutShort(sb, serverActor, cause, detail)
	c.Lost = cause.IsOurs()
	return c
}

// cutShort is the change that ends a sandbox that is awake or, for a workspace, stops it.
func cutShort(sb store.Sandbox, actor string, cause contract.Cause, detail string) store.Change {
	if sb.Disk == "" || sb.State == store.Starting {
		return ending(sb, actor, cause, detail, store.Now())
	}
	c := sleeping(sb, actor, false, detail, store.Step{}, store.Now())
	c.Event.Fields["cause"] = string(cause)
	return c
}

// finishSleep may be repeated, also at once. If it returns with the intent
// still standing, the sandbox's task tries again.
func (s *Service) finishSleep(ctx context.Context, sb store.Sandbox) (_ store.Sandbox, err error) {
	ctx, done := telemetry.Begin(ctx, "sleep")
	defer done(&err)
	telemetry.About(ctx, sb.ID)
	step, verb, next := sb.Step, "stop", sb
	if next.State = store.Stopped; sb.State == store.Pausing {
		verb, next.State = "pause", store.Paused
	}
	saved, err := s.on(sb).Save(ctx, &nodev1.SaveRequest{Ref: ref(sb), Capture: step.Capture, Memory: sb.State == store.Pausing, Sleep: true, IfIdle: step.IfIdle})
	if err == nil {
		if next.Saved, next.Capture, next.Step, next.Since = saved.Size, step.Capture, (store.Step{Moving: step.Moving}), store.Now(); step.Untimed {
			next.Deadline = budgetEnd(next)
		}
		event := store.Event{Type: "sandbox." + string(next.State), Actor: serverActor}
		if saved.DiskFailed {
			next.Detail, event.Fields = diskFailed, map[string]string{"detail": diskFailed}
		} else if saved.Unflushed {
			next.Detail, event.Fields = unflushed, map[string]string{"detail": unflushed}
		}
		return s.apply(ctx, store.Change{Sandbox: next, Event: event, Due: due(next), Sync: true})
	}
	if errors.Is(err, node.ErrUnknown) {
		err = fault.Unavailable.Errorf("its guest ended while it was being saved")
	}
	err = fmt.Errorf("%s sandbox %s: %w", verb, sb.ID, err)
	if ctx.Err() != nil || errors.Is(err, node.ErrUnfinished) || errors.Is(err, node.ErrAway) {
		return sb, err
	}

	c := s.vanished(sb, "it ended while it was being saved")
	if step.Overdue && errors.Is(err, node.ErrRestless) {
		c = sleeping(sb, serverActor, false, sb.Detail+", and "+node.ErrRestless.Error()+" for a pause", store.Step{Untimed: step.Untimed}, store.Now())
	} else if s.runs(ctx, sb) {
		next.State, next.Step, next.Detail = store.Running, store.Step{}, ""
		c = store.Change{Sandbox: next, Event: store.Event{Type: "sandbox.awake", Actor: serverActor, Fields: map[string]string{"detail": err.Error()}}, Due: due(next)}
		if retry := store.Now().Add(taskLease); !c.Due.IsZero() && c.Due.Before(retry) && step.Untimed && !c.Due.Equal(budgetEnd(next)) {
			c.Due = capped(next, retry) // it may be the deadline that has just failed
		}
		err = fmt.Errorf("%w; it is still running", err)
	}
	next, applyErr := s.applyBack(ctx, c)
	switch {
	case applyErr != nil:
		return sb, applyErr
	case over(next):
		return next, endedError(next)
	case next.State == store.Running:
		s.releaseIfHeld(next)
	}
	if errors.Is(err, node.ErrInUse) {
		return next, nil
	}
	return next, err
}

// releaseIfHeld thaws a sandbox that an earlier server left frozen.
func (s *Service) releaseIfHeld(sb store.Sandbox) {
	runs, _ := s.on(sb).List(s.ctx, &nodev1.ListRequest{})
	for _, r := range runs {
		if r.Held && r.Ref.Sandbox == sb.ID && r.Ref.Epoch == sb.Epoch {
			s.wg.Go(func() { s.rebind(sb) })
		}
	}
}

// dropMemory makes a paused sandbox a stopped one.
func (s *Service) dropMemory(ctx context.Context, sb store.Sandbox, actor string) (store.Sandbox, error) {
	unwanted := collect.Memory(sb.Capture)
	if sb.State, sb.Step = store.Stopped, (store.Step{}); sb.Disk != "" {
		unwanted, sb.Capture = collect.Capture(sb.Capture), ""
	} else if files, err := s.on(sb).Save(ctx, &nodev1.SaveRequest{Ref: ref(sb), Capture: sb.Capture}); err == nil {
		sb.Saved = files.Size // they are saved already, so that has only measured them
	}
	sb, err := s.apply(ctx, store.Change{Sandbox: sb, Event: store.Event{Type: "sandbox.stopped", Actor: actor}, Due: due(sb), Sync: true})
	if err == nil {
		_ = s.collector.Release(context.WithoutCancel(ctx), sb.Node, unwanted) // which notes a failure, and tries again
	}
	return sb, err
}
