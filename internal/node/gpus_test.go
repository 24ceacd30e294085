package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/gpu"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// threeGPUs has the minor numbers 2, 3 and 7.
func threeGPUs(stuck ...uint32) *gpus {
	find := func() (*gpu.Set, error) { return &gpu.Set{GPUs: []gpu.Device{{Minor: 2}, {Minor: 3}, {Minor: 7}}}, nil }
	return newGPUs(Config{FindGPUs: find, MaxQueue: 2, QueueTimeout: time.Minute}, func() []uint32 { return stuck })
}

// ask returns, once a take is over or waits, a look at its result: the minor numbers, the class of its error, or "waits".
func ask(ctx context.Context, g *gpus, r run, want int) (result func() string) {
	text := "waits"
	go func() {
		set, err := g.take(ctx, r, want)
		if text = string(fault.ClassOf(err)); err == nil {
			text = ""
			for _, d := range set.GPUs {
				text += fmt.Sprint(d.Minor)
			}
		}
	}()
	synctest.Wait()
	return func() string {
		synctest.Wait()
		return text
	}
}

func want[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestGPUsAreGivenInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, g := t.Context(), threeGPUs()
		want(t, ask(ctx, g, run{"a", 1}, 2)(), "23")
		want(t, ask(ctx, g, run{"greedy", 1}, 4)(), "no_gpu")
		two, one := ask(ctx, g, run{"b", 1}, 2), ask(ctx, g, run{"c", 1}, 1)
		want(t, two()+" "+one(), "waits waits") // a small one does not starve a large one
		want(t, ask(ctx, g, run{"beyond the queue", 1}, 1)(), "busy")
		status := g.describe(&pb.Status{Queued: 1})
		want(t, [3]int64{status.Gpus, status.GpusFree, status.Queued}, [3]int64{3, 1, 3})

		// A rollback shares with the run that it replaces, and they are free once both have gone.
		want(t, ask(ctx, g, run{"a", 2}, 2)(), "23")
		g.release(run{"a", 1})
		want(t, two(), "waits")
		g.release(run{"a", 2})
		want(t, two()+" "+one(), "23 7")
	})
}

func TestWaitingForGPUsEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := threeGPUs()
		release := g.adopt(&pb.Claim{Ref: &pb.Ref{Sandbox: "old", Epoch: 4}, Gpus: []uint32{2}})
		ctx, giveUp := context.WithCancel(t.Context())
		all, one := ask(ctx, g, run{"a", 1}, 3), ask(t.Context(), g, run{"b", 1}, 1)
		giveUp()
		want(t, all()+" "+one(), "unavailable 3")

		late := ask(t.Context(), g, run{"c", 1}, 2)
		time.Sleep(time.Minute - time.Second)
		want(t, late(), "waits")
		time.Sleep(time.Second)
		want(t, late(), "busy")
		release()
		status := g.describe(&pb.Status{})
		want(t, [2]int64{status.GpusFree, status.Queued}, [2]int64{2, 0})
	})
}

func TestGPUOfALeftoverIsNotGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &Local{Config: Config{Dir: t.TempDir()}}
		want(t, os.Mkdir(n.claimPath(""), 0o700), nil)
		want(t, n.writeClaim("guest", &pb.Claim{Gpus: []uint32{2, 7}}), nil)
		n.leftovers.Store("guest", nil)
		want(t, ask(t.Context(), threeGPUs(n.gpusOfLeftovers()...), run{"a", 1}, 1)(), "3")
	})
}

func TestWaitingForGPUsSeesChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := threeGPUs()
		g.stuck = func() []uint32 { return []uint32{2, 3, 7} }
		first, second := ask(t.Context(), g, run{"a", 1}, 3), ask(t.Context(), g, run{"b", 1}, 1)
		g.mu.Lock()
		g.stuck = func() []uint32 { return nil }
		g.mu.Unlock()
		time.Sleep(time.Second)
		want(t, first()+" "+second(), "237 waits")

		g.mu.Lock()
		g.config.FindGPUs = func() (*gpu.Set, error) { return nil, errors.New("no driver") }
		g.mu.Unlock()
		time.Sleep(lookEvery + time.Second)
		want(t, second(), "no_gpu")
	})
}

func TestGPUsThatComeLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := threeGPUs()
		working := g.config.FindGPUs
		g.config.FindGPUs = func() (*gpu.Set, error) { return nil, errors.New("no driver") }
		want(t, ask(t.Context(), g, run{"a", 1}, 1)(), "no_gpu")
		want(t, strings.Join(g.describe(&pb.Status{}).Warnings, ""), "no sandbox can have a GPU: no driver")
		g.config.FindGPUs = working
		time.Sleep(lookEvery + 1)
		want(t, g.describe(&pb.Status{}).GpusFree, 3)
	})
}
