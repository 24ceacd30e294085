package sandbox

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/store"
)

const (
	// taskLease is how long a claimed task is left alone before it is tried again.
	taskLease = 30 * time.Second
	// maxTasks is how many are worked on at once.
	maxTasks = 64
	// idlePoll is how often the store is asked for tasks that no alarm was set for.
	idlePoll = 10 * time.Second
)

// An alarm wakes the task loop when a task is due before the loop would wake.
type alarm struct {
	at   *atomic.Int64
	ring chan struct{}
}

func newAlarm() alarm { return alarm{new(atomic.Int64), make(chan struct{}, 1)} }

func (a alarm) setBy(due time.Time) {
	if !due.IsZero() && due.UnixMicro() < a.at.Load() {
		select {
		case a.ring <- struct{}{}:
		default:
		}
	}
}

// runTasks does what falls due, until Close.
func (s *Service) runTasks() {
	slots := make(chan struct{}, maxTasks)
	for {
		s.tasks.at.Store(math.MaxInt64)
		due, err := s.store.NextDue(s.ctx, s.fleet.Only())
		now := store.Now()
		wake := now.Add(idlePoll)
		if s.fleet.Clustered() { // the replica that set the alarm may be gone
			wake = now.Add(time.Second)
		}
		if err == nil && !due.IsZero() && due.Before(wake) {
			wake = due
		}
		if !wake.After(now) {
			if err = s.claimTasks(now, slots); err == nil {
				continue
			}
		}
		if err != nil && s.ctx.Err() == nil {
			s.log.Error("look for due tasks", "err", err)
			wake = now.Add(time.Second)
		}
		s.tasks.at.Store(wake.UnixMicro())
		select {
		case <-time.After(time.Until(wake)):
		case <-s.tasks.ring:
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Service) claimTasks(now time.Time, slots chan struct{}) error {
	ids, err := s.store.ClaimTasks(s.ctx, s.fleet.Only(), now, taskLease, maxTasks)
	for _, id := range ids {
		// One that is still being attended to is so again afterwards, and takes no second slot.
		if _, busy := s.attending.Swap(id, true); busy {
			continue
		}
		slots <- struct{}{}
		s.wg.Go(func() {
			defer func() { <-slots }()
			for again := true; again; again = !s.attending.CompareAndDelete(id, nil) {
				s.attending.Store(id, nil)
				if err := s.attend(s.ctx, id); err != nil && s.ctx.Err() == nil {
					s.log.Error("a task failed, and will be tried again", "sandbox", id, "err", err)
				}
			}
		})
	}
	return first(err, s.ctx.Err())
}

// reschedule has a sandbox attended to after a time, unless its record has left a revision.
func (s *Service) reschedule(ctx context.Context, id string, revision int64, after time.Duration) error {
	due := store.Now().Add(after)
	defer s.tasks.setBy(due)
	return s.store.Reschedule(ctx, id, revision, due)
}

// attend does what a sandbox's state calls for once its task is due.
func (s *Service) attend(ctx context.Context, id string) error {
	sb, err := s.store.Sandbox(ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil:
		return err
	case sb.State == store.Starting:
		return s.abandon(ctx, sb)
	case sb.State == store.Pausing || sb.State == store.Stopping:
		_, err = s.finishSleep(ctx, sb)
	case sb.State == store.Resuming:
		// One that is still under way must lose its race before its guest goes.
		abandoned := store.Event{Type: "sandbox.resume_abandoned", Actor: serverActor}
		if sb, err = s.apply(ctx, store.Change{Sandbox: sb, Event: abandoned, Due: store.Now().Add(taskLease)}); err == nil {
			err = s.undoResume(ctx, sb, "the server was stopped, or it took too long")
		}
	case over(sb):
		_, err = s.finish(ctx, sb)
	default:
		err = s.expire(ctx, sb)
	}
	if errors.Is(err, store.ErrStale) || fault.Ended.Has(err) {
		return nil // it has a new task
	}
	return err
}
