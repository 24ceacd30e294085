// Package collect removes what no record refers to any more, and says what
// takes the disk.
//
// A record is written before the capture or disk that it names is made, so
// whatever a node has and no record holds is garbage. Those who drop a
// reference say so, which only makes its removal prompt: a sweep of all that the
// node has finds the rest, also after a crash.
package collect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/forkpen/forkpen/internal/archive"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/template"
	nodev1 "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// An Object is a capture, its memory, or a disk.
type Object struct {
	Kind nodev1.Object_Kind
	ID   string
}

// Capture returns the Object of that kind. One with no ID is ignored everywhere.
func Capture(id string) Object { return Object{nodev1.Object_KIND_CAPTURE, id} }

// Disk is like Capture.
func Disk(id string) Object { return Object{nodev1.Object_KIND_DISK, id} }

// Memory is the memory in a capture whose files stay. No record refers to it apart.
func Memory(capture string) Object { return Object{nodev1.Object_KIND_MEMORY, capture} }

func (o Object) String() string {
	return strings.ToLower(strings.TrimPrefix(o.Kind.String(), "KIND_")) + " " + o.ID
}

// A Failure is a clean-up that has not succeeded yet.
type Failure struct {
	What, Error string
	Since       time.Time

	last time.Time
}

// In a cluster a failure that has not come again for so long is dropped: another replica may have done the work.
const forgetFailure = 3 * time.Minute

// A stray is an object that a node, or with "" the bucket, may have.
type stray struct {
	node string
	Object
}

// A Collector looks after a server's nodes, and a cluster's bucket.
type Collector struct {
	Store *store.Store
	Fleet *fleet.Fleet
	// Archives is a cluster's. A node keeps a capture that is there for KeepFor after its last use.
	Archives  *archive.Store
	KeepFor   time.Duration
	Templates *template.Service
	Log       *slog.Logger

	working sync.Mutex // held for a round
	// removing is read-locked, if it can be, to remove or rearrange anything. Hold locks it.
	removing   sync.RWMutex
	owed       atomic.Bool // a sweep, for what was left during a Hold
	blobsOwed  atomic.Bool
	blobsSwept time.Time // guarded by working
	swept      sync.Map  // by node, when

	mu       sync.Mutex
	failures map[string]Failure // by What
	retry    map[stray]bool
}

// Note records how a clean-up went. A failure is shown until the same succeeds.
func (c *Collector) Note(what string, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		delete(c.failures, what)
		return nil
	}
	if c.failures == nil {
		c.failures = map[string]Failure{}
	}
	earlier, again := c.failures[what]
	if !again {
		c.Log.Warn("a clean-up failed, and will be tried again", "what", what, "err", err)
		earlier.Since = time.Now()
	}
	c.failures[what] = Failure{what, err.Error(), earlier.Since, time.Now()}
	return fmt.Errorf("%s: %w", what, err)
}

// Failures returns those that stand, oldest first.
func (c *Collector) Failures() []Failure {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.failures, func(_ string, f Failure) bool { return c.Fleet.Clustered() && time.Since(f.last) > forgetFailure })
	return slices.SortedFunc(maps.Values(c.failures), func(a, b Failure) int { return a.Since.Compare(b.Since) })
}

func (c *Collector) holders(ctx context.Context, o Object) ([]store.Holder, error) {
	switch o.Kind {
	case nodev1.Object_KIND_CAPTURE:
		return c.Store.CaptureHolders(ctx, o.ID)
	case nodev1.Object_KIND_DISK:
		return c.Store.DiskHolders(ctx, o.ID)
	case nodev1.Object_KIND_IMAGE:
		if used, err := c.Store.BlobInUse(ctx, o.ID); used || err != nil {
			return []store.Holder{{Kind: "cache"}}, err
		}
	}
	return nil, nil
}

// unread reports whether an object has files that are yet to be read for a receipt. Ask after holders, since a sandbox goes from there to here.
func (c *Collector) unread(ctx context.Context, o Object, done string) (bool, error) {
	ending, err := c.Store.EndingWith(ctx, o.ID)
	return slices.ContainsFunc(ending, func(sb store.Sandbox) bool {
		return sb.ID != done && sb.Contract.Evidence.ReadsFiles() && (o == Disk(sb.Disk) || o == Capture(sb.LastCapture()))
	}), err
}

// Hold keeps all that is stored where it is, until release is called.
func (c *Collector) Hold() (release func()) {
	c.removing.Lock()
	c.Templates.Pin(true)
	return func() {
		c.Templates.Pin(false)
		c.removing.Unlock()
		c.owed.Store(true)
	}
}

// Held reports whether a Hold is on.
func (c *Collector) Held() bool {
	free := c.removing.TryRLock()
	if free {
		c.removing.RUnlock()
	}
	return !free
}

// Release removes those of the objects that nothing refers to, from a node and from the bucket. What fails is tried again later.
func (c *Collector) Release(ctx context.Context, on string, objects ...Object) error {
	return c.release(ctx, on, "", objects...)
}

// ReleaseSandbox is Release for all that an ending sandbox had, once its receipt needs nothing more of that.
func (c *Collector) ReleaseSandbox(ctx context.Context, sb store.Sandbox) error {
	if sb.Disk != "" && c.Fleet.Clustered() { // the records go last, so that its end waits for the bucket
		copies, err := c.Store.Copies(ctx, sb.ID)
		for i := 0; i < len(copies) && err == nil; i++ {
			err = c.Archives.RemoveCapture(ctx, copies[i].Capture)
		}
		if err == nil && len(copies) > 0 {
			err = c.Store.DropCopies(ctx, sb.ID)
		}
		if err != nil {
			return err
		}
	}
	return c.release(ctx, sb.Node, sb.ID, Capture(sb.Capture), Disk(sb.Disk), Capture(sb.Step.Capture), Disk(sb.Step.Disk))
}

// Captures is Capture for each.
func Captures(ids []string) (objects []Object) {
	for _, id := range ids {
		objects = append(objects, Capture(id))
	}
	return objects
}

func (c *Collector) remove(ctx context.Context, on string, o Object) error {
	err := c.Fleet.Node(on).Remove(ctx, &nodev1.Object{Kind: o.Kind, Id: o.ID})
	if c.Archives != nil && o.Kind == nodev1.Object_KIND_CAPTURE {
		err = errors.Join(err, c.Archives.RemoveCapture(ctx, o.ID))
	} else if c.Archives != nil && o.Kind == nodev1.Object_KIND_MEMORY && on == "" {
		err = c.Archives.RemoveMemory(ctx, o.ID)
	}
	return err
}

func (c *Collector) release(ctx context.Context, on, done string, objects ...Object) (err error) {
	if !c.removing.TryRLock() {
		return nil // the sweep after the Hold finds them
	}
	defer c.removing.RUnlock()
	// A power cut must not bring back a record whose files are gone.
	sync := sync.OnceValue(c.Store.Sync)
	for _, o := range objects {
		if o.ID == "" {
			continue
		}
		holders, failure := c.holders(ctx, o)
		needed := len(holders) > 0
		if failure == nil && !needed {
			needed, failure = c.unread(ctx, o, done)
		}
		if failure == nil && !needed {
			if failure = sync(); failure == nil {
				failure = c.remove(ctx, on, o)
			}
		}
		c.mu.Lock()
		if delete(c.retry, stray{on, o}); failure != nil {
			if c.retry == nil {
				c.retry = map[stray]bool{}
			}
			c.retry[stray{on, o}] = true
		}
		c.mu.Unlock()
		err = errors.Join(err, c.Note("remove "+o.String(), failure))
	}
	return err
}

// ReleaseSnapshots is Release for the captures of deleted snapshots, and then for their images.
func (c *Collector) ReleaseSnapshots(ctx context.Context, on string, captures []string) error {
	if len(captures) == 0 {
		return nil
	}
	return errors.Join(c.Release(ctx, on, Captures(captures)...), c.releaseBlobs(ctx))
}

// ReleaseBuilds is Release for the captures of deleted builds, and then for every blob. A cluster's nodes have theirs until a sweep.
func (c *Collector) ReleaseBuilds(ctx context.Context, captures []string) error {
	return errors.Join(c.Release(ctx, c.Fleet.Only(), Captures(captures)...), c.releaseBlobs(ctx))
}

// releaseBlobs reads all that refers to any, so a cluster leaves it to a later round.
func (c *Collector) releaseBlobs(ctx context.Context) error {
	if c.Fleet.Clustered() {
		c.blobsOwed.Store(true)
		return nil
	}
	return c.sweepBlobs(ctx)
}

func (c *Collector) sweepBlobs(ctx context.Context) error {
	return c.Note("remove unused images", c.Templates.Sweep(ctx))
}

// Evict keeps what builds leave behind within its budget. It has noted whatever failed when it returns.
func (c *Collector) Evict(ctx context.Context) {
	captures, err := c.Templates.Evict(ctx)
	_, _ = c.Note("evict old builds and cache", err), c.ReleaseBuilds(ctx, captures)
}
