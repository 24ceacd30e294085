package store_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/store"
)

func TestBuilds(t *testing.T) {
	onBoth(t, func(f *fixture) {
		ctx := f.Context()
		build := func(id string) store.Build {
			return store.Build{ID: id, Tenant: "a", Name: "t", State: store.Building, CreatedAt: store.Now(), BuildTerms: store.BuildTerms{Tags: []string{"default"}}}
		}
		f.race(nil, func(s *store.Store, i int) error { return s.AddBuild(ctx, build(fmt.Sprint(i))) })
		entries := []store.LogEntry{{Time: store.Now(), Level: "info", Message: "one"}, {Time: store.Now(), Percent: 5}}
		f.check(errors.Join(f.AppendLog(ctx, "0", 0, entries[:1]), f.AppendLog(ctx, "0", 0, entries)))
		log, err := f.Log(ctx, "0", 1, 10)
		f.check(err)
		f.want(log, entries[1:])

		for _, id := range []string{"0", "1"} {
			b := build(id)
			b.State, b.Image, b.Size, b.UsedAt = store.Ready, "image"+id, 1<<40, store.Now()
			f.want(f.race(store.ErrStale, func(s *store.Store, _ int) error { return s.UpdateBuild(ctx, b, store.Building) }), 1)
			for _, tag := range []string{"default", id} {
				found, err := f.ReadyBuild(ctx, "a", "t", tag)
				f.check(err)
				f.want(found.Image, b.Image)
			}
		}
		f.want(f.AppendLog(ctx, "0", 2, entries), store.ErrStale)
		_, err = f.ReadyBuild(ctx, "a", "t", "2")
		f.want(err, store.ErrNotFound)

		for i, want := range [][]string{nil, nil, {"c1"}} {
			dropped, err := f.PutWarm(ctx, store.Warm{Build: "0", Fit: store.Fit{Resources: contract.Resources{Processes: i}}, Capture: fmt.Sprint("c", i), Size: 5}, contract.Resources{}, 2)
			f.check(err)
			f.want(dropped, want)
		}
		holders, err := f.CaptureHolders(ctx, "c2")
		f.check(errors.Join(err, f.PutCached(ctx, store.Cached{Tenant: "a", Key: "k", Blob: "layer", Size: 7, UsedAt: store.Now().Add(time.Hour)})))
		f.want(holders, []store.Holder{{Kind: "template", Tenant: "a", ID: "image0", Name: "t"}})
		spares, err := f.Spares(ctx)
		f.check(err)
		f.want(len(spares), 2)
		f.want([]any{spares[0].Key, spares[1].Build, spares[1].Size, spares[1].Own}, []any{"k", "0", int64(1 << 40), int64(10 + 2*256)})

		_, err = f.DropBuild(ctx, "1")
		f.want(err, store.ErrReference)
		captures, err := f.DropBuild(ctx, "0")
		f.check(errors.Join(err, f.DropAttempts(ctx, store.Now(), 1)))
		f.want(len(captures), 2)
		f.want(f.SetTags(ctx, build("0"), []string{"late"}), store.ErrReference)
		_, _, err = f.Spawns(ctx, "a", "t")
		f.check(err)
		f.want(f.race(store.ErrNotFound, func(s *store.Store, _ int) error { _, err := s.DeleteTemplate(ctx, "a", "t"); return err }), 1)
		left, err := f.Builds(ctx, "a", "t")
		f.check(err)
		f.want(len(left), 0)
	})
}
