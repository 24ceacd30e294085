package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
)

// budgetEnd is when a sandbox's time budget runs out, or zero if it has none.
func budgetEnd(sb store.Sandbox) time.Time {
	if sb.Contract.Budget.Time == 0 {
		return time.Time{}
	}
	return sb.StartedAt.Add(time.Duration(sb.Contract.Budget.Time)).Truncate(time.Microsecond)
}

// capped keeps a deadline within the budget.
func capped(sb store.Sandbox, deadline time.Time) time.Time {
	if end := budgetEnd(sb); !end.IsZero() && end.Before(deadline) {
		return end
	}
	return deadline.Truncate(time.Microsecond)
}

// SetTimeout moves a sandbox's deadline to this long from now, or to the end
// of its time budget if that comes first.
func (s *Service) SetTimeout(ctx context.Context, p tenant.Principal, idOrName string, timeout time.Duration) (store.Sandbox, error) {
	return s.moveDeadline(ctx, p, idOrName, timeout, true)
}

// Extend is SetTimeout that never brings a sandbox's end closer.
func (s *Service) Extend(ctx context.Context, p tenant.Principal, idOrName string, timeout time.Duration) (store.Sandbox, error) {
	return s.moveDeadline(ctx, p, idOrName, timeout, false)
}

func (s *Service) moveDeadline(ctx context.Context, p tenant.Principal, idOrName string, timeout time.Duration, mayShorten bool) (store.Sandbox, error) {
	sb, err := s.find(ctx, p, tenant.Run, idOrName)
	if err = first(checkTimeout(timeout), err); err != nil {
		return sb, err
	}
	return s.whenSettled(ctx, sb, func(sb store.Sandbox) (store.Sandbox, error) {
		deadline := capped(sb, store.Now().Add(timeout))
		if !mayShorten && (sb.Deadline.IsZero() || !deadline.After(sb.Deadline)) {
			return sb, nil
		}
		sb.Deadline = deadline
		event := store.Event{Type: "sandbox.deadline", Actor: p.Actor, Fields: map[string]string{"deadline": deadline.UTC().Format(time.RFC3339)}}
		return s.apply(ctx, store.Change{Sandbox: sb, Event: event, Due: due(sb), Sync: sb.Disk != "" || asleep(sb)})
	})
}

// KeptUntil is when a sandbox that sleeps will be deleted for that, or zero.
func KeptUntil(sb store.Sandbox) time.Time {
	if !asleep(sb) || sb.Contract.State.Keep == 0 {
		return time.Time{}
	}
	return sb.Since.Add(time.Duration(sb.Contract.State.Keep)).Truncate(time.Microsecond)
}

// due is when a sandbox at rest next needs looking at, or zero.
func due(sb store.Sandbox) time.Time {
	if moving(sb) {
		return store.Now()
	}
	return expiry(sb)
}

// expiry is when its time is up, or zero.
func expiry(sb store.Sandbox) time.Time {
	if kept := KeptUntil(sb); !kept.IsZero() && (sb.Deadline.IsZero() || kept.Before(sb.Deadline)) {
		return kept
	}
	return sb.Deadline
}

// expire acts on a sandbox at rest whose time has come, unless that was just moved, or that is on its way to another node.
func (s *Service) expire(ctx context.Context, sb store.Sandbox) (err error) {
	at, then := expiry(sb), sb.Contract.State.OnTimeout
	if early := at.IsZero() || at.After(store.Now()); early && moving(sb) {
		return s.finishMove(ctx, sb)
	} else if early {
		return nil
	}
	detail := "its timeout passed"
	switch {
	case sb.Contract.Budget.Time > 0 && !budgetEnd(sb).After(store.Now()):
		then, detail = contract.Delete, fmt.Sprintf("its time budget of %s ran out", sb.Contract.Budget.Time)
	case at.Equal(KeptUntil(sb)):
		then, detail = contract.Delete, fmt.Sprintf("it was not woken for %s, which is how long it was to be kept", sb.Contract.State.Keep)
	}
	switch {
	case then == contract.Delete:
		if sb, err = s.applyEnding(ctx, ending(sb, serverActor, contract.TimedOut, detail, store.Now().Add(taskLease))); err == nil {
			_, err = s.finish(ctx, sb)
		}
	case asleep(sb):
		sb.Deadline, sb.Step = budgetEnd(sb), store.Step{}
		_, err = s.apply(ctx, store.Change{Sandbox: sb, Event: store.Event{Type: "sandbox.deadline", Actor: serverActor}, Due: due(sb)})
	default:
		if sb, err = s.apply(ctx, sleeping(sb, serverActor, then == contract.Pause, detail, store.Step{Untimed: true, Overdue: true}, store.Now().Add(taskLease))); err == nil {
			_, err = s.finishSleep(ctx, sb)
		}
	}
	if errors.Is(err, store.ErrStale) {
		return nil
	}
	return err
}
