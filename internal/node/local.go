package node

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/forkpen/forkpen/internal/archive"
	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/capture"
	"github.com/forkpen/forkpen/internal/cgroup"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/disk"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/flight"
	"github.com/forkpen/forkpen/internal/gateway/egress"
	"github.com/forkpen/forkpen/internal/gpu"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/wire"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// Config is what a Local needs.
type Config struct {
	// Dir is the node's own directory, on the disk that its guests write to.
	Dir string
	// Driver is gVisor's. It also lists and destroys the guests of VMs, which may be nil.
	Driver driver.Driver
	VMs    driver.Hypervisor
	Blobs  *blob.Store
	// Archives is the cluster's, or nil.
	Archives *archive.Store
	// Disks has all but its Overfull and Failed, which are the node's.
	Disks disk.Config
	// CaptureDir is on the same file system as Dir.
	CaptureDir string
	// Folders are those of the machine that sandboxes may mount, and Private one that they never may.
	Folders []Folder
	Private string
	Gateway *egress.Gateway
	// Trust is the certificates, in PEM, that every guest gets.
	Trust string
	// Cgroup is the subtree that all guests are in, or nil.
	Cgroup *cgroup.Group
	Log    *slog.Logger

	// FindGPUs is nil unless the operator has turned them on.
	FindGPUs GPUFinder

	// MaxSandboxes is by default what the machine's memory allows.
	MaxSandboxes int
	// MaxQueue is how many creates may wait for room, each for QueueTimeout.
	MaxQueue     int
	QueueTimeout time.Duration
	// PoolSize is the most guests that are kept warm for one shape; 0 is none.
	// A pool that is not used for PoolIdle is emptied.
	PoolSize int
	PoolIdle time.Duration
	// DiskWarning is the free space below which the node warns. By default it suits the disk.
	DiskWarning int64
}

// Local is the Node of this machine. Lock order: suspending, mu, pools.mu.
type Local struct {
	Config
	room     *room
	gpus     *gpus
	pools    *pools
	spool    *spool
	boots    *semaphore.Weighted
	disks    *disk.Disks
	captures *capture.Store
	control  Control       // set by Serve, and so before any policy
	serving  chan struct{} // closed once it is
	traffic  traffic
	traces   sync.Map // by guest
	// lost are the traced guests that were not found at start-up. Serve removes them.
	lost sync.Map

	transfers flight.Group
	uploads   *semaphore.Weighted
	// installing is locked to remove runtimes, and read-locked to fetch one.
	installing sync.RWMutex
	suspending sync.Mutex

	// ctx ends at Close, and with it every goroutine in wg.
	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup

	mu        sync.Mutex
	sandboxes map[run]*sandbox
	packing   map[string]chan struct{} // by disk; closed when that is over
	destroyed fence
	writers   writers
	// With either of these, nothing starts.
	suspended, leaving bool
	// leftovers are the guests that no sandbox has, and that could not be removed yet.
	leftovers sync.Map
}

// A run is a Ref as a key.
type run struct {
	sandbox string
	epoch   int64
}

func runOf(ref *pb.Ref) run { return run{ref.GetSandbox(), ref.GetEpoch()} }

// A sandbox is a Ref and the guest that it claimed.
type sandbox struct {
	claim   *pb.Claim
	trace   *trace // nil unless the claim asks for one
	gpus    *gpu.Set
	abort   context.CancelFunc
	started chan struct{} // closed once the next four are set
	guest   *guest
	release []func() // its place, and its disks
	reply   *pb.StartResponse
	err     error

	// bound is closed once the guest has its setup, and has run its hook. Until then it is held.
	bound chan struct{}
	use   activity
	// policy is the revision that it was last given.
	policy atomic.Int64
	// restartClock is set while it is suspended. Local.suspending guards it.
	restartClock func()

	// failedDisk spaces out the reports of one. Only the disks' watcher uses it.
	failedDisk struct {
		next time.Time
		wait time.Duration
	}

	// saving is held to save or destroy it, and guards the rest.
	saving sync.Mutex
	// lostWrites says that a disk could not be synced as the sandbox stopped.
	lostWrites bool
	// unflushed says that it is a VM that would not write out its cache, when it was last asked.
	unflushed bool
	// failed is the last Save that did, so that a repeat does not go another way.
	failed struct {
		capture string
		err     error
	}
}

func (s *sandbox) held() bool {
	select {
	case <-s.bound:
		return false
	default:
		return true
	}
}

func (s *sandbox) runs() bool {
	select {
	case <-s.started:
		return s.err == nil && s.guest.ctx.Err() == nil
	default:
		return false
	}
}

func (s *sandbox) releaseAll() {
	for _, release := range s.release {
		release()
	}
}

var _ Node = (*Local)(nil)

// Open takes over the guests that an earlier server left, and removes those
// that no sandbox had claimed. Reports wait until Serve.
func Open(ctx context.Context, config Config) (_ *Local, err error) {
	n := &Local{Config: config, sandboxes: map[run]*sandbox{}, packing: map[string]chan struct{}{}, boots: semaphore.NewWeighted(bootSlots())}
	n.writers, n.uploads = newWriters(), semaphore.NewWeighted(maxUploads)
	if err := errors.Join(os.MkdirAll(n.claimPath(""), 0o700), os.MkdirAll(n.tracePath(""), 0o700)); err != nil {
		return nil, err
	}
	if n.room, err = newRoom(config); err != nil {
		return nil, err
	}
	if n.spool, err = openSpool(filepath.Join(n.Dir, "spool"), n.Log); err != nil {
		return nil, err
	}
	if n.captures, err = capture.Open(n.CaptureDir); err != nil {
		return nil, err
	}
	n.Disks.Overfull, n.Disks.Failed = n.reportOverfull, n.reportFailed
	if n.disks, err = disk.Open(n.Disks); err != nil {
		return nil, err
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.pools, n.traffic.wake, n.serving = newPools(n), make(chan struct{}, 1), make(chan struct{})
	n.gpus = newGPUs(config, n.gpusOfLeftovers)
	if err := n.recover(ctx); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// Serve delivers the reports that are waiting, and from then on each new one.
func (n *Local) Serve(ctx context.Context, control Control) error {
	if err := n.spool.begin(ctx, control); err != nil {
		return err
	}
	n.control = control
	close(n.serving)
	for id := range n.lost.Range {
		n.removeOrLeave(ctx, id.(string))
	}
	n.wg.Go(func() { n.spool.deliver(n.ctx, control) })
	n.wg.Go(n.recordTraffic)
	return nil
}

// Close empties the pools and lets go of the sandboxes, which go on running.
// No call may be in progress.
func (n *Local) Close() {
	n.pools.close()
	n.cancel()
	n.wg.Wait()
	n.disks.Close()
	if n.VMs != nil {
		n.VMs.Close()
	}
}

// find returns a sandbox once its Start has succeeded.
func (n *Local) find(ctx context.Context, ref *pb.Ref) (*sandbox, error) {
	n.mu.Lock()
	s := n.sandboxes[runOf(ref)]
	n.mu.Unlock()
	if s == nil {
		return nil, ErrUnknown
	}
	select {
	case <-s.started:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.err != nil {
		return nil, ErrUnknown
	}
	return s, nil
}

func (n *Local) forget(s *sandbox) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if key := runOf(s.claim.Ref); n.sandboxes[key] == s {
		delete(n.sandboxes, key)
	}
}

// Destroy implements Node.
func (n *Local) Destroy(ctx context.Context, ref *pb.Ref) error {
	n.mu.Lock()
	n.destroyed.add(runOf(ref), time.Now())
	if s := n.sandboxes[runOf(ref)]; s != nil {
		s.abort()
	}
	n.mu.Unlock()
	s, err := n.find(ctx, ref)
	if errors.Is(err, ErrUnknown) {
		return nil
	} else if err != nil {
		return err
	}
	if s.claim.Disk != "" {
		s.guest.settle(ctx)
	}
	s.guest.cancel(nil) // which breaks off a Save
	s.saving.Lock()
	defer s.saving.Unlock()
	return n.dispose(ctx, s)
}

// dispose requires s.saving.
func (n *Local) dispose(ctx context.Context, s *sandbox) error {
	if err := n.retire(ctx, s); err != nil {
		return err
	}
	s.releaseAll()
	n.forget(s)
	return nil
}

// Open implements Node.
func (n *Local) Open(ctx context.Context, req *pb.OpenRequest) (wire.Stream, error) {
	s, err := n.find(ctx, req.Ref)
	if err != nil {
		return nil, err
	}
	if req.Background {
		return s.guest.open(ctx)
	}
	select {
	case <-s.bound:
	case <-s.guest.ctx.Done():
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return s.use.open(func() (wire.Stream, error) {
		if err := n.rouse(ctx, s); err != nil {
			return nil, err
		}
		return s.guest.open(ctx)
	})
}

// Usage implements Node.
func (n *Local) Usage(ctx context.Context, ref *pb.Ref) (*pb.Usage, error) {
	s, err := n.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	if s.guest.ctx.Err() != nil {
		return nil, ErrUnknown
	}
	return s.guest.usage()
}

// List implements Node.
func (n *Local) List(_ context.Context, req *pb.ListRequest) ([]*pb.Run, error) {
	n.mu.Lock()
	all := slices.Collect(maps.Values(n.sandboxes))
	n.mu.Unlock()
	runs, wanted := make([]*pb.Run, len(all)), slices.Sorted(slices.Values(req.UsageOf))
	for i, s := range all {
		runs[i] = &pb.Run{Ref: s.claim.Ref, Held: s.held(), PolicyRevision: s.policy.Load()}
		if _, named := slices.BinarySearch(wanted, s.claim.Ref.Sandbox); (named || req.WithUsage) && s.runs() {
			usage, err := s.guest.usage() // it may have only just ended
			runs[i].Metered, runs[i].CpuNanos = err == nil, usage.GetCpuNanos()
		}
	}
	return runs, nil
}

// Status implements Node.
func (n *Local) Status(ctx context.Context) (*pb.Status, error) {
	free, size, _ := hostfs.Space(n.Dir)
	return n.describeVMs(ctx, n.gpus.describe(&pb.Status{
		Node:           n.spool.node(),
		Runtime:        n.Driver.Version(),
		LimitsEnforced: n.Cgroup != nil,
		Sandboxes:      n.room.used.Load(),
		MaxSandboxes:   n.room.max,
		Queued:         n.room.queued.Load(),
		Pooled:         int64(n.pools.ready()),
		PoolSize:       int64(n.PoolSize),
		Warnings:       n.room.warnings(),
		Memory:         n.room.memory,
		MemoryFree:     n.room.freeMemory(),
		DiskFree:       free,
		DiskSize:       size,
		Arch:           runtime.GOARCH,
		Machine:        machine(),
		Isolations:     []string{contract.IsolationGVisor},
		Images:         n.cachedImages(),
	})), nil
}
