package collect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/tenant"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

const (
	// Expiry, retries and packing are looked at each tick, and all that is stored at the first and every so many.
	tick          = 5 * time.Second
	ticksPerSweep = 120
	// sweepNodeEvery is for a cluster's nodes, whose copies of what others have deleted only a sweep finds.
	sweepNodeEvery = time.Minute
	// keepFetched is how long a replica keeps a blob that it has not used.
	keepFetched = 10 * time.Minute
)

// Run collects until ctx ends. A cluster's nodes need Tend too.
func (c *Collector) Run(ctx context.Context) {
	for round := 0; ; round++ {
		select {
		case <-time.After(tick):
			c.round(ctx, round%ticksPerSweep == 0, false)
		case <-ctx.Done():
			return
		}
	}
}

// round has noted whatever failed when it returns. It does nothing during a Hold. With now, it does every replica's part.
func (c *Collector) round(ctx context.Context, sweep, now bool) (done bool) {
	c.working.Lock()
	defer c.working.Unlock()
	if !c.removing.TryRLock() {
		return false
	}
	defer c.removing.RUnlock()
	c.mu.Lock()
	retries := slices.Collect(maps.Keys(c.retry))
	sweep = c.owed.Swap(false) || sweep || !c.Fleet.Clustered() && len(c.failures) > len(retries)
	c.mu.Unlock()
	for _, r := range retries {
		_ = c.Release(ctx, r.node, r.Object)
	}
	if now || c.Fleet.Tends("") {
		expired, err := c.Store.ExpireSnapshots(ctx, c.Fleet.Only())
		_, _ = c.Note("expire snapshots", err), c.ReleaseSnapshots(ctx, c.Fleet.Only(), expired)
		if sweep {
			c.Evict(ctx)
			c.sweepBucket(ctx)
		}
	}
	if c.Fleet.Clustered() {
		if (now || time.Since(c.blobsSwept) > sweepNodeEvery) && c.blobsOwed.Swap(false) {
			_, c.blobsSwept = c.sweepBlobs(ctx), time.Now()
		}
		_ = c.Note("remove fetched blobs", c.Templates.Blobs.Trim(keepFetched, func(string) bool { return false }))
	}
	if now || !c.Fleet.Clustered() {
		for _, id := range c.Fleet.Present() {
			c.tend(ctx, id, sweep, now)
		}
	}
	return true
}

// Tend does a round's work on one node of a cluster.
func (c *Collector) Tend(ctx context.Context, id string) {
	last, _ := c.swept.Load(id)
	at, _ := last.(time.Time)
	sweep := time.Since(at) > min(sweepNodeEvery, c.KeepFor)
	if sweep {
		c.swept.Store(id, time.Now())
	}
	c.tend(ctx, id, sweep, false)
}

func (c *Collector) tend(ctx context.Context, id string, sweep, now bool) {
	what := "the machine"
	if c.Fleet.Clustered() {
		what = "node " + id
	}
	if sweep {
		all, err := c.Fleet.Node(id).Objects(ctx, false)
		_ = c.Note("list what "+what+" stores", err)
		stopped, err := c.Store.StoppedCaptures(ctx, id)
		_ = c.Note("list the stopped sandboxes", err)
		var objects []Object
		for _, id := range stopped {
			objects = append(objects, Memory(id))
		}
		for _, o := range all {
			if o.Kind != nodev1.Object_KIND_RUNTIME && !c.unload(ctx, id, o) {
				objects = append(objects, Object{o.Kind, o.Id})
			}
		}
		_ = c.Release(ctx, id, objects...)
	}
	if err := c.Fleet.Node(id).Tidy(ctx, now); ctx.Err() == nil {
		_ = c.Note("tidy "+what, err)
	}
}

// unload removes a node's copy of a capture that the bucket has, once that has not been used for long.
func (c *Collector) unload(ctx context.Context, id string, o *nodev1.Object) bool {
	if c.Archives == nil || o.Kind != nodev1.Object_KIND_CAPTURE || time.Duration(o.UnusedNanos) < c.KeepFor {
		return false
	}
	has, _ := c.Archives.HasCapture(ctx, o.Id) // the next sweep asks again
	return has && c.Fleet.Node(id).Remove(ctx, o) == nil
}

func (c *Collector) sweepBucket(ctx context.Context) {
	if c.Archives == nil {
		return
	}
	_ = c.Note("drop abandoned records", c.Store.DropAbandoned(ctx))
	all, err := c.Archives.Captures(ctx)
	_ = c.Note("list the bucket", err)
	for id := range all {
		_ = c.Release(ctx, "", Capture(id))
	}
}

// Collect does at once all that would be done in time, and returns the bytes that it freed.
func (c *Collector) Collect(ctx context.Context, p tenant.Principal) (int64, error) {
	before, err := c.Usage(ctx, p)
	if err != nil {
		return 0, err
	}
	if !c.round(ctx, true, true) {
		return 0, fault.Conflict.Errorf("a backup is being made, and nothing is removed until it is done; try again then")
	}
	after, err := c.Usage(ctx, p)
	return max(total(before)-total(after), 0), cmp.Or(ctx.Err(), err)
}
