package store_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/testenv"
)

var postgres *testenv.Postgres

func TestMain(m *testing.M) {
	testenv.Main(func() int {
		dir, err := os.MkdirTemp("", "forkpen-pg-")
		if err == nil {
			defer os.RemoveAll(dir)
			postgres, err = testenv.StartPostgres(dir)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		defer postgres.Stop()
		return m.Run()
	})
}

// A fixture is a database that has one running sandbox.
type fixture struct {
	*testing.T
	*store.Store
	// other is the same database. On PostgreSQL it has connections of its own, as a second server has.
	other *store.Store
	sb    store.Sandbox
}

// onBoth runs a test on SQLite and on PostgreSQL.
func onBoth(t *testing.T, test func(f *fixture)) {
	onBothIn(t, func(t *testing.T, body func(*testing.T)) { body(t) }, test)
}

// onBothIn is onBoth inside something, such as synctest.Test.
func onBothIn(t *testing.T, inside func(*testing.T, func(*testing.T)), test func(f *fixture)) {
	for _, engine := range []string{"SQLite", "PostgreSQL"} {
		body := func(t *testing.T) {
			f := &fixture{T: t}
			if engine == "SQLite" {
				f.Store = f.open(filepath.Join(t.TempDir(), "odd ?#% name.db"))
				f.other = f.Store
			} else {
				url, err := postgres.NewDatabase()
				f.check(err)
				var wg sync.WaitGroup // both find it empty
				wg.Go(func() { f.Store = f.open(url) })
				wg.Go(func() { f.other = f.open(url) })
				if wg.Wait(); t.Failed() {
					return
				}
			}
			f.check(f.EnsureTenant(t.Context(), "a"))
			f.sb = f.add(store.Sandbox{ID: "one", Name: "name"})
			test(f)
		}
		t.Run(engine, func(t *testing.T) { inside(t, body) })
	}
}

func (f *fixture) open(location string) *store.Store {
	s, err := store.Open(f.Context(), location)
	f.check(err)
	f.Cleanup(func() { f.check(s.Close()) })
	return s
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func failure[T any](_ T, err error) error { return err }

func (f *fixture) want(got, want any) {
	f.Helper()
	if !reflect.DeepEqual(got, want) {
		f.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func (f *fixture) add(sb store.Sandbox, volumes ...string) store.Sandbox {
	f.Helper()
	sb.Tenant, sb.Node, sb.State, sb.Epoch, sb.CreatedAt = "a", "node", store.Running, 1, store.Now()
	sb, err := f.AddSandbox(f.Context(), store.Change{Sandbox: sb, Event: store.Event{Type: "first"}}, store.Setup{User: "u"}, volumes)
	f.check(err)
	return sb
}

func (f *fixture) move(sb store.Sandbox, state store.State, due time.Time) store.Sandbox {
	f.Helper()
	sb.State = state
	sb, err := f.Transition(f.Context(), store.Change{Sandbox: sb, Due: due, Sync: true})
	f.check(err)
	return sb
}

func (f *fixture) events() (types []string) {
	events, err := f.Events(f.Context(), "one", store.EventFilter{Limit: 100})
	f.check(err)
	for _, e := range events {
		types = append(types, e.Type)
	}
	return types
}

// race makes a call 20 times at once, through both stores, and counts those that did not lose.
func (f *fixture) race(lost error, call func(s *store.Store, i int) error) int {
	var wins atomic.Int32
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			if err := call([]*store.Store{f.Store, f.other}[i%2], i); err == nil {
				wins.Add(1)
			} else if !errors.Is(err, lost) {
				f.Error(err)
			}
		})
	}
	wg.Wait()
	return int(wins.Load())
}

func TestEveryFieldComesBack(t *testing.T) {
	onBoth(t, func(f *fixture) {
		now := store.Now()
		sb := f.add(store.Sandbox{ID: "two", Image: "i", Parent: "p", Labels: map[string]string{"é": "'"}, Echo: map[string]string{"k": "\x00"}, IdempotencyKey: "k", RequestHash: "h"})
		sb.Epoch, sb.Cause, sb.Detail, sb.Pooled, sb.LimitsEnforced, sb.Lease = 1<<40, contract.Deleted, "d", true, true, 100*time.Hour
		sb.Capture, sb.Disk, sb.Quota, sb.Contract = "c", "d", "q", contract.Contract{}.WithDefaults()
		sb.Step = store.Step{Capture: "sc", Disk: "sd", Epoch: 3, Was: store.Paused, IfIdle: true, Untimed: true}
		sb.StartedAt, sb.Since, sb.Deadline, sb.EndedAt = now, now.Add(time.Second), now.Add(time.Minute), now.Add(time.Hour)
		sb = f.move(sb, store.Resuming, time.Time{})
		got, err := f.other.SandboxByKey(f.Context(), "a", "k")
		f.check(err)
		f.want(got, sb)

		for _, text := range []string{"\x00", "\xff", "' OR 1=1 --"} {
			_, err := f.SandboxByName(f.Context(), "a", text)
			f.want(err, store.ErrNotFound)
		}
	})
}

func TestOneTransitionWins(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.sb.State = store.Ending
		f.want(f.race(store.ErrStale, func(s *store.Store, _ int) error {
			_, err := s.Transition(f.Context(), store.Change{Sandbox: f.sb, Event: store.Event{Type: "won"}})
			return err
		}), 1)
		f.want(f.events(), []string{"first", "won"})
	})
}

func TestEventsAtOnceAreAllKept(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.race(nil, func(s *store.Store, _ int) error { return failure(s.AddEvent(f.Context(), "one", store.Event{})) })
		f.want(len(f.events()), 21)
	})
}

func TestNameIsTakenUntilTheEnd(t *testing.T) {
	onBoth(t, func(f *fixture) {
		take := func(s *store.Store, i int) error {
			other := f.sb
			other.ID = fmt.Sprint(i)
			return failure(s.AddSandbox(f.Context(), store.Change{Sandbox: other}, store.Setup{}, nil))
		}
		f.want(f.race(store.ErrExists, take), 0)
		f.move(f.sb, store.Ended, time.Time{})
		f.want(f.race(store.ErrExists, take), 1)
		found, err := f.SandboxByName(f.Context(), "a", "name")
		f.check(err)
		f.want(found.State, store.Running)
		_, err = f.Setup(f.Context(), "one")
		f.want(err, store.ErrNotFound)
	})
}

func TestListing(t *testing.T) {
	onBoth(t, func(f *fixture) {
		two := f.move(f.add(store.Sandbox{ID: "two", Labels: map[string]string{"k": "v"}, Contract: contract.Contract{Template: "t"}}), store.Paused, time.Time{})
		f.move(f.add(store.Sandbox{ID: "z"}), store.Ended, time.Time{})
		for want, filters := range map[string][]store.Filter{
			"two one ":   {{}},
			"z two one ": {{Ended: true}},
			"one two ":   {{OldestFirst: true}},
			"two ":       {{Labels: two.Labels}, {States: []store.State{store.Paused}}, {Template: "t"}, {Since: two.CreatedAt}, {OldestFirst: true, After: &f.sb}},
			"one ":       {{After: &two}},
		} {
			for _, filter := range filters {
				filter.Limit = 10
				page, err := f.Sandboxes(f.Context(), "a", filter)
				f.check(err)
				got := ""
				for _, sb := range page {
					got += sb.ID + " "
				}
				f.want(got, want)
			}
		}
		awake, err := f.AwakeSandboxes(f.Context(), "node", "")
		f.check(err)
		f.want(len(awake), 1)
	})
}

func TestTaskIsLeasedToOne(t *testing.T) {
	onBoth(t, func(f *fixture) {
		due := store.Now()
		f.move(f.sb, store.Running, due)
		next, err := f.NextDue(f.Context(), "node")
		f.check(err)
		f.want(next, due)
		for _, step := range []struct {
			node string
			at   time.Duration
			want int
		}{{"node", -time.Second, 0}, {"another", 0, 0}, {"node", 0, 1}, {"node", 59 * time.Second, 0}, {"node", time.Minute, 1}} {
			f.want(f.race(store.ErrNotFound, func(s *store.Store, _ int) error {
				ids, err := s.ClaimTasks(f.Context(), step.node, due.Add(step.at), time.Minute, 10)
				if err == nil && len(ids) == 0 {
					err = store.ErrNotFound
				}
				return err
			}), step.want)
		}
	})
}

func TestReportIsTakenOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		for _, seq := range []int64{1, 2, 1} {
			f.race(nil, func(s *store.Store, _ int) error {
				return s.TakeReport(f.Context(), "node", seq, "one", func(store.Sandbox) (*store.Change, *store.Event) { return nil, &store.Event{Type: "report"} })
			})
		}
		f.check(f.TakeReport(f.Context(), "node", 3, "unknown", nil))
		last, err := f.LastReport(f.Context(), "node")
		f.check(err)
		f.want(last, int64(3))
		f.want(f.events(), []string{"first", "report", "report"})
	})
}

func TestOneSnapshotHasTheName(t *testing.T) {
	onBoth(t, func(f *fixture) {
		ctx := f.Context()
		f.race(nil, func(s *store.Store, i int) error {
			snap := store.Snapshot{ID: fmt.Sprint(i), Tenant: "a", Node: "node", Sandbox: "one", Capture: fmt.Sprint("c", i), CreatedAt: store.Now()}
			if err := s.AddSnapshot(ctx, snap); err != nil || i == 0 {
				return err
			}
			snap.Name = "latest"
			_, err := s.FinishSnapshot(ctx, snap, 1, store.Event{}, nil)
			return err
		})
		all, err := f.Snapshots(ctx, "a", store.SnapshotFilter{Sandbox: "one", Limit: 100})
		f.check(err)
		f.want(len(all), 19)
		named, err := f.Snapshot(ctx, "a", "latest")
		f.check(err)
		f.want(slices.DeleteFunc(all, func(s store.Snapshot) bool { return s.Name == "" }), []store.Snapshot{named})

		f.move(f.sb, store.Pausing, time.Time{}) // it was read before them
		sb, err := f.Sandbox(ctx, "one")
		f.check(err)
		f.want(sb.Parent, named.ID)

		dropped, err := f.DropUnready(ctx, "node")
		f.check(err)
		f.want(dropped, []string{"c0"})
		f.check(f.AddSnapshot(ctx, store.Snapshot{ID: "old", Tenant: "a", Node: "node", Ready: true, Capture: "old", ExpiresAt: store.Now()}))
		expired, err := f.ExpireSnapshots(ctx, "node")
		f.check(err)
		f.want(expired, []string{"old"})
	})
}

func TestWhatIsHeld(t *testing.T) {
	onBoth(t, func(f *fixture) {
		ctx := f.Context()
		held := func() (n int) {
			for _, id := range []string{"now", "next"} {
				captures, err := f.CaptureHolders(ctx, id)
				f.check(err)
				disks, err := f.DiskHolders(ctx, id)
				f.check(err)
				n += len(captures) + len(disks)
			}
			return n
		}
		f.sb.Capture, f.sb.Disk, f.sb.Step = "now", "now", store.Step{Capture: "next", Disk: "next"}
		sb := f.move(f.sb, store.Resuming, time.Time{})
		f.want(held(), 4)
		f.move(sb, store.Ending, time.Time{})
		f.want(held(), 0)
	})
}

func TestVolumeIsDeletedOrMountedNeverBoth(t *testing.T) {
	onBoth(t, func(f *fixture) {
		ctx := f.Context()
		for round := range 10 {
			id := fmt.Sprint("v", round)
			f.check(errors.Join(f.AddVolume(ctx, store.Volume{ID: id, Tenant: "a", Name: id, Disk: id}, nil, false), f.FinishVolume(ctx, store.Volume{ID: id, Tenant: "a", Quota: "hard"})))
			f.race(store.ErrReference, func(s *store.Store, i int) error {
				if i == 2*round+1 {
					_, _, err := s.DeleteVolume(ctx, id)
					return err
				}
				return failure(s.AddSandbox(ctx, store.Change{Sandbox: store.Sandbox{ID: fmt.Sprint(id, "-", i), Tenant: "a"}}, store.Setup{}, []string{id}))
			})
			users, err := f.VolumeUsers(ctx, id)
			f.check(err)
			_, err = f.Volume(ctx, id)
			f.want(err == nil, len(users) > 0)
		}
	})
}

func TestRefusals(t *testing.T) {
	onBoth(t, func(f *fixture) {
		ctx := f.Context()
		refusal := store.Refusal{Tenant: "a", Key: "k", Message: "m", ExpiresAt: store.Now().Add(time.Hour)}
		ids := make([]string, 20)
		f.race(nil, func(s *store.Store, i int) (err error) {
			ids[i], err = s.Installation(ctx)
			return errors.Join(err, s.EnsureTenant(ctx, "b"), s.AddRefusal(ctx, refusal))
		})
		f.want(len(slices.Compact(ids)), 1)
		kept, err := f.Refusal(ctx, "a", "k")
		f.check(err)
		f.want(kept, refusal)
	})
}

func TestSecretsChangeOneAtATime(t *testing.T) {
	onBoth(t, func(f *fixture) {
		ctx := f.Context()
		secret := store.Secret{Tenant: "a", Name: "key", Revision: 1, Sealed: "s", Hosts: []string{"h"}, CreatedAt: store.Now()}
		f.want(f.race(store.ErrExists, func(s *store.Store, i int) error {
			own := secret
			own.ID = fmt.Sprint("sec_", i)
			return s.PutSecret(ctx, own)
		}), 1)
		secret, err := f.Secret(ctx, "a", "key")
		f.check(err)
		secret.Revision, secret.Grants = 2, []string{"k"}
		f.want(f.race(store.ErrStale, func(s *store.Store, _ int) error { return s.PutSecret(ctx, secret) }), 1)
		list, err := f.Secrets(ctx, "a", "", 10)
		f.check(err)
		f.want(list, []store.Secret{secret})
		_, err = f.Secret(ctx, "b", secret.ID)
		f.want(err, store.ErrNotFound)
	})
}

func TestTrafficIsCountedAndBounded(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.race(nil, func(s *store.Store, i int) error {
			traffic := store.Traffic{Sandbox: "one", Sent: 1, Received: 1 << 40, Decisions: []store.Decision{{Host: "same", Count: 2}, {Path: fmt.Sprint(i), Count: 1}}}
			return s.AddTraffic(f.Context(), []store.Traffic{{Sandbox: "gone"}, traffic}, func(d store.Decision, size int64) store.Decision {
				if size >= 5 {
					d.Path = ""
				}
				return d
			})
		})
		all, err := f.Traffic(f.Context(), "one", 0, 100)
		f.check(err)
		f.want([]int64{all.Sent, all.Received, int64(len(all.Decisions))}, []int64{20, 20 << 40, 6})
		latest, err := f.Traffic(f.Context(), "one", 38, 100)
		f.check(err)
		f.want([]int64{latest.Decisions[0].Count, latest.Decisions[1].Count}, []int64{40, 16})
	})
}
