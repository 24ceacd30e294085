package sandbox

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/telemetry"
)

// apply commits a change and returns the new record, or fails with store.ErrStale.
func (s *Service) apply(ctx context.Context, c store.Change) (store.Sandbox, error) {
	sb, err := s.store.Transition(ctx, c)
	if err == nil {
		s.applied(c)
	}
	return sb, err
}

// applyBack is apply for a change that may lead back to Running. The report of an end that came just before has been passed over.
func (s *Service) applyBack(ctx context.Context, c store.Change) (store.Sandbox, error) {
	sb, err := s.apply(ctx, c)
	if err == nil && sb.State == store.Running && !s.runs(ctx, sb) {
		return s.apply(ctx, s.vanished(sb, "it ended while it was being saved or rolled back"))
	}
	return sb, err
}

func (s *Service) applied(c store.Change) {
	s.changed.fire()
	s.tasks.setBy(c.Due)
}

// awaitUntil reads a sandbox again until it is as done wants it.
func (s *Service) awaitUntil(ctx context.Context, id string, done func(store.Sandbox) bool) (store.Sandbox, error) {
	for wait := 5 * time.Millisecond; ; wait = min(wait*3/2, 250*time.Millisecond) { // another replica gives no signal
		changed := s.changed.next()
		sb, err := s.store.Sandbox(ctx, id)
		if errors.Is(err, store.ErrNotFound) {
			return sb, fault.NotFound.Errorf("sandbox %s did not start: %w", id, err)
		} else if err != nil || done(sb) {
			return sb, err
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
			return sb, ctx.Err()
		}
	}
}

// atRest reports whether a sandbox is in no state of intent but Ending, from which there is no way back.
func atRest(sb store.Sandbox) bool {
	return sb.State == store.Running || asleep(sb) || over(sb)
}

func asleep(sb store.Sandbox) bool { return sb.State == store.Paused || sb.State == store.Stopped }
func over(sb store.Sandbox) bool   { return sb.State == store.Ending || sb.State == store.Ended }

// awaitRest does not wait for a node that is away.
func (s *Service) awaitRest(ctx context.Context, id string) (store.Sandbox, error) {
	var away error
	sb, err := s.awaitUntil(ctx, id, func(sb store.Sandbox) bool {
		if !atRest(sb) {
			away = s.fleet.Away(sb.Node)
		}
		return atRest(sb) || away != nil
	})
	return sb, cmp.Or(err, away)
}

// settled waits for whatever is happening to a sandbox. One that has ended is an EndedError.
func (s *Service) settled(ctx context.Context, sb store.Sandbox) (_ store.Sandbox, err error) {
	if !atRest(sb) {
		sb, err = s.awaitRest(ctx, sb.ID)
	}
	if err == nil && over(sb) {
		err = endedError(sb)
	}
	return sb, err
}

// whenSettled calls act on the sandbox at rest, and again for as long as it loses a race.
func (s *Service) whenSettled(ctx context.Context, sb store.Sandbox, act func(store.Sandbox) (store.Sandbox, error)) (_ store.Sandbox, err error) {
	for id := sb.ID; ; {
		if sb, err = s.settled(ctx, sb); err != nil {
			return sb, err
		}
		if sb, err = act(sb); !errors.Is(err, store.ErrStale) {
			return sb, err
		}
		if sb, err = s.awaitRest(ctx, id); err != nil {
			return sb, err
		}
	}
}

// carryOut does what an intent calls for. That goes on if the caller leaves,
// and is left to the next server if this one does.
func carryOut[T any](ctx context.Context, s *Service, work func(context.Context) (T, error)) (T, error) {
	var result T
	var err error
	done := make(chan struct{})
	s.wg.Go(func() {
		defer close(done)
		result, err = work(telemetry.Carry(s.ctx, ctx))
	})
	select {
	case <-done:
		return result, s.explainStop(err)
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}

// explainStop is for the error of work that only the server's own end breaks off.
func (s *Service) explainStop(err error) error {
	if errors.Is(err, context.Canceled) && s.ctx.Err() != nil {
		return fault.Unavailable.Errorf("the server is stopping, and the next one will finish this or undo it")
	}
	return err
}

// persist does a step that must not be left undone. If that fails it goes on
// trying in the background, and is shown as a failure until it works or has
// become needless. It returns the first outcome.
func (s *Service) persist(what string, step func() error) error {
	try := func() (again bool, err error) {
		err = step()
		if again = err != nil && !errors.Is(err, store.ErrStale) && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, node.ErrUnknown) && s.ctx.Err() == nil; again {
			return true, s.collector.Note(what, err)
		}
		return false, cmp.Or(s.collector.Note(what, nil), err)
	}
	again, err := try()
	if again {
		s.wg.Go(func() {
			for again {
				select {
				case <-time.After(time.Second):
					again, _ = try()
				case <-s.ctx.Done():
					return
				}
			}
		})
	}
	return err
}

// releaseLater has the collector look at objects whose references have been dropped.
func (s *Service) releaseLater(on string, objects ...collect.Object) {
	if slices.ContainsFunc(objects, func(o collect.Object) bool { return o.ID != "" }) {
		s.wg.Go(func() {
			select {
			case <-time.After(afterFirstReply):
				_ = s.collector.Release(s.ctx, on, objects...) // which notes a failure, and tries again
			case <-s.ctx.Done():
			}
		})
	}
}

// afterFirstReply lets a sandbox that has just woken have the machine to itself.
const afterFirstReply = 100 * time.Millisecond

// A signal wakes everyone who asked for the next time that it fires.
type signal struct{ c atomic.Pointer[chan struct{}] }

func (s *signal) next() <-chan struct{} {
	for {
		if c := s.c.Load(); c != nil {
			return *c
		}
		if c := make(chan struct{}); s.c.CompareAndSwap(nil, &c) {
			return c
		}
	}
}

func (s *signal) fire() {
	if c := s.c.Swap(nil); c != nil {
		close(*c)
	}
}
