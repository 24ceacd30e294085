package node

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/gpu"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// A GPUFinder returns all the GPUs that sandboxes may have, as they are now. It gets one call at a time.
type GPUFinder func() (*gpu.Set, error)

// lookEvery is how old what Status says of the machine's GPUs may be, and what a create that has waited is given.
const lookEvery = 10 * time.Second

var (
	errGPUsOff   = errors.New("GPUs are off on this server; its operator can turn them on with `forkpen serve --gpus all`")
	errGPUMemory = fault.Unsupported.Errorf("it has a GPU, and %s", contract.NoGPUMemory)
)

// CheckGPUs is a fault.NoGPU if a node could not give a sandbox so many, however long that waited.
func CheckGPUs(status *pb.Status, want int64) error {
	switch {
	case want <= status.Gpus:
		return nil
	case status.Gpus == 0:
		return fault.NoGPU.Errorf("resources.gpus is %d, and there is no GPU: %s", want, status.NoGpus)
	}
	return fault.NoGPU.Errorf("resources.gpus is %d, and this machine has %d for all its sandboxes; ask for fewer", want, status.Gpus)
}

// gpus gives each of the machine's to one sandbox at a time. They are known by their minor numbers.
type gpus struct {
	config Config
	// stuck returns those of guests that no sandbox has, and that could not be removed yet.
	stuck func() []uint32

	mu       sync.Mutex
	found    *gpu.Set // nil if there is a problem
	problem  error
	lookedAt time.Time
	// held has two runs of one sandbox while that is rolled back.
	held    map[run][]uint32
	queue   []run         // first come, first served
	changed chan struct{} // closed and replaced when held or queue loses one
}

func newGPUs(config Config, stuck func() []uint32) *gpus {
	return &gpus{config: config, stuck: stuck, problem: errGPUsOff, held: map[run][]uint32{}, changed: make(chan struct{})}
}

// look finds the GPUs again, since a driver may be loaded or replaced under a running server. It requires g.mu.
func (g *gpus) look() {
	if g.config.FindGPUs != nil {
		g.found, g.problem = g.config.FindGPUs()
		g.lookedAt = time.Now()
	}
}

// lookIfOld requires g.mu.
func (g *gpus) lookIfOld() {
	if time.Since(g.lookedAt) > lookEvery {
		g.look()
	}
}

// count fills in what a status says of GPUs alone. It requires g.mu.
func (g *gpus) count(status *pb.Status) *pb.Status {
	if g.problem != nil {
		status.NoGpus = g.problem.Error()
	} else {
		status.Gpus, status.GpusFree = int64(len(g.found.GPUs)), int64(len(g.free()))
	}
	return status
}

// describe adds the GPUs to a status, with the creates that wait for them and any warning.
func (g *gpus) describe(status *pb.Status) *pb.Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lookIfOld()
	status.Queued += int64(len(g.queue))
	switch {
	case g.config.FindGPUs == nil:
	case g.problem != nil:
		status.Warnings = append(status.Warnings, "no sandbox can have a GPU: "+g.problem.Error())
	case g.found.Warning() != "":
		status.Warnings = append(status.Warnings, g.found.Warning())
	}
	return g.count(status)
}

// free requires g.mu, and no problem.
func (g *gpus) free() (minors []uint32) {
	taken := g.stuck()
	for _, held := range g.held {
		taken = append(taken, held...)
	}
	for _, d := range g.found.GPUs {
		if !slices.Contains(taken, d.Minor) {
			minors = append(minors, d.Minor)
		}
	}
	return minors
}

// pick returns the GPUs that r can have now, or nil. It requires g.mu, and no problem.
func (g *gpus) pick(r run, want int) []uint32 {
	for other, held := range g.held {
		if other.sandbox == r.sandbox && len(g.found.With(held).GPUs) == want {
			return held // it has them already, and would wait for itself
		}
	}
	if free := g.free(); len(free) >= want && (len(g.queue) == 0 || g.queue[0] == r) {
		return free[:want]
	}
	return nil
}

// take waits for GPUs as a create does for room. They are r's until it is released.
func (g *gpus) take(ctx context.Context, r run, want int) (*gpu.Set, error) {
	wait, cancel := context.WithTimeout(ctx, g.config.QueueTimeout)
	defer cancel()
	g.mu.Lock()
	defer g.mu.Unlock()
	defer g.leave(r)
	for g.look(); ; {
		status := g.count(&pb.Status{})
		if err := CheckGPUs(status, int64(want)); err != nil {
			return nil, err
		} else if minors := g.pick(r, want); minors != nil {
			g.held[r] = minors
			return g.found.With(minors), nil
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if wait.Err() != nil || !g.join(r) {
			return nil, fault.Busy.Retryf(retryAfter, "resources.gpus is %d, and %d of the machine's %d are free; try again, or stop or delete a sandbox that has one", want, status.GpusFree, status.Gpus)
		}
		changed := g.changed
		g.mu.Unlock()
		select {
		case <-changed:
		case <-wait.Done():
		case <-time.After(time.Second): // nothing tells of a leftover that has been removed, or of a new driver
		}
		g.mu.Lock()
		g.lookIfOld()
	}
}

// join reports whether r may wait. It requires g.mu.
func (g *gpus) join(r run) bool {
	if !slices.Contains(g.queue, r) && len(g.queue) < g.config.MaxQueue {
		g.queue = append(g.queue, r)
	}
	return slices.Contains(g.queue, r)
}

// leave requires g.mu.
func (g *gpus) leave(r run) {
	g.queue = slices.DeleteFunc(g.queue, func(other run) bool { return other == r })
	g.wake()
}

// wake requires g.mu.
func (g *gpus) wake() {
	close(g.changed)
	g.changed = make(chan struct{})
}

func (g *gpus) release(r run) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, has := g.held[r]; has {
		delete(g.held, r)
		g.wake()
	}
}

// adopt holds the GPUs of a guest that an earlier server started, whatever the settings now are.
func (g *gpus) adopt(claim *pb.Claim) (release func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(claim.Gpus) == 0 {
		return func() {}
	}
	g.held[runOf(claim.Ref)] = claim.Gpus
	return func() { g.release(runOf(claim.Ref)) }
}

// takeGPUs gives a sandbox those of its shape, and puts them in its claim.
func (n *Local) takeGPUs(ctx context.Context, s *sandbox, req *pb.StartRequest) (err error) {
	if req.Shape.Gpus == 0 {
		return nil
	}
	if s.gpus, err = n.gpus.take(ctx, runOf(req.Ref), int(req.Shape.Gpus)); err != nil {
		return err
	}
	s.release = append(s.release, func() { n.gpus.release(runOf(req.Ref)) })
	for _, d := range s.gpus.GPUs {
		s.claim.Gpus = append(s.claim.Gpus, d.Minor)
	}
	return nil
}

// gpusOfLeftovers passes over a guest with no claim, which has run no code of a user's.
func (n *Local) gpusOfLeftovers() (minors []uint32) {
	for id := range n.leftovers.Range {
		var claim pb.Claim
		if data, err := os.ReadFile(n.claimPath(id.(string))); err == nil && proto.Unmarshal(data, &claim) == nil {
			minors = append(minors, claim.Gpus...)
		}
	}
	return minors
}
