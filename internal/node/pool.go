package node

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

const (
	// maxPools bounds the shapes that are kept warm.
	maxPools = 8
	// A pool is looked at this often within PoolIdle.
	ticksPerIdle = 4
	// refillDelay lets a new sandbox's first command have the machine to itself.
	refillDelay = 30 * time.Millisecond
)

type shapeKey struct {
	image, capture, runtime      string
	cpu, memory, disk, processes int64
	trace                        bool
}

// A pool keeps as many guests of a shape as were lately asked for in one
// second, and one more.
type pool struct {
	start   *pb.StartRequest
	guests  []*warm // oldest first
	want    int
	recent  []time.Time // creates in the last second
	peak    int         // of len(recent), since the last tick
	unused  int         // ticks with no create
	lastUse time.Time
	tick    *time.Timer
}

// A warm is a guest that no sandbox has ever had. It may still be booting.
type warm struct {
	cancel context.CancelFunc
	urgent chan struct{}
	booted chan struct{}
	guest  *guest // set before booted is closed; nil if the boot failed
}

func (w *warm) ready() bool {
	select {
	case <-w.booted:
		return true
	default:
		return false
	}
}

type pools struct {
	node *Local
	wg   sync.WaitGroup // boots and discards

	mu      sync.Mutex
	byShape map[shapeKey]*pool
	booting int
	closed  bool
}

func newPools(n *Local) *pools { return &pools{node: n, byShape: map[shapeKey]*pool{}} }

// take notes the demand for a shape and returns a guest of it, if there is one
// that is ready or on its way. hit says that it was ready.
func (ps *pools) take(ctx context.Context, req *pb.StartRequest) (g *guest, hit bool) {
	if ps.node.PoolSize == 0 {
		return nil, false
	}
	d, err := ps.node.driverFor(req.Shape)
	if err != nil {
		return nil, false
	}
	version := d.Version() // a VM's kernel may be replaced at any time
	ps.mu.Lock()
	p := ps.demand(req.Shape, req.Shape.Isolation+" "+version, req.Capture, req.Trace)
	var w *warm
	if len(p.guests) > 0 {
		i := max(slices.IndexFunc(p.guests, (*warm).ready), 0)
		w = p.guests[i]
		p.guests = slices.Delete(p.guests, i, i+1)
	}
	ps.mu.Unlock()
	time.AfterFunc(refillDelay, ps.refill)
	if w == nil {
		return nil, false
	}

	hit = w.ready()
	close(w.urgent)
	defer time.AfterFunc(bootTimeout, w.cancel).Stop()
	defer context.AfterFunc(ctx, w.cancel)()
	<-w.booted
	return w.guest, hit && w.guest != nil
}

// demand requires ps.mu.
func (ps *pools) demand(shape *pb.Shape, under, capture string, trace bool) *pool {
	key := shapeKey{shape.Image, capture, under, shape.CpuMillis, shape.Memory, shape.Disk, shape.Processes, trace}
	p := ps.byShape[key]
	if p == nil {
		if len(ps.byShape) == maxPools {
			ps.evictOldest()
		}
		p = &pool{start: &pb.StartRequest{Shape: shape, Capture: capture, Memory: capture != "", Trace: trace}}
		p.tick = time.AfterFunc(ps.node.PoolIdle/ticksPerIdle, func() { ps.age(key, p) })
		ps.byShape[key] = p
	}
	p.lastUse = time.Now()
	p.recent = append(slices.DeleteFunc(p.recent, func(t time.Time) bool { return p.lastUse.Sub(t) > time.Second }), p.lastUse)
	p.peak = max(p.peak, len(p.recent))
	p.want = max(p.want, min(p.peak+1, ps.node.PoolSize))
	return p
}

// evictOldest requires ps.mu.
func (ps *pools) evictOldest() {
	var oldest shapeKey
	at := time.Now()
	for key, p := range ps.byShape {
		if !p.lastUse.After(at) {
			oldest, at = key, p.lastUse
		}
	}
	ps.drop(oldest)
}

// drop requires ps.mu.
func (ps *pools) drop(key shapeKey) {
	p := ps.byShape[key]
	p.tick.Stop()
	ps.shrink(p, 0)
	delete(ps.byShape, key)
}

// age lets a pool follow falling demand.
func (ps *pools) age(key shapeKey, p *pool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byShape[key] != p {
		return
	}
	if p.peak > 0 {
		ps.shrink(p, min(p.peak+1, p.want))
		p.peak, p.unused = 0, 0
	} else if p.unused++; p.unused < ticksPerIdle {
		ps.shrink(p, (p.want+1)/2)
	} else {
		ps.drop(key)
		return
	}
	p.tick.Reset(ps.node.PoolIdle / ticksPerIdle)
}

// shrink requires ps.mu.
func (ps *pools) shrink(p *pool, want int) {
	p.want = want
	for len(p.guests) > want {
		w := p.guests[len(p.guests)-1]
		p.guests = p.guests[:len(p.guests)-1]
		w.cancel()
		ps.wg.Go(func() {
			if <-w.booted; w.guest != nil {
				ps.node.discard(w.guest)
			}
		})
	}
}

// refill starts boots for the pools that are furthest from what they want.
func (ps *pools) refill() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for !ps.closed && ps.booting < max(1, runtime.NumCPU()/4) {
		var neediest *pool
		total := 0
		for _, p := range ps.byShape {
			total += len(p.guests)
			if len(p.guests) < p.want && (neediest == nil || len(p.guests) < len(neediest.guests)) {
				neediest = p
			}
		}
		if neediest == nil {
			return
		}
		if !ps.node.room.spare(total) {
			return // the next create asks again
		}
		ps.bootFor(neediest)
	}
}

// bootFor requires ps.mu.
func (ps *pools) bootFor(p *pool) {
	ctx, cancel := context.WithCancel(ps.node.ctx)
	w := &warm{cancel: cancel, urgent: make(chan struct{}), booted: make(chan struct{})}
	p.guests = append(p.guests, w)
	ps.booting++
	ps.wg.Go(func() {
		g, err := ps.node.bootFor(ctx, nil, p.start, w.urgent)
		ps.mu.Lock()
		if ps.booting--; err != nil && ctx.Err() == nil {
			// Do not try again until a create asks, and can be told why.
			ps.node.Log.Warn("boot a guest for a pool", "err", err)
			p.guests = slices.DeleteFunc(p.guests, func(other *warm) bool { return other == w })
			p.want = len(p.guests)
		}
		ps.mu.Unlock()
		cancel()
		w.guest = g
		close(w.booted)
		ps.refill()
	})
}

// forget empties the pools of a capture or an image that is being removed, and returns once none is booting from it.
func (ps *pools) forget(source string) {
	var guests []*warm
	ps.mu.Lock()
	for key, p := range ps.byShape {
		if key.capture == source || key.image == source {
			guests = append(guests, p.guests...)
			ps.drop(key)
		}
	}
	ps.mu.Unlock()
	for _, w := range guests {
		<-w.booted
	}
}

func (ps *pools) ready() (n int) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.byShape {
		for _, w := range p.guests {
			if w.ready() {
				n++
			}
		}
	}
	return n
}

func (ps *pools) close() {
	ps.mu.Lock()
	ps.closed = true
	for key := range ps.byShape {
		ps.drop(key)
	}
	ps.mu.Unlock()
	ps.wg.Wait()
}
