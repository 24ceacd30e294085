package store_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/store"
)

func TestANodeIsNeverOverbooked(t *testing.T) {
	onBoth(t, func(f *fixture) {
		book := func(node string, gpus int) func(*store.Store, int) error {
			return func(s *store.Store, i int) error {
				sb := store.Sandbox{ID: fmt.Sprint(node, gpus, "-", i), Tenant: "a", Node: node, State: store.Starting, Epoch: 1, CreatedAt: store.Now()}
				sb.Contract.Resources.GPUs = contract.Count(gpus)
				return failure(s.AddSandbox(f.Context(), store.Change{Sandbox: sb, Reserve: true}, store.Setup{}, nil))
			}
		}
		for _, id := range []string{"big", "drained", "lost"} {
			f.check(f.JoinNode(f.Context(), store.Node{ID: id, Session: "s", MaxSandboxes: 7, GPUs: 5, Since: store.Now()}))
		}
		f.check(f.DrainNode(f.Context(), "drained", true))
		f.check(f.LoseNode(f.Context(), store.Node{ID: "lost", Session: "s"}))

		f.want(f.race(store.ErrFull, book("big", 2)), 2)
		f.want(f.race(store.ErrFull, book("big", 1)), 1)
		f.want(f.race(store.ErrFull, book("big", 0)), 4)
		freed, err := f.Placed(f.Context(), "big")
		f.check(err)
		for _, p := range freed[:3] {
			sb, err := f.Sandbox(f.Context(), p.ID)
			f.check(err)
			f.move(sb, store.Stopped, store.Now())
		}
		f.want(f.race(store.ErrFull, func(s *store.Store, i int) error { return book("big", 0)(s, 100+i) }), 3)
		for _, id := range []string{"drained", "lost", "unknown"} {
			f.want(f.race(store.ErrFull, book(id, 0)), 0)
		}
	})
}

func TestALostNodeJoinsOnlyOnceNothingRunsThere(t *testing.T) {
	onBoth(t, func(f *fixture) {
		first, second := store.Node{ID: "node", Session: "1"}, store.Node{ID: "node", Session: "2"}
		f.check(f.JoinNode(f.Context(), first))
		f.check(f.LoseNode(f.Context(), first))
		f.want(errors.Is(f.JoinNode(f.Context(), second), store.ErrStale), true)
		f.move(f.sb, store.Stopped, store.Now())
		f.check(f.JoinNode(f.Context(), second))
		f.want(errors.Is(f.LoseNode(f.Context(), first), store.ErrStale), true)
	})
}
