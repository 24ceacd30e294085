package store_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/rates"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	"github.com/forkpen/forkpen/internal/usage"
)

// These tests have synctest's clock, which begins at midnight on 2000-01-01 and moves only when they sleep.
var midnight = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

var operator = tenant.Principal{Tenant: "a", Operator: true}

func minute(n int) time.Time { return midnight.Add(time.Duration(n) * time.Minute) }

func sleepUntil(n int) { time.Sleep(time.Until(minute(n))) }

// launch starts a sandbox of 2 vCPUs, 4 GiB of memory and 10 GiB of disk.
func (f *fixture) launch(sb store.Sandbox) store.Sandbox {
	sb.Contract.Resources = contract.Resources{CPU: 2, Memory: 4 * contract.GiB, Disk: 10 * contract.GiB}
	sb.StartedAt, sb.Since = store.Now(), store.Now()
	return f.add(sb)
}

// pass takes a sandbox through states, as the lifecycle would.
func (f *fixture) pass(sb store.Sandbox, states ...store.State) store.Sandbox {
	for _, state := range states {
		switch state {
		case store.Paused:
			sb.Capture, sb.Saved, sb.Since = "capture", 1<<30, store.Now()
		case store.Running, store.Stopped:
			sb.Capture, sb.Since = "", store.Now()
		}
		sb = f.move(sb, state, time.Time{})
	}
	return sb
}

func (f *fixture) read(sandbox string, epoch int64, cpu time.Duration) {
	f.check(f.AddReadings(f.Context(), []store.Reading{{Sandbox: sandbox, Epoch: epoch, CPUNanos: int64(cpu)}}))
}

// used names each cell by its group and, if there are periods, the month, day and hour of its own.
func (f *fixture) used(p tenant.Principal, q usage.Query) map[string]rates.Usage {
	rows, err := (&usage.Service{Store: f.Store}).Rows(f.Context(), p, q)
	f.check(err)
	cells := map[string]rates.Usage{}
	for _, r := range rows {
		name := r.Group
		if q.Period != "" {
			name += r.Period.Format("01-02 15")
		}
		if cells[name] == nil {
			cells[name] = rates.Usage{}
		}
		cells[name][r.Meter] += r.Quantity
	}
	return cells
}

// ran is what launch's sandbox uses in so many minutes, and more.
func ran(minutes float64, more rates.Usage) rates.Usage {
	u := rates.Usage{rates.Running: minutes * 60, rates.CPUProvisioned: minutes * 120, rates.Memory: minutes * 240, rates.Disk: minutes * 600}
	for meter, quantity := range more {
		u[meter] += quantity
	}
	return u
}

func TestUsageAcrossHours(t *testing.T) {
	onBothIn(t, synctest.Test, func(f *fixture) {
		sleepUntil(50)
		sb := f.launch(store.Sandbox{ID: "two"})
		f.read("two", 1, 5*time.Second)
		sleepUntil(60)
		sb = f.pass(sb, store.Running, store.Resuming, store.Running) // a change of its record, and a rollback
		f.read("two", 1, 7*time.Second)
		f.read("two", 1, 6*time.Second) // one that was overtaken
		f.read("gone", 1, time.Second)
		sleepUntil(70)
		sb = f.pass(sb, store.Pausing)
		sleepUntil(80)
		sb = f.pass(sb, store.Paused)
		last := store.Traffic{Sandbox: "two", Sent: 100, Received: 9, Reading: &store.Reading{Sandbox: "two", Epoch: 1, CPUNanos: 8e9}}
		f.check(f.AddTraffic(f.Context(), []store.Traffic{last}, nil))
		sleepUntil(190)
		sb = f.pass(sb, store.Resuming, store.Running)
		f.read("two", 2, time.Second)
		sleepUntil(240)
		f.pass(sb, store.Ending, store.Ended)
		sleepUntil(600)

		hours := map[string]rates.Usage{
			"01-01 00": ran(10, rates.Usage{rates.Creations: 1, rates.CPUActive: 5}),
			"01-01 01": ran(20, rates.Usage{rates.CPUActive: 3, rates.Egress: 100, rates.Snapshots: 40 * 60}),
			"01-01 02": {rates.Snapshots: 3600},
			"01-01 03": ran(50, rates.Usage{rates.CPUActive: 1, rates.Snapshots: 600}),
		}
		f.want(f.used(operator, usage.Query{Sandbox: "two", Period: "hour"}), hours)
		f.want(f.used(operator, usage.Query{Sandbox: "two"})[""], ran(80, rates.Usage{rates.Creations: 1, rates.CPUActive: 9, rates.Egress: 100, rates.Snapshots: 110 * 60}))
		for hour := range 6 {
			want := hours[fmt.Sprintf("01-01 %02d", hour)]
			f.want(f.used(operator, usage.Query{Sandbox: "two", From: minute(60 * hour), To: minute(60*hour + 60)})[""], want)
			f.want(f.used(operator, usage.Query{Sandbox: "two", From: minute(60*hour + 20), To: minute(60*hour + 21)})[""], want)
		}
	})
}

func TestUsageOfStorage(t *testing.T) {
	onBothIn(t, synctest.Test, func(f *fixture) {
		ctx, day := f.Context(), 24*60
		sleepUntil(30 * day)
		f.pass(f.launch(store.Sandbox{ID: "workspace", Disk: "disk"}), store.Stopping, store.Stopped)
		v := store.Volume{ID: "volume", Tenant: "a", Name: "v", Node: "node", Size: 2 << 30}
		f.check(f.AddVolume(ctx, v, nil, false))
		v.Quota = "hard"
		f.check(f.FinishVolume(ctx, v))
		for _, id := range []string{"deleted", "expired", "unready"} {
			snap := store.Snapshot{ID: id, Tenant: "a", Node: "node", Sandbox: "one", Capture: id, Size: 1 << 30}
			if f.check(f.AddSnapshot(ctx, snap)); id == "expired" {
				snap.ExpiresAt = minute(32 * day)
			}
			if id != "unready" {
				f.check(failure(f.FinishSnapshot(ctx, snap, 1, store.Event{Type: "taken"}, nil)))
			}
		}
		sleepUntil(31 * day)
		f.check(failure(f.DeleteSnapshot(ctx, "deleted")))
		sleepUntil(32 * day)
		f.check(failure(f.ExpireSnapshots(ctx, "node")))
		_, _, deleteErr := f.DeleteVolume(ctx, "volume")
		f.check(deleteErr)
		sleepUntil(34 * day)

		const seconds = 86400
		f.want(f.used(operator, usage.Query{Period: "month", GroupBy: "sandbox", From: minute(day)}), map[string]rates.Usage{
			"01-01 00": {rates.Volumes: 2 * seconds}, "02-01 00": {rates.Volumes: 2 * seconds},
			"one01-01 00": {rates.Snapshots: 2 * seconds}, "one02-01 00": {rates.Snapshots: seconds},
			"workspace01-01 00": {rates.Disk: 10 * seconds, rates.Creations: 1}, "workspace02-01 00": {rates.Disk: 30 * seconds},
		})
		f.want(f.used(operator, usage.Query{Period: "day", From: minute(33 * day), To: minute(99 * day)}), map[string]rates.Usage{"02-03 00": {rates.Disk: 10 * seconds}})
		f.want(len(f.used(operator, usage.Query{From: minute(35 * day)})), 0)
	})
}

func TestALostSandboxCountsUntilItWasLastSeen(t *testing.T) {
	onBothIn(t, synctest.Test, func(f *fixture) {
		list := []store.Sandbox{f.launch(store.Sandbox{ID: "seen"}), f.launch(store.Sandbox{ID: "unseen"}), f.launch(store.Sandbox{ID: "workspace", Disk: "disk"})}
		sleepUntil(10)
		f.read("seen", 1, 0)
		f.read("workspace", 1, 0)
		sleepUntil(500)
		for i, state := range []store.State{store.Ending, store.Ending, store.Stopping} {
			var err error
			list[i].State = state
			list[i], err = f.Transition(f.Context(), store.Change{Sandbox: list[i], Lost: true})
			f.check(err)
		}
		f.pass(list[2], store.Stopped)
		sleepUntil(510)
		f.want(f.used(operator, usage.Query{GroupBy: "sandbox"}), map[string]rates.Usage{
			"one": {rates.Creations: 1}, "seen": ran(10, rates.Usage{rates.Creations: 1}), "unseen": {rates.Creations: 1}, "workspace": ran(10, rates.Usage{rates.Creations: 1, rates.Disk: 500 * 600}),
		})
	})
}

func TestReadingsAtOnceCountOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.race(nil, func(s *store.Store, i int) error {
			return s.AddReadings(f.Context(), []store.Reading{{Sandbox: "one", Epoch: 1, CPUNanos: int64(i+1) * 1e9}})
		})
		f.want(f.used(operator, usage.Query{})[""][rates.CPUActive], 20.0)
	})
}

func TestWhoseUsage(t *testing.T) {
	onBothIn(t, synctest.Test, func(f *fixture) {
		sleepUntil(60)
		f.launch(store.Sandbox{ID: "p", Lineage: "parent/", Labels: map[string]string{"team": "x", "job": "1"}})
		f.launch(store.Sandbox{ID: "c", Lineage: "parent/child/", Labels: map[string]string{"team": "x"}})
		f.launch(store.Sandbox{ID: "o", Lineage: "parent2/"})
		f.read("c", 1, time.Second)
		one, child := rates.Usage{rates.Creations: 1}, rates.Usage{rates.Creations: 1, rates.CPUActive: 1}
		type cells = map[string]rates.Usage
		confined, stranger := tenant.Principal{Tenant: "a", Role: tenant.Reader, Scope: "parent/"}, tenant.Principal{Tenant: "b", Role: tenant.Admin}
		q := usage.Query{From: minute(60), GroupBy: "key"}
		f.want(f.used(operator, q), cells{"parent": one, "child": child, "parent2": one})
		f.want(f.used(confined, q), cells{"parent": one, "child": child})
		f.want(f.used(stranger, q), cells{})
		q.GroupBy, q.AllTenants = "label:team", true
		f.want(f.used(tenant.Principal{Tenant: "b", Operator: true}, q), cells{"x": {rates.Creations: 2, rates.CPUActive: 1}, "": one})
		q.Labels = map[string]string{"team": "x", "job": "1"}
		f.want(f.used(operator, q), cells{"x": one})

		many := map[string]string{}
		for i := range 64 {
			many[fmt.Sprint(i)] = ""
		}
		f.want(f.used(operator, usage.Query{Labels: many}), cells{})
		many["more"] = ""
		for _, c := range []struct {
			q    usage.Query
			want fault.Class
		}{
			{usage.Query{AllTenants: true}, fault.Denied},
			{usage.Query{GroupBy: "label:"}, fault.Invalid},
			{usage.Query{GroupBy: "label:\x00"}, fault.Invalid},
			{usage.Query{Labels: map[string]string{"a": "\x00"}}, fault.Invalid},
			{usage.Query{Labels: many}, fault.TooLarge},
			{usage.Query{Period: "week"}, fault.Invalid},
			{usage.Query{From: minute(61), To: minute(60)}, fault.Invalid},
			{usage.Query{From: time.Unix(1<<60, 0)}, fault.Invalid},
		} {
			if _, err := (&usage.Service{Store: f.Store}).Rows(f.Context(), stranger, c.q); !c.want.Has(err) {
				f.Errorf("%.200s: got %v, want %s", fmt.Sprint(c.q), err, c.want)
			}
		}
		sleepUntil(3 * 365 * 24 * 60)
		_, err := (&usage.Service{Store: f.Store}).Rows(f.Context(), operator, usage.Query{Period: "hour"})
		f.want(fault.ClassOf(err), fault.TooLarge)
	})
}
