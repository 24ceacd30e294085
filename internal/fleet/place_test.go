package fleet

import (
	"testing"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/store"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

func TestPlacement(t *testing.T) {
	const gib = 1 << 30
	type changes map[string]func(*member)
	load := func(n int64) func(*member) { return func(m *member) { m.status.Sandboxes = n } }
	gpus := func(all, free int64) func(*member) {
		return func(m *member) { m.status.Gpus, m.status.GpusFree = all, free }
	}
	cached := func(n int64) func(*member) {
		return func(m *member) { m.status.Images, m.status.Sandboxes = []string{"image"}, n }
	}
	for name, c := range map[string]struct {
		nodes   changes
		want    Want
		node    string
		refusal fault.Class
	}{
		"the emptier":                     {nodes: changes{"a": load(50), "b": load(10)}, node: "b"},
		"the one with the image":          {nodes: changes{"a": cached(20), "b": load(0)}, want: Want{Image: "image"}, node: "a"},
		"unless it is much fuller":        {nodes: changes{"a": cached(40), "b": load(0)}, want: Want{Image: "image"}, node: "b"},
		"its home":                        {nodes: changes{"a": load(99), "b": load(0)}, want: Want{Home: "a"}, node: "a"},
		"unless that is full":             {nodes: changes{"a": load(100), "b": load(0)}, want: Want{Home: "a"}, node: "b"},
		"away from its siblings":          {nodes: changes{"a": load(0), "b": load(10)}, want: Want{Siblings: map[string]int{"a": 1}}, node: "b"},
		"not one that is drained":         {nodes: changes{"a": func(m *member) { m.record.Draining = true }, "b": load(90)}, node: "b"},
		"not one whose disk is full":      {nodes: changes{"a": func(m *member) { m.status.DiskFree = 0 }, "b": load(90)}, node: "b"},
		"a CPU like that of its memory":   {nodes: changes{"a": load(0), "b": func(m *member) { m.status.Machine, m.status.Sandboxes = "x", 90 }}, want: Want{Machine: "x"}, node: "b"},
		"one with the isolation":          {nodes: changes{"a": load(0), "b": func(m *member) { m.status.Isolations, m.status.Sandboxes = []string{"x"}, 90 }}, want: Want{Isolation: "x"}, node: "b"},
		"one with enough free GPUs":       {nodes: changes{"a": load(0), "b": gpus(8, 1), "c": gpus(2, 2)}, want: Want{GPUs: 2}, node: "c"},
		"one without, if it needs no GPU": {nodes: changes{"a": load(30), "b": gpus(8, 8)}, node: "a"},
		"none has so many GPUs":           {nodes: changes{"a": gpus(1, 1), "b": gpus(1, 1)}, want: Want{GPUs: 2}, refusal: fault.NoGPU},
		"none has the isolation":          {nodes: changes{"a": load(0)}, want: Want{Isolation: "x"}, refusal: fault.Unsupported},
		"the one with GPUs is away":       {nodes: changes{"a": load(0), "b": func(m *member) { m.status.Gpus, m.failure = 1, store.ErrStale }}, want: Want{GPUs: 1}, refusal: fault.Unavailable},
		"none has so much memory":         {nodes: changes{"a": load(0)}, want: Want{Memory: 9 * gib}, refusal: fault.Unsupported},
		"all are full":                    {nodes: changes{"a": load(100), "b": load(100)}, refusal: fault.Busy},
		"all GPUs are taken":              {nodes: changes{"a": load(0), "b": gpus(1, 0)}, want: Want{GPUs: 1}, refusal: fault.Busy},
		"there is no node":                {refusal: fault.Unavailable},
	} {
		t.Run(name, func(t *testing.T) {
			f := New(Config{})
			for id, change := range c.nodes {
				f.members[id] = &member{id: id, record: store.Node{ID: id}, status: &pb.Status{
					Node: id, Admitted: true, MaxSandboxes: 100, Memory: 8 * gib, MemoryFree: 8 * gib, DiskFree: gib,
				}}
				change(f.members[id])
			}
			c.want.Memory = max(c.want.Memory, gib)
			var got string
			err := f.Place(t.Context(), func() (Want, error) { return c.want, nil }, func(at Spot) error {
				if s := f.members[at.Node].status; s.Sandboxes == s.MaxSandboxes || s.GpusFree < c.want.GPUs {
					return store.ErrFull
				}
				got = at.Node
				return nil
			})
			if got != c.node || c.node == "" && fault.ClassOf(err) != c.refusal {
				t.Errorf("it went to %q with %v, and not to %q with %v", got, err, c.node, c.refusal)
			}
		})
	}
}
