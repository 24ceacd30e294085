//go:build cluster

package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/e2e/cluster/kube"
)

// testCut has a workspace write the time to its disk, which the test reads on the node's volume. So it sees when that last ran there.
func testCut(t *testing.T, r *release) {
	lost, other := nodePods[0], nodePods[1]
	var scratch, durable, sleeper marked
	r.on(lost, func() {
		scratch, durable, sleeper = mark(t, r.create("")), mark(t, r.create(workspace)), mark(t, r.create(""))
	})
	check(t, sleeper.Pause(t.Context()))
	must(durable.Spawn(t.Context(), bash("while :; do date +%s%N >>~/ticks; sync ~/ticks; sleep 0.1; done")))(t)
	r.awaitCopy(time.Now())
	home := filepath.Join(r.Volume("home-"+lost), "home")

	join := r.Cut(lost)
	cut := time.Now()
	kube.Eventually(t, func() error { return frozen(home, 2) })
	equal(t, r.get(durable.Sandbox).State, client.Running)
	last := lastTick(t, home)
	if !last.After(cut) {
		t.Fatalf("the workspace last wrote at %v, before the cut at %v, so its file shows nothing", last, cut)
	}

	equal(t, r.await(scratch.Sandbox, client.Ended).Cause, client.NodeLost)
	r.await(durable.Sandbox, client.Stopped)
	equal(t, r.node(lost).State, client.NodeIsLost)
	equal(t, r.guests(other), 0)
	t.Logf("after the cut, frozen in %v and given up in %v", last.Sub(cut), time.Since(cut))
	equal(t, sh(t, durable.Sandbox, "cat ~/mark"), durable.word)
	equal(t, r.get(durable.Sandbox).Node, r.node(other).ID)
	refused(t, sleeper.Resume(t.Context(), client.ResumeOptions{}), "lost")
	check(t, frozen(home, 2))
	equal(t, lastTick(t, home), last)
	r.Wait("pod/"+lost, "condition=Ready=false")

	// It comes back in the same container, drops what was given up, and still has what slept there.
	join()
	r.awaitRollout()
	equal(t, r.guests(lost), 0)
	equal(t, r.Get("pod/"+lost, "{.status.containerStatuses[0].restartCount}"), "0")
	sleeper.intact(t)
}

// awaitCopy waits until the bucket has a copy of a disk that was begun after a time.
func (r *release) awaitCopy(after time.Time) {
	ctx := r.t.Context()
	db := must(pgx.Connect(ctx, r.database))(r.t)
	defer db.Close(ctx)
	kube.Eventually(r.t, func() error {
		return db.QueryRow(ctx, "SELECT 1 FROM copies WHERE ready AND as_of > $1", after.UnixMicro()).Scan(new(int))
	})
}

// frozen checks that a node's home has so many guests, and that the runtime has paused each.
func frozen(home string, guests int) error {
	states, _ := filepath.Glob(filepath.Join(home, "node", "guests", "*", "*", "*.state"))
	if len(states) != guests {
		return fmt.Errorf("the node has the guests %v", states)
	}
	for _, path := range states {
		if state, err := os.ReadFile(path); !strings.Contains(string(state), `"status":"paused"`) {
			return errors.Join(errors.New("a guest is not frozen"), err)
		}
	}
	return nil
}

func lastTick(t *testing.T, home string) time.Time {
	t.Helper()
	var ticks []string
	check(t, filepath.WalkDir(filepath.Join(home, "disks"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "ticks" {
			ticks = strings.Fields(string(must(os.ReadFile(path))(t)))
		}
		return err
	}))
	if len(ticks) == 0 {
		t.Fatal("the node's disks have no ticks")
	}
	return time.Unix(0, must(strconv.ParseInt(ticks[len(ticks)-1], 10, 64))(t))
}
