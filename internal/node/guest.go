package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/gateway"
	"github.com/forkpen/forkpen/internal/gateway/egress"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/wire"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

const bootTimeout = time.Minute

// bootSlots is how many guests boot at once. More would only make each slower.
func bootSlots() int64 { return 2 * int64(runtime.NumCPU()) }

// A guest is a booted machine with its link, claimed or not.
type guest struct {
	id     string
	shape  *pb.Shape
	driver driver.Guest
	meter  driver.Meter // nil without limits
	guard  driver.Guard // nil unless we must hold it to its memory
	link   *gateway.Link
	egress *egress.Egress
	agent  guestclient.Client

	// ctx ends when the guest does, is destroyed, or the node closes.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// detached is closed after ctx has ended and the link is closed.
	detached chan struct{}

	// halted says that it stands still, and inspected that this is for good.
	halted, inspected atomic.Bool

	history history
	// guarding is held while processes are killed for memory, and while the guest is saved.
	guarding sync.Mutex

	mu       sync.Mutex
	oomKills int64
	oomAt    time.Time
}

// ended is the cause of a guest's context when nobody asked for its end.
type ended struct{ driver.Exit }

func (e ended) Error() string { return e.Detail }

func (g *guest) ended() (ended, bool) { return errors.AsType[ended](context.Cause(g.ctx)) }

// attach serves a guest's link, and waits for its end.
func (n *Local) attach(id string, shape *pb.Shape, d driver.Guest) (*guest, error) {
	outside := n.Gateway.New()
	link, err := gateway.Attach(d.Link(), outside)
	if err != nil {
		return nil, err
	}
	g := &guest{id: id, shape: shape, driver: d, meter: d.Meter(), link: link, egress: outside, detached: make(chan struct{})}
	g.agent.Open = g.open
	g.guard, _ = g.meter.(driver.Guard)
	g.ctx, g.cancel = context.WithCancelCause(n.ctx)
	n.wg.Go(func() {
		defer close(g.detached)
		defer link.Close()
		defer outside.Close()
		for g.ctx.Err() == nil {
			if exit, err := d.Wait(g.ctx); err == nil {
				g.cancel(ended{exit})
			} else if g.ctx.Err() == nil {
				n.Log.Error("wait for a guest", "guest", id, "err", err)
				sleep(g.ctx, time.Second)
			}
		}
	})
	return g, nil
}

func (g *guest) open(ctx context.Context) (wire.Stream, error) {
	if g.ctx.Err() != nil {
		return nil, errors.New("the guest has ended")
	}
	return g.link.DialAgent(ctx)
}

func (n *Local) specOf(shape *pb.Shape) driver.Spec {
	return driver.Spec{Image: n.Blobs.Path(shape.Image), CPUMillis: shape.CpuMillis, Memory: shape.Memory, Disk: shape.Disk, Processes: shape.Processes}
}

// boot returns a guest that answers. One that is not yet urgent runs on spare
// CPU time, and may take any time.
func (n *Local) boot(ctx context.Context, id string, shape *pb.Shape, spec driver.Spec) (_ *guest, err error) {
	ctx, done := telemetry.Begin(ctx, "guest_boot")
	defer done(&err)
	if spec.Urgent == nil {
		limit := bootTimeout
		if spec.From != nil {
			limit *= 10 // it may have millions of files
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	starter, err := n.driverFor(shape)
	if err != nil {
		return nil, err
	}
	d, err := starter.Start(ctx, id, spec)
	if err != nil {
		return nil, n.explainBoot(ctx, err)
	}
	n.room.limitMemory()
	g, err := n.attach(id, shape, d)
	if err != nil {
		return nil, errors.Join(err, n.Driver.Destroy(context.WithoutCancel(ctx), id))
	}
	if _, err = n.greet(ctx, g); err == nil {
		err = d.Activate()
	}
	if err != nil {
		n.discard(g)
		if exit, ok := g.ended(); ok && exit.Cause == contract.PlatformFault { // which says nothing against what it was to restore
			err = fault.Unavailable.Errorf("%s; try again", exit.Detail)
		} else if ok {
			err = fmt.Errorf("%s: %s", exit.Detail, plain.Short(strings.Join(strings.Fields(exit.Log), " "), 500))
		}
		return nil, n.explainBoot(ctx, err)
	}
	return g, nil
}

// explainBoot gives a failed boot its cause, if that is known.
func (n *Local) explainBoot(ctx context.Context, err error) error {
	if full := n.room.checkDisk(); full != nil && ctx.Err() == nil {
		return full
	} else if fault.DiskFull.Has(err) || fault.Unsupported.Has(err) {
		return err
	}
	return fmt.Errorf("%w: %w", errBoot, err)
}

// errBoot is wrapped when a boot has failed for no cause that is known to last.
var errBoot = errors.New("boot a guest")

func (g *guest) halt(ctx context.Context) error {
	g.halted.Store(true)
	return g.driver.Halt(ctx)
}

func (g *guest) proceed(ctx context.Context) error {
	defer g.halted.Store(false)
	return g.driver.Proceed(ctx)
}

// detach returns once the guest's link is closed.
func (g *guest) detach() {
	g.cancel(nil)
	<-g.detached
}

// retire destroys a sandbox's guest, whose count of CPU time would go with it. It may be repeated, also at once.
func (n *Local) retire(ctx context.Context, s *sandbox) error {
	if usage, _ := s.guest.usage(); usage.GetCpuNanos() > 0 {
		n.traffic.add(&pb.Traffic{Sandbox: s.claim.Ref.Sandbox, Epoch: s.claim.Ref.Epoch, CpuNanos: usage.CpuNanos})
	}
	s.guest.detach()
	return n.remove(ctx, s.guest.id)
}

func (n *Local) remove(ctx context.Context, id string) error {
	if err := n.Driver.Destroy(ctx, id); err != nil {
		return err
	}
	if err := n.closeTrace(ctx, id); err != nil {
		return err
	}
	return errors.Join(n.unbindFolders(id), os.RemoveAll(n.claimPath(id)), os.RemoveAll(n.tracePath(id)))
}

// discard destroys a guest that no sandbox has. If that fails, Tidy tries again.
func (n *Local) discard(g *guest) {
	g.detach()
	n.removeOrLeave(context.Background(), g.id)
}

// watch holds a claimed guest to its memory, samples its use, and reports its end.
func (n *Local) watch(s *sandbox) {
	ref, g := s.claim.Ref, s.guest
	if s.claim.IdleNanos > 0 {
		n.wg.Go(func() { n.watchIdle(s) })
	}
	if s.trace != nil {
		n.wg.Go(func() { n.followTrace(g, s.trace) })
	}
	n.wg.Go(g.keepHistory)
	n.wg.Go(func() {
		if g.guard != nil {
			n.guardMemory(ref, g)
		}
		<-g.detached
		if exit, ok := g.ended(); ok {
			n.Log.Warn("a sandbox ended by itself", "sandbox", ref.Sandbox, "cause", exit.Cause, "detail", exit.Detail, "output", exit.Log)
			n.reportEnd(ref, exit.Cause, exit.Detail)
		}
	})
}

func (n *Local) reportEnd(ref *pb.Ref, cause contract.Cause, detail string) {
	n.spool.add(&pb.Report{Ref: ref, What: &pb.Report_Ended{Ended: &pb.Ended{Cause: string(cause), Detail: detail}}})
}

func (g *guest) usage() (*pb.Usage, error) {
	if g.meter == nil {
		return &pb.Usage{}, nil
	}
	u, err := g.meter.Usage()
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if u.OOMKills > g.oomKills {
		g.oomKills, g.oomAt = u.OOMKills, time.Now()
	}
	usage := &pb.Usage{CpuNanos: int64(u.CPU), Memory: u.Memory, Cache: u.Cache}
	if !g.oomAt.IsZero() {
		usage.OomKillUnixNano = g.oomAt.UnixNano()
	}
	return usage, nil
}

// sleep reports whether it slept for all of d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
