package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

const (
	// memoryPerSandbox sizes the default number of sandboxes. Memory limits are
	// not reserved: most sandboxes use a small part of theirs.
	memoryPerSandbox = 40 << 20
	// Below minFreeMemory creates wait, and below minFreeDisk they are refused.
	minFreeMemory = 128 << 20
	minFreeDisk   = 256 << 20

	retryAfter = 2 * time.Second
)

// room decides whether the machine can take another sandbox.
type room struct {
	Config
	memory int64 // what all guests together may use
	max    int64
	places *semaphore.Weighted

	used, queued atomic.Int64
	// over counts adopted sandboxes beyond max. Their places are not given out again.
	over atomic.Int64
}

func newRoom(config Config) (*room, error) {
	total, _, err := machineMemory()
	if err != nil {
		return nil, err
	}
	r := &room{Config: config, max: int64(config.MaxSandboxes)}
	if r.Cgroup != nil {
		if limit := r.Cgroup.Child("..").MemoryLimit(); limit > 0 {
			total = min(total, limit)
		}
	}
	// The rest is for the server, and for whatever else the machine does.
	r.memory = total - max(total/10, min(256<<20, total/4))
	r.limitMemory()
	if r.max == 0 {
		r.max = max(r.memory/memoryPerSandbox, 1)
	}
	r.places = semaphore.NewWeighted(r.max)
	return r, nil
}

// limitMemory is repeated at each boot, since a new keeper makes a new cgroup.
func (r *room) limitMemory() {
	if r.Cgroup != nil {
		if err := r.Cgroup.SetMemory(r.memory); err != nil {
			r.Log.Warn("limit the memory of all sandboxes together", "err", err)
		}
	}
}

func machineMemory() (total, available int64, err error) {
	data, err := os.ReadFile("/proc/meminfo")
	for line := range strings.Lines(string(data)) {
		if rest, ok := strings.CutPrefix(line, "MemTotal:"); ok {
			_, err = fmt.Sscan(rest, &total)
		} else if rest, ok := strings.CutPrefix(line, "MemAvailable:"); ok && err == nil {
			_, err = fmt.Sscan(rest, &available)
			break
		}
	}
	return total << 10, available << 10, err
}

// freeMemory is how much more the guests could take, or less than that if it is plenty.
func (r *room) freeMemory() int64 {
	_, free, _ := machineMemory()
	if r.Cgroup == nil {
		return free
	}
	held, _ := r.Cgroup.Charged()
	if held > r.memory/2 {
		held, _, _ = r.Cgroup.Memory()
	}
	return max(min(free, r.memory-held), 0)
}

func (r *room) memoryShort() bool { return r.freeMemory() < minFreeMemory }

// crowded reports whether creates wait, or soon may.
func (r *room) crowded() bool { return r.used.Load() >= r.max || r.memoryShort() }

func (r *room) checkDisk() error { return r.checkDiskFor(0) }

// checkDiskFor wants the least free space to be left after so many bytes are written.
func (r *room) checkDiskFor(size int64) error {
	if free, _, err := hostfs.Space(r.Dir); err == nil && free < minFreeDisk+size {
		return fault.DiskFull.Errorf("the server's disk is full: %d MiB are free, and this needs %d; delete sandboxes or templates, or free space there",
			free>>20, (minFreeDisk+size)>>20)
	}
	return nil
}

func (r *room) diskLow() bool {
	free, size, err := hostfs.Space(r.Dir)
	return err == nil && free < cmp.Or(r.DiskWarning, min(max(size/20, 2<<30), 10<<30))
}

func (r *room) warnings() []string {
	var warnings []string
	if r.diskLow() {
		free, _, _ := hostfs.Space(r.Dir)
		warnings = append(warnings, fmt.Sprintf("the server's disk is nearly full: %d MiB are free, and creates are refused below %d", free>>20, minFreeDisk>>20))
	}
	if r.memoryShort() {
		warnings = append(warnings, "the machine is out of memory: creates wait")
	}
	return warnings
}

// spare reports whether there is room for a warm guest besides those there are.
func (r *room) spare(warm int) bool {
	return r.used.Load()+int64(warm) < r.max && r.queued.Load() == 0 && !r.memoryShort() && r.checkDisk() == nil
}

// occupy takes a place for an adopted sandbox, even one too many.
func (r *room) occupy() (release func()) {
	if !r.places.TryAcquire(1) {
		r.over.Add(1)
	}
	return r.count()
}

func (r *room) count() (release func()) {
	r.used.Add(1)
	return sync.OnceFunc(func() {
		r.used.Add(-1)
		for {
			if over := r.over.Load(); over == 0 {
				r.places.Release(1)
				return
			} else if r.over.CompareAndSwap(over, over-1) {
				return
			}
		}
	})
}

// A turn is one create's time in the queue.
type turn struct {
	room     *room
	deadline time.Time
	waiting  bool
}

// enter waits for a place, first come first served.
func (r *room) enter(ctx context.Context, shape *pb.Shape) (release func(), err error) {
	if shape.Memory > r.memory {
		return nil, fault.Unsupported.Errorf("resources.memory is %s, and this machine has %d MiB for all its sandboxes; ask for less",
			contract.Size(shape.Memory), r.memory>>20)
	}
	if err := r.checkDisk(); err != nil {
		return nil, err
	}
	t := &turn{room: r, deadline: time.Now().Add(r.QueueTimeout)}
	defer t.leave()
	if err := t.await(ctx); err != nil {
		return nil, err
	}
	release = r.count()
	for r.memoryShort() {
		if !t.queue() || time.Now().After(t.deadline) || !sleep(ctx, 100*time.Millisecond) {
			release()
			return nil, fault.Busy.Retryf(retryAfter, "the machine is out of memory; try again, or delete sandboxes")
		}
	}
	return release, nil
}

// queue reports whether the turn may wait.
func (t *turn) queue() bool {
	if !t.waiting {
		if t.room.queued.Add(1) > int64(t.room.MaxQueue) {
			t.room.queued.Add(-1)
			return false
		}
		t.waiting = true
	}
	return true
}

// await takes a place within the turn's time.
func (t *turn) await(ctx context.Context) error {
	r := t.room
	if r.places.TryAcquire(1) {
		return nil
	}
	if t.queue() {
		wait, cancel := context.WithDeadline(ctx, t.deadline)
		defer cancel()
		if err := r.places.Acquire(wait, 1); err == nil || ctx.Err() != nil {
			return err
		}
	}
	return fault.Busy.Retryf(retryAfter, "the machine is full: it has %d of %d sandboxes, and %d creates wait; try again, or delete sandboxes",
		r.used.Load(), r.max, r.queued.Load())
}

func (t *turn) leave() {
	if t.waiting {
		t.room.queued.Add(-1)
	}
}
