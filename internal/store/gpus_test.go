package store_test

import (
	"testing"
	"testing/synctest"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/rates"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/usage"
)

func TestGPUsCountWhileAwake(t *testing.T) {
	onBothIn(t, synctest.Test, func(f *fixture) {
		held := func() int64 {
			q, err := f.Holdings(f.Context(), "a").Awake("")
			f.check(err)
			return q.GPUs
		}
		f.launch(store.Sandbox{ID: "plain"})
		sb := f.add(store.Sandbox{ID: "two", Contract: contract.Contract{Resources: contract.Resources{CPU: 1, GPUs: 2}}})
		f.want(held(), int64(2))
		sleepUntil(10)
		sb = f.pass(sb, store.Stopping, store.Stopped)
		f.want(held(), int64(0))
		sleepUntil(50)
		f.pass(sb, store.Resuming, store.Running)
		sleepUntil(65)
		hours := f.used(operator, usage.Query{Period: "hour"})
		f.want([]float64{hours["01-01 00"][rates.GPU], hours["01-01 01"][rates.GPU]}, []float64{2 * 20 * 60, 2 * 5 * 60})
	})
}
