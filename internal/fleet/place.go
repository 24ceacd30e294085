package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/store"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// A Want is what something needs of a node, and would like. The zero value is that of a volume, which takes no place.
type Want struct {
	Isolation string
	Memory    int64
	GPUs      int64
	Image     string
	// Machine is where its memory was saved, if it is to have that.
	Machine string
	// On, if set, is the only node that will do. Home is one that it leaves only if it must, and Near one that has what it starts from.
	On, Home, Near string
	// Impatient does not wait for room.
	Impatient bool
	// Siblings, if set, counts by node those that it should not all be with. It is the Fleet's to change.
	Siblings map[string]int
}

// A Spot is a node that something is to be put on.
type Spot struct {
	Node string
	// Runtime is what its new guests of the isolation that is wanted run under, if that is known yet.
	Runtime string
}

// What counts for and against a node, in parts of its capacity. An empty node is taken over one that has the image once that is a quarter full.
const (
	forHome     = 100
	forNear     = 0.3
	forImage    = 0.25
	forIdleGPUs = 0.5
	forSibling  = 0.2
	forStarting = 0.02

	// leastFree is the memory and the disk below which a node would make a create wait, or refuse it.
	leastFree = 256 << 20
)

func (m member) suits(w Want) bool {
	return (w.Isolation == "" || slices.Contains(m.status.Isolations, w.Isolation)) && w.Memory <= m.status.Memory && w.GPUs <= m.status.Gpus
}

func (m member) hasRoom(w Want) bool {
	s := m.status
	return s.DiskFree > leastFree && w.GPUs <= s.GpusFree && (w.Memory == 0 || s.Sandboxes+m.placed < s.MaxSandboxes && s.MemoryFree > leastFree)
}

func (m member) cost(w Want) float64 {
	s := m.status
	cost := max(float64(s.Sandboxes+m.placed)/float64(max(s.MaxSandboxes, 1)), 1-float64(s.MemoryFree)/float64(max(s.Memory, 1)))
	cost += forStarting*float64(m.starting) + forSibling*float64(w.Siblings[m.id])
	if _, cached := slices.BinarySearch(s.Images, w.Image); cached {
		cost -= forImage
	}
	if s.Gpus > 0 && w.GPUs == 0 {
		cost += forIdleGPUs
	}
	if m.id == w.Near {
		cost -= forNear
	}
	if m.id == w.Home {
		cost -= forHome
	}
	return cost
}

// best requires f.mu. It returns nil if no node has room, and an error if none ever would.
func (f *Fleet) best(w Want, tried map[string]bool) (best *member, _ error) {
	var suiting []*member
	var largest, mostGPUs int64
	ready, alike := false, false
	for _, m := range f.members {
		if m.ready() {
			ready, largest, mostGPUs = true, max(largest, m.status.Memory), max(mostGPUs, m.status.Gpus)
			if m.suits(w) && (w.On == "" || m.id == w.On) {
				suiting, alike = append(suiting, m), alike || m.open() && m.status.Machine == w.Machine
			}
		}
	}
	if ready && len(suiting) == 0 && w.On == "" && f.awaySuits(w) {
		return nil, fault.Unavailable.Retryf(5*time.Second, "the only nodes that could run it do not answer; try again, or see `forkpen node ls`")
	} else if ready && w.Memory > largest {
		return nil, fault.Unsupported.Errorf("resources.memory is %s, and the largest node has %d MiB for all its sandboxes; ask for less", contract.Size(w.Memory), largest>>20)
	} else if ready && w.GPUs > mostGPUs {
		return nil, fault.NoGPU.Errorf("resources.gpus is %d, and no node that answers has more than %d; ask for fewer, or add a node that is started with --gpus", w.GPUs, mostGPUs)
	} else if ready && w.On == "" && len(suiting) == 0 {
		if why := f.noVMs(); why != "" && w.Isolation == contract.IsolationVM {
			return nil, fault.Unsupported.Errorf("%s", why)
		}
		return nil, fault.Unsupported.Errorf("no one node has the isolation %q, %s of memory and %d GPUs; see `forkpen node ls`", w.Isolation, contract.Size(w.Memory), w.GPUs)
	}
	// With no node like the one that saved some memory, gVisor says whether another has all the features that it needs.
	suiting = slices.DeleteFunc(suiting, func(m *member) bool {
		return !m.open() || tried[m.id] || alike && m.status.Machine != w.Machine
	})
	// One that seems full is asked all the same if it is the first, since a place may have just been freed.
	if roomy := slices.DeleteFunc(slices.Clone(suiting), func(m *member) bool { return !m.hasRoom(w) }); len(roomy) > 0 || len(tried) > 0 {
		suiting = roomy
	}
	if len(suiting) == 0 {
		return nil, nil
	}
	return slices.MinFunc(suiting, func(a, b *member) int { return cmp.Compare(a.cost(w), b.cost(w)) }), nil
}

// awaySuits reports whether a node that may come back did suit, when it last answered. It requires f.mu.
func (f *Fleet) awaySuits(w Want) bool {
	for _, m := range f.members {
		if m.status != nil && !m.record.Lost && !m.record.Leaving && m.suits(w) {
			return true
		}
	}
	return false
}

// noVMs has one node's reason, if none that answers runs any. It requires f.mu.
func (f *Fleet) noVMs() (why string) {
	for _, m := range f.members {
		if m.ready() && m.status.NoVms == "" {
			return ""
		} else if m.ready() {
			why = max(why, fmt.Sprintf("no node runs VMs; on %s, %s", m.name(), m.status.NoVms))
		}
	}
	return why
}

// FreePlaces counts those that the nodes seem to have.
func (f *Fleet) FreePlaces() (free int64) {
	for _, m := range f.all() {
		if m.open() {
			free += max(m.status.MaxSandboxes-m.status.Sandboxes-m.placed, 0)
		}
	}
	return free
}

// CheckGPUs is a fault.NoGPU if no node could give a sandbox so many. status is the Fleet's.
func (f *Fleet) CheckGPUs(status *pb.Status, want int64) error {
	if !f.Clustered() {
		return node.CheckGPUs(status, want)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := f.best(Want{GPUs: want}, nil)
	return err
}

// HasRoom reports whether some node seems to.
func (f *Fleet) HasRoom(w Want) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	m, _ := f.best(w, nil)
	return m != nil && m.hasRoom(w)
}

// Place calls use for the node that suits best, and for the next for as long as that is store.ErrFull or ErrMoved. With
// none left it waits for room, and asks again what is wanted. A single machine is the only node, and has its own queue.
func (f *Fleet) Place(ctx context.Context, want func() (Want, error), use func(Spot) error) error {
	if !f.Clustered() {
		return f.placeHere(ctx, want, use)
	}
	var deadline time.Time
	for tried := map[string]bool{}; ; {
		w, err := want()
		var status *pb.Status
		if err == nil {
			status, err = f.propose(w, tried)
		}
		if err != nil {
			return err
		} else if status != nil {
			if err := f.try(spotOf(status, w), use); !errors.Is(err, store.ErrFull) && !errors.Is(err, store.ErrMoved) {
				return err
			}
			tried[status.Node] = true
			continue
		}
		if deadline.IsZero() && !w.Impatient {
			deadline = time.Now().Add(f.QueueTimeout)
		}
		if err := f.queue(ctx, deadline); err != nil {
			return err
		}
		tried = map[string]bool{"": true}
	}
}

func (f *Fleet) placeHere(ctx context.Context, want func() (Want, error), use func(Spot) error) error {
	w, err := want()
	status := f.ownStatus
	if err == nil && w.Isolation == contract.IsolationVM { // a kernel may be installed at any time
		status, err = f.own.Status(ctx)
	}
	if err != nil {
		return err
	}
	return use(spotOf(status, w))
}

func spotOf(status *pb.Status, w Want) Spot {
	if w.Isolation == contract.IsolationVM {
		return Spot{status.Node, status.VmRuntime}
	}
	return Spot{status.Node, status.Runtime}
}

// CheckIsolation says why no node could give a sandbox this one, if that is known. status is the Fleet's.
func (f *Fleet) CheckIsolation(status *pb.Status, isolation string) error {
	if isolation == contract.IsolationVM && status.NoVms != "" {
		return fault.Unsupported.Errorf("%s", status.NoVms)
	}
	return nil
}

func (f *Fleet) propose(w Want, tried map[string]bool) (*pb.Status, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m, err := f.best(w, tried)
	if m == nil {
		return nil, err
	}
	m.placed, m.starting = m.placed+1, m.starting+1
	if w.Siblings != nil {
		w.Siblings[m.id]++
	}
	return m.status, nil
}

func (f *Fleet) try(at Spot, use func(Spot) error) error {
	defer f.change(at.Node, func(m *member) { m.starting-- })
	return use(at)
}

// queue waits a little, as one of those that Status counts.
func (f *Fleet) queue(ctx context.Context, deadline time.Time) error {
	waiting := f.queued.Add(1)
	defer f.queued.Add(-1)
	if waiting > int64(f.MaxQueue) || time.Now().After(deadline) {
		if len(f.Present()) == 0 {
			return fault.Unavailable.Retryf(5*time.Second, "no node answers; try again, or see `forkpen node ls`")
		}
		return fault.Busy.Retryf(2*time.Second, "no node has room, and %d creates wait; try again, delete sandboxes, or add a node", waiting-1)
	}
	select {
	case <-time.After(100*time.Millisecond + rand.N(200*time.Millisecond)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Shun proposes a node no more until it has answered again.
func (f *Fleet) Shun(id string, why error) {
	f.change(id, func(m *member) { m.failure = why })
}
