package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/evidence"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// EndedError says that a sandbox cannot be used any more, and why.
type EndedError struct{ Sandbox store.Sandbox }

func (e *EndedError) Error() string {
	return fmt.Sprintf("sandbox %s has ended: %s", e.Sandbox.ID, e.Sandbox.Detail)
}

func endedError(sb store.Sandbox) error { return fault.Ended.Errorf("%w", &EndedError{sb}) }

// Delete ends a sandbox, and returns once all that it held is free. One that
// has ended already keeps its cause.
func (s *Service) Delete(ctx context.Context, p tenant.Principal, idOrName string) (store.Sandbox, error) {
	sb, err := s.find(ctx, p, tenant.Run, idOrName)
	if err != nil {
		return sb, err
	}
	return s.end(ctx, sb, p.Actor, contract.Deleted, "it was deleted")
}

// DeleteAll is Delete for every sandbox that p reaches.
func (s *Service) DeleteAll(ctx context.Context, p tenant.Principal) error {
	for {
		page, _, err := s.List(ctx, p, store.Filter{Limit: maxPage}, "")
		if err == nil {
			err = each(page, func(sb store.Sandbox) error {
				_, err := s.Delete(ctx, p, sb.ID)
				return ignore(err, fault.NotFound)
			})
		}
		if err != nil || len(page) == 0 {
			return err
		}
	}
}

// Kept is what outlives a sandbox that is deleted.
type Kept struct {
	Snapshots []store.Snapshot // the newest thousand
	Volumes   []string
}

// Kept says what is still stored that came from a sandbox, or that it wrote to.
func (s *Service) Kept(ctx context.Context, p tenant.Principal, sb store.Sandbox) (k Kept, err error) {
	if err := tenant.Authorize(p, tenant.Read, sb.Tenant); err != nil {
		return k, err
	}
	for _, m := range sb.Contract.Mounts {
		if m.Volume != "" {
			k.Volumes = append(k.Volumes, m.Volume)
		}
	}
	k.Snapshots, err = s.store.Snapshots(ctx, sb.Tenant, store.SnapshotFilter{Sandbox: sb.ID, Limit: maxPage})
	return k, err
}

// each calls f for every element, several at a time, and returns the first error.
func each[T any](list []T, f func(T) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, v := range list {
		group.Go(func() error { return f(v) })
	}
	return group.Wait()
}

// ending is the change that records the intent to end a sandbox.
func ending(sb store.Sandbox, actor string, cause contract.Cause, detail string, due time.Time) store.Change {
	sb.State, sb.Cause, sb.Detail = store.Ending, cause, detail
	event := store.Event{Type: "sandbox.ending", Actor: actor, Fields: map[string]string{"cause": string(cause), "detail": detail}}
	return store.Change{Sandbox: sb, Event: event, Due: due}
}

// end takes a sandbox in any state to its end. The first cause stands.
func (s *Service) end(ctx context.Context, sb store.Sandbox, actor string, cause contract.Cause, detail string) (store.Sandbox, error) {
	for !over(sb) {
		next, err := s.applyEnding(ctx, ending(sb, actor, cause, detail, store.Now().Add(taskLease)))
		if errors.Is(err, store.ErrStale) {
			next, err = s.store.Sandbox(ctx, sb.ID)
		}
		if errors.Is(err, store.ErrNotFound) {
			return sb, fault.NotFound.Errorf("sandbox %s never started", sb.ID)
		} else if err != nil {
			return sb, err
		}
		sb = next
	}
	return s.finish(ctx, sb)
}

// applyEnding is apply, except on a disk too full even for the record. There
// the sandbox's own files go first, since they may be what fills it.
func (s *Service) applyEnding(ctx context.Context, c store.Change) (store.Sandbox, error) {
	sb, err := s.apply(ctx, c)
	if fault.DiskFull.Has(err) && s.on(c.Sandbox).Destroy(ctx, ref(c.Sandbox)) == nil {
		sb, err = s.apply(context.WithoutCancel(ctx), c)
	}
	return sb, err
}

// finish frees what an ending sandbox holds. If it fails, the sandbox's task tries again.
func (s *Service) finish(ctx context.Context, sb store.Sandbox) (store.Sandbox, error) {
	if sb.State != store.Ending {
		return sb, nil
	}
	// A second caller would destroy the guest under one that is reading its files.
	ended, err, _ := s.finishing.Do(sb.ID, func() (any, error) { return s.finishOnce(ctx, sb) })
	return ended.(store.Sandbox), s.explainStop(err)
}

func (s *Service) finishOnce(ctx context.Context, sb store.Sandbox) (_ store.Sandbox, err error) {
	ctx, done := telemetry.Begin(ctx, "end")
	defer done(&err)
	telemetry.About(ctx, sb.ID)
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(s.ctx, stop)()
	if sb.Contract.Evidence.ReadsFiles() {
		if err := s.collectFiles(ctx, sb); err != nil {
			return sb, fault.Unavailable.Errorf("sandbox %s has ended, and its files are kept until they have been read for its receipt: %w", sb.ID, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 10*taskLease)
	defer cancel()
	last := store.Event{Type: store.EventEnded, Actor: serverActor, Fields: map[string]string{"cause": string(sb.Cause)}}
	if err = s.collector.Note("clear away sandbox "+sb.ID, s.destroyGuests(ctx, sb)); err == nil {
		if s.collector.Held() && sb.Capture+sb.Disk != "" {
			last.Fields[evidence.FieldLeft] = "a backup was being made, and its files go when that is done"
		} else if sb.History.Severed || s.fleet.Lost(sb.Node) {
			last.Fields[evidence.FieldLeft] = "a node that it was on was lost, and what that has of it stays on its disk until it is back"
		}
		err = s.collector.ReleaseSandbox(ctx, sb)
	}
	if err != nil {
		return sb, fault.Unavailable.Retryf(fault.RetryAfter(err), "sandbox %s is not cleaned up yet, and the server will keep trying: %w", sb.ID, err)
	}
	if blob.IsLent(sb.Image) && s.fleet.Clustered() { // each step of a build has its own
		_ = s.on(sb).Remove(ctx, &nodev1.Object{Kind: nodev1.Object_KIND_IMAGE, Id: sb.Image}) // or else a sweep does
	}
	s.closeEvidence(ctx, sb, last.Fields)
	next := sb
	next.State, next.EndedAt, next.Capture, next.Disk, next.Step = store.Ended, store.Now(), "", "", store.Step{}
	next, err = s.apply(ctx, store.Change{Sandbox: next, Event: last})
	if errors.Is(err, store.ErrStale) { // another caller finished it before
		return s.store.Sandbox(ctx, sb.ID)
	} else if err != nil {
		return sb, err
	}
	_ = s.approvals.Withdraw(ctx, store.ApprovalFilter{Sandbox: sb.ID}) // one may have come since closeEvidence
	s.wg.Go(func() { _ = s.evidence.Seal(s.ctx, next) })                // or else it is when somebody asks for the receipt
	s.entered.Delete(sb.ID)
	s.templates.Release(ctx, sb.Image)
	telemetry.Ends.WithLabelValues(string(sb.Cause)).Inc()
	s.log.Info("sandbox ended", "sandbox", sb.ID, "tenant", sb.Tenant, "cause", sb.Cause)
	return next, nil
}

func (s *Service) destroyGuests(ctx context.Context, sb store.Sandbox) error {
	err := s.on(sb).Destroy(ctx, ref(sb))
	if err == nil && sb.Step.Epoch != 0 {
		err = s.on(sb).Destroy(ctx, stepRef(sb))
	}
	return err
}
