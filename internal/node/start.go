package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/capture"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/telemetry"
	guestv1 "github.com/forkpen/forkpen/proto/forkpen/guest/v1"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// Start implements Node.
func (n *Local) Start(ctx context.Context, req *pb.StartRequest) (*pb.StartResponse, error) {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	claim := &pb.Claim{Version: claimVersion, Ref: req.Ref, Shape: req.Shape, Disk: req.Disk, Mounts: req.Mounts, IdleNanos: req.IdleNanos, DozeNanos: req.DozeNanos, Trace: req.Trace}
	if err := n.lockUnpacked(ctx, disksOf(claim, true)...); err != nil {
		return nil, err
	}
	s, again := n.sandboxes[runOf(req.Ref)]
	again = again || n.destroyed.has(runOf(req.Ref))
	if !again {
		if err := n.admit(claim, req.Replaces); err != nil {
			n.mu.Unlock()
			return nil, err
		}
		s = &sandbox{claim: claim, abort: abort, started: make(chan struct{}), bound: make(chan struct{}), reply: &pb.StartResponse{}}
		n.sandboxes[runOf(req.Ref)] = s
	}
	n.mu.Unlock()

	if !again {
		if s.err = n.start(ctx, s, req); s.err != nil {
			s.releaseAll()
			n.forget(s)
		}
		close(s.started)
	} else if s, _ = n.find(ctx, req.Ref); s == nil {
		return nil, fmt.Errorf("start %s at epoch %d: %w", req.Ref.Sandbox, req.Ref.Epoch, ErrUnknown)
	}
	if s.err != nil {
		return nil, s.err
	}
	return s.reply, nil
}

// admit requires n.mu.
func (n *Local) admit(claim *pb.Claim, replaces bool) error {
	if n.suspended || n.leaving && !replaces {
		return fault.Unavailable.Retryf(time.Second, "%w; try again", ErrClosed)
	}
	return n.writers.admit(disksOf(claim, false), disksOf(claim, true))
}

func (n *Local) start(ctx context.Context, s *sandbox, req *pb.StartRequest) (err error) {
	if err := n.checkIsolation(ctx, req); err != nil {
		return err
	}
	if err := n.takeGPUs(ctx, s, req); err != nil {
		return err
	}
	var place func()
	if req.Replaces {
		place = n.room.occupy()
	} else if place, err = n.room.enter(ctx, req.Shape); err != nil {
		return err
	}
	s.release = append(s.release, place)
	if err := n.fetch(ctx, req); err != nil {
		return err
	}

	// What a guest has mounted, and what it was restored from, cannot be bound afterwards.
	if req.Disk == "" && (req.Capture == "" || req.Shared) && len(req.Mounts) == 0 && !req.Alone && s.gpus == nil {
		if s.guest, s.reply.Pooled = n.pools.take(ctx, req); s.guest != nil {
			// A guest may have died as it waited. That is no reason to fail.
			if err = n.claim(ctx, s, req); !errors.Is(err, guestclient.ErrBroken) {
				return err
			}
			s.reply.Pooled = false
		}
	}
	if err := n.boots.Acquire(ctx, 1); err != nil {
		return err
	}
	s.guest, err = n.bootOrTryAgain(ctx, s, req)
	n.boots.Release(1)
	if err != nil {
		return err
	}
	return n.claim(ctx, s, req)
}

// bootOrTryAgain tries twice, since a sentry that is killed as it boots looks like one that cannot boot, or cannot restore.
func (n *Local) bootOrTryAgain(ctx context.Context, s *sandbox, req *pb.StartRequest) (*guest, error) {
	unexplained := func(err error) bool { return errors.Is(err, errBoot) && ctx.Err() == nil }
	g, err := n.bootFor(ctx, s, req, nil)
	if errors.Is(err, capture.ErrMissing) && n.Archives != nil && !req.Shared && sleep(ctx, 100*time.Millisecond) { // our copy has just been removed
		if err = n.fetch(ctx, req); err == nil {
			g, err = n.bootFor(ctx, s, req, nil)
		}
	}
	if unexplained(err) && !errors.Is(err, context.DeadlineExceeded) {
		n.Log.Warn("a boot failed, and is tried once more", "sandbox", req.Ref.Sandbox, "err", err)
		g, err = n.bootFor(ctx, s, req, nil)
	}
	if unexplained(err) && !fault.Unavailable.Has(err) { // this reads the whole image
		if damage := n.Blobs.Verify(ctx, req.Shape.Image); errors.Is(damage, blob.ErrDamaged) {
			err = explainImage(damage)
		}
	}
	return g, err
}

func isFilesHalf(name string) bool { return strings.HasPrefix(name, driver.FilesPrefix) }

func sizeOfFiles(m capture.Manifest) (size int64) {
	for _, f := range m.Files {
		if isFilesHalf(f.Name) {
			size += f.Size - f.Holes
		}
	}
	return size
}

// bootFor boots the guest that a request asks for. One for a pool has no sandbox, and so no disk or mount.
func (n *Local) bootFor(ctx context.Context, s *sandbox, req *pb.StartRequest, urgent <-chan struct{}) (_ *guest, err error) {
	id, spec := ident.New(), n.specOf(req.Shape)
	if spec.Urgent = urgent; req.Trace {
		spec.Trace = n.tracePath(id)
	}
	if s != nil {
		spec.GPUs = s.gpus
	}
	spec.Alone = req.Alone
	spec.Reused = req.Capture != "" || req.Disk != "" && !req.NewDisk
	var from *capture.Reader
	if req.Capture != "" {
		if from, err = n.captures.Read(req.Capture); err != nil {
			return nil, explainCapture(err)
		}
		defer from.Close()
		if req.Disk == "" { // its files are copied to the scratch disk
			if err := n.room.checkDiskFor(sizeOfFiles(from.Manifest)); err != nil {
				return nil, err
			}
		}
		// Before the restore, not beside it: a sentry must not parse what is damaged.
		if err := from.Verify(isFilesHalf); err != nil {
			return nil, explainCapture(err)
		}
		if req.Memory && !hasMemory(from.Manifest) {
			return nil, fault.Unrestorable.Errorf("its memory is missing")
		} else if req.Memory {
			if err := from.Verify(func(name string) bool { return !isFilesHalf(name) }); err != nil {
				return nil, fault.Unrestorable.Errorf("its memory %w", err)
			}
		}
		if req.Memory || req.Disk == "" {
			spec.From = &driver.Saved{Dir: from.Dir, Memory: req.Memory}
		}
	}
	defer func() {
		if err != nil {
			_, _ = n.unbindFolders(id), os.Remove(n.tracePath(id)) // or else the next server does
		}
	}()
	sameKeeper := n.Disks.Keeper.Pin(ctx)
	if err := n.mount(ctx, s, req, id, &spec, from); err != nil {
		return nil, err
	}
	g, err := n.boot(ctx, id, req.Shape, spec)
	if gone := sameKeeper(); gone != nil && (len(req.Mounts) > 0 || req.Disk != "") {
		if err == nil { // on the empty directories that were under the mounts
			n.discard(g)
		}
		return nil, fmt.Errorf("%w: %w", errBoot, gone)
	}
	if err != nil && req.Memory && ctx.Err() == nil && fault.Internal.Has(err) {
		if m := missingFile.FindStringSubmatch(err.Error()); m != nil {
			err = fmt.Errorf("it had %s\" open in one of its mounts, and that has been removed", m[1])
		}
		err = fault.Unrestorable.Errorf("its memory cannot be restored: %w", err)
	}
	return g, err
}

var missingFile = regexp.MustCompile(`failed to walk \\?("[^"\\]*)`)

func explainCapture(err error) error { return fmt.Errorf("what was saved of it %w", err) }

// claim makes a guest the sandbox's own. On failure the guest is gone.
func (n *Local) claim(ctx context.Context, s *sandbox, req *pb.StartRequest) (err error) {
	ctx, done := telemetry.Begin(ctx, "guest_claim")
	defer done(&err)
	g := s.guest
	s.trace = n.openTrace(g.id, s.claim)
	err = cmp.Or(n.writeClaim(g.id, s.claim), n.setPolicy(s, req.Policy))
	if err == nil && req.Setup != nil {
		s.reply.HookFailure, err = s.bind(ctx, req.Setup)
	}
	if err != nil {
		n.discard(g)
		return err
	}
	s.reply.LimitsEnforced, s.reply.Runtime, s.reply.Machine = g.meter != nil, g.driver.Runtime(), machine()
	s.reply.Emulated = g.driver.Emulated()
	n.watch(s)
	return nil
}

func (s *sandbox) bind(ctx context.Context, setup *pb.Setup) (hookFailure string, err error) {
	b := &guestv1.Bind{User: setup.User, Workdir: setup.Workdir, Env: setup.Env, Hook: setup.Hook, Intercepted: setup.Intercepted}
	for _, e := range setup.Edits {
		b.Edits = append(b.Edits, &guestv1.Edit{Path: e.Path, Old: e.Old, New: e.New})
	}
	for _, v := range setup.Services {
		b.Services = append(b.Services, &guestv1.Service{Name: v.Name, Command: v.Command, Dir: v.Dir, User: v.User, Once: v.Once})
	}
	if hookFailure, err = s.guest.agent.Bind(ctx, b); err != nil {
		return "", err
	}
	if s.use.dozing.Store(false); s.held() {
		close(s.bound)
	}
	return hookFailure, nil
}

// Bind implements Node.
func (n *Local) Bind(ctx context.Context, req *pb.BindRequest) (_ *pb.BindResponse, err error) {
	s, err := n.find(ctx, req.Ref)
	if err != nil {
		return nil, err
	}
	s.saving.Lock() // it thaws
	defer s.saving.Unlock()
	res := &pb.BindResponse{}
	res.HookFailure, err = s.bind(ctx, req.Setup)
	return res, err
}
