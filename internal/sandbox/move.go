package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// In a cluster a sandbox goes from one node to another asleep, through the bucket.

// moving reports whether a sandbox sleeps only on its way to another node.
func moving(sb store.Sandbox) bool { return asleep(sb) && sb.Step.Moving }

// archive takes a sandbox that sleeps off its node. It is store.ErrStale if that has changed meanwhile.
func (s *Service) archive(ctx context.Context, sb store.Sandbox) error {
	return s.archiving.Do(ctx, fmt.Sprintln(sb.ID, sb.State, sb.Epoch, sb.Node), func(ctx context.Context) error {
		if err := s.fleet.Accepts(); err != nil {
			return err
		} else if s.fleet.Lost(sb.Node) {
			return s.recoverLost(ctx, sb)
		}
		err := s.archiveOnce(ctx, sb)
		if now, _ := s.store.Sandbox(ctx, sb.ID); err != nil && now.ID != "" && !sleepsOn(sb, now) {
			err = store.ErrStale // and what it had may have gone for that
		}
		ctx = context.WithoutCancel(ctx)
		if err == nil && sb.Capture != "" {
			_ = s.on(sb).Remove(ctx, &nodev1.Object{Kind: nodev1.Object_KIND_CAPTURE, Id: sb.Capture}) // or else a sweep does
		}
		if err == nil || errors.Is(err, store.ErrStale) {
			_ = s.collector.Release(ctx, sb.Node, collect.Capture(sb.Capture), collect.Disk(sb.Disk)) // which notes a failure, and tries again
			return err
		}
		return fmt.Errorf("move sandbox %s off its node: %w", sb.ID, err)
	})
}

// sleepsOn reports whether a sandbox has slept all along, whatever else has changed: a client may move its deadline more often than it can be archived.
func sleepsOn(was, now store.Sandbox) bool {
	return now.State == was.State && now.Node == was.Node && now.Epoch == was.Epoch && now.Capture == was.Capture && now.Disk == was.Disk
}

func (s *Service) archiveOnce(ctx context.Context, sb store.Sandbox) (err error) {
	if sb.Capture != "" {
		_, err = s.on(sb).Archive(ctx, &nodev1.ArchiveRequest{Capture: sb.Capture})
	}
	if err == nil && sb.State == store.Stopped {
		err = s.collector.Release(ctx, "", collect.Memory(sb.Capture)) // an earlier try may have had that
	}
	commit := func(c store.Copy) error {
		now, err := s.store.Sandbox(ctx, sb.ID)
		if err == nil && !sleepsOn(sb, now) {
			err = store.ErrStale
		} else if err == nil {
			_, err = s.apply(ctx, store.Change{Sandbox: offNode(now), Event: store.Event{Type: "sandbox.archived", Actor: serverActor}, Due: due(now), Copy: c})
		}
		return err
	}
	if err != nil {
		return err
	} else if sb.Disk == "" {
		return commit(store.Copy{})
	}
	return s.copies.Make(ctx, sb.Node, store.DueDisk{Tenant: sb.Tenant, Subject: sb.ID, Disk: sb.Disk}, false, commit)
}

// offNode gives a workspace a disk that is nowhere, so that the one it leaves is garbage.
func offNode(sb store.Sandbox) store.Sandbox {
	if sb.Node = ""; sb.Disk != "" {
		sb.Disk = ident.New()
	}
	return sb
}

// copyOf returns that of an archived workspace's disk.
func (s *Service) copyOf(ctx context.Context, sb store.Sandbox) (store.Copy, error) {
	c, err := s.store.LastCopy(ctx, sb.ID)
	if err == nil && c.Capture == "" {
		err = fault.Damaged.Errorf("its disk has no copy in the bucket")
	}
	return c, err
}

// recoverLost takes a workspace that sleeps on a lost node back to the last copy of its disk. Anything else is fleet.ErrLost.
func (s *Service) recoverLost(ctx context.Context, sb store.Sandbox) error {
	c, err := s.store.LastCopy(ctx, sb.ID)
	if err != nil {
		return err
	} else if c.Capture == "" {
		return fault.Unavailable.Retryf(time.Minute, "the node of sandbox %s %w, and nothing of it was in the bucket yet; bring that node back, or give it up with `forkpen node forget`", sb.ID, fleet.ErrLost)
	}
	next, asOf := offNode(sb), c.AsOf.UTC().Format(time.RFC3339)
	next.History.Severed = true
	next.State, next.Capture, next.Detail = store.Stopped, "", "its node was lost, and its files are as they were at "+asOf
	event := store.Event{Type: "sandbox.recovered", Actor: serverActor, Fields: map[string]string{"as_of": asOf}}
	_, err = s.apply(ctx, store.Change{Sandbox: next, Event: event, Due: due(next), Copy: c, IfLost: sb.Node})
	return err
}

const retryMove = 2 * time.Second

// finishMove wakes a sandbox that is moving. If it cannot be woken at all, it stays asleep and says why.
func (s *Service) finishMove(ctx context.Context, sb store.Sandbox) error {
	_, err := s.resume(ctx, sb, serverActor, WakeOptions{impatient: true}) // or the moves would take every task's slot
	if class := fault.ClassOf(err); err == nil || errors.Is(err, store.ErrStale) {
		return err
	} else if class == fault.Busy || class == fault.Unavailable || class == fault.DiskFull {
		return s.reschedule(ctx, sb.ID, sb.Revision, retryMove)
	}
	now, readErr := s.store.Sandbox(ctx, sb.ID)
	if readErr != nil || !moving(now) {
		return readErr
	}
	now.Step, now.Detail = store.Step{}, "its node was drained, and it could not go on elsewhere: "+err.Error()
	_, err = s.apply(ctx, store.Change{Sandbox: now, Event: store.Event{Type: "sandbox.move_failed", Actor: serverActor, Fields: map[string]string{"detail": now.Detail}}, Due: due(now)})
	return err
}

// maxArchived is how many of a node's sleepers are taken in one round.
const maxArchived = 1000

// archiveSleepers takes those that have slept since before a time. One that fails does not hold up the rest.
func (s *Service) archiveSleepers(ctx context.Context, id string, before time.Time) error {
	list, err := s.store.Sleepers(ctx, id, before, maxArchived)
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	return cmp.Or(err, each(list, func(sb store.Sandbox) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		err := s.archive(ctx, sb)
		if fault.Unavailable.Has(err) {
			giveUp(err) // it would be so for each
			return err
		}
		return s.collector.Note("archive sandbox "+sb.ID, store.IgnoreStale(err))
	}))
}

// Preserve implements fleet.Tender.
func (s *Service) Preserve(ctx context.Context, id string) (err error) {
	if s.saveEvery > 0 {
		err = s.copies.Refresh(ctx, id, s.saveEvery)
	}
	return first(err, s.volumes.FinishLeaving(ctx, id), s.archiveSleepers(ctx, id, time.Now().Add(-s.archiveAfter)))
}

// Empty implements fleet.Tender. What runs goes first, and takes no place in line behind what sleeps.
func (s *Service) Empty(ctx context.Context, id string, leaving bool) error {
	// Without the bucket, a sandbox is better off running here than paused here, unless the node is about to end.
	if err := s.fleet.Accepts(); err != nil && !leaving {
		return err
	}
	awake, err := s.store.AwakeSandboxes(ctx, id, "")
	waiting, waitingErr := s.store.Moving(ctx)
	awake = slices.DeleteFunc(awake, func(sb store.Sandbox) bool {
		return sb.State != store.Running || blob.IsLent(sb.Image) || !leaving && (sb.Contract.HasGPUs() || !s.fleet.HasRoom(wantOf(sb))) // a step of a build is waited for
	})
	if !leaving {
		awake = awake[:min(int64(len(awake)), max(s.fleet.FreePlaces()-waiting, 0))]
	}
	err = first(err, waitingErr, each(awake, func(sb store.Sandbox) error { return store.IgnoreStale(ignore(s.beginMove(ctx, sb), fault.Ended)) }))
	var volumesErr error
	var volumes sync.WaitGroup
	volumes.Go(func() { _, volumesErr = s.volumes.Unload(ctx, id) })
	err = first(err, s.archiveSleepers(ctx, id, time.Now().Add(time.Minute)))
	volumes.Wait()
	return first(err, volumesErr)
}

// beginMove pauses a sandbox and archives it. Its task then wakes it, as does any request. One with a GPU can only be stopped, and stays so.
func (s *Service) beginMove(ctx context.Context, sb store.Sandbox) error {
	whole := !sb.Contract.HasGPUs()
	sb, err := s.apply(ctx, sleeping(sb, serverActor, whole, "its node is being drained", store.Step{Moving: whole, Overdue: true}, store.Now().Add(taskLease)))
	if err == nil {
		sb, err = s.finishSleep(ctx, sb)
	}
	if errors.Is(err, node.ErrRestless) { // it is being stopped instead
		return nil
	} else if err != nil || !asleep(sb) {
		return err
	}
	return s.archive(ctx, sb)
}
