package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/capture"
	"github.com/forkpen/forkpen/internal/disk"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/telemetry"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// notes are what the node keeps in a capture's manifest.
type notes struct {
	Runtimes []string `json:"runtimes,omitempty"`
}

// Save implements Node.
func (n *Local) Save(ctx context.Context, req *pb.SaveRequest) (*pb.SaveResponse, error) {
	s, findErr := n.find(ctx, req.Ref)
	if findErr == nil {
		s.saving.Lock()
		defer s.saving.Unlock()
	}
	var m capture.Manifest
	var err error
	if req.Capture != "" {
		if m, err = n.captures.Manifest(req.Capture); errors.Is(err, capture.ErrMissing) && findErr != nil {
			return nil, findErr
		} else if errors.Is(err, capture.ErrMissing) {
			m, err = n.saveOnce(ctx, s, req)
		}
	} else if findErr == nil && !s.use.shut(req.IfIdle) {
		err = ErrInUse
	} else if findErr == nil {
		s.unflushed = !s.guest.settle(ctx)
	}
	if err == nil && req.Sleep && findErr == nil {
		err = n.putAway(ctx, s)
	} else if !errors.Is(findErr, ErrUnknown) {
		err = errors.Join(err, findErr)
	}
	if err != nil {
		return nil, err
	}
	if !req.Memory {
		m.Files = slices.DeleteFunc(m.Files, func(f capture.File) bool { return !isFilesHalf(f.Name) })
	}
	return &pb.SaveResponse{Size: m.Size(), DiskFailed: s != nil && s.lostWrites, Unflushed: s != nil && s.unflushed}, nil
}

// Export implements Node.
func (n *Local) Export(ctx context.Context, ref *pb.Ref, read func(io.Reader) error) error {
	s, err := n.find(ctx, ref)
	if err != nil {
		return err
	}
	if !s.guest.flush(ctx) {
		return errUnflushed
	}
	return s.guest.export(ctx, read)
}

// putAway destroys a guest that has been saved. There is no way back, so an error is ErrUnfinished.
func (n *Local) putAway(ctx context.Context, s *sandbox) error {
	err := n.retire(ctx, s)
	if err == nil {
		err = n.syncDisks(ctx, s, false)
	}
	if err != nil {
		return fault.Unavailable.Errorf("%w: %w", ErrUnfinished, err)
	}
	s.releaseAll()
	n.forget(s)
	return nil
}

// syncDisks passes over a disk that has failed unless all must be whole: only a stop leads to its mending. It requires s.saving.
func (n *Local) syncDisks(ctx context.Context, s *sandbox, all bool) (err error) {
	for _, id := range disksOf(s.claim, true) {
		if syncErr := n.disks.Sync(ctx, id); all || !errors.Is(syncErr, disk.ErrFailed) {
			err = errors.Join(err, syncErr)
		} else {
			s.lostWrites = true
		}
	}
	return err
}

// slowestSave is in bytes a second. A guest's limits are lifted while it is saved, so that must end.
const slowestSave = 10 << 20

func timeToSave(shape *pb.Shape) time.Duration {
	return 2*time.Minute + time.Duration((shape.Memory+shape.Disk)/slowestSave)*time.Second
}

// saveOnce requires s.saving.
func (n *Local) saveOnce(ctx context.Context, s *sandbox, req *pb.SaveRequest) (m capture.Manifest, err error) {
	if s.failed.capture == req.Capture {
		return m, s.failed.err
	}
	g := s.guest
	ctx, cancel := context.WithTimeout(ctx, timeToSave(g.shape))
	defer cancel()
	defer context.AfterFunc(g.ctx, cancel)()
	if req.Sleep && !s.use.shut(req.IfIdle) {
		err = ErrInUse
	} else if m, err = n.save(ctx, s, req); err != nil && req.Sleep {
		s.use.reopen()
	}
	if fault.DiskFull.Has(err) {
		err = fault.DiskFull.Errorf("the server's disk has no room to save it; `forkpen du` shows what takes the room")
	} else if err != nil && g.ctx.Err() != nil {
		err = ErrUnknown
	}
	if err != nil {
		s.failed.capture, s.failed.err = req.Capture, err
	}
	return m, err
}

func (n *Local) save(ctx context.Context, s *sandbox, req *pb.SaveRequest) (m capture.Manifest, err error) {
	ctx, done := telemetry.Begin(ctx, "guest_save")
	defer done(&err)
	g, copyDisk := s.guest, s.claim.Disk != "" && !req.Sleep
	if req.Memory && g.shape.Gpus > 0 {
		return m, errGPUMemory
	}
	if err := n.room.checkDisk(); err != nil {
		return m, err
	}
	draft, err := n.captures.Create()
	if err != nil {
		return m, err
	}
	defer draft.Discard()

	// The guard must not kill for memory that saving takes.
	g.guarding.Lock()
	defer g.guarding.Unlock()
	thaw := sync.OnceFunc(func() { n.thaw(s) })
	defer func() {
		if err != nil {
			thaw()
		}
	}()
	// A scratch disk alone is saved in one step, so a guest cannot prevent that.
	if req.Memory {
		err = g.agent.FreezeForMemory(ctx)
	} else {
		err = g.agent.Freeze(ctx)
	}
	if s.unflushed = err != nil && !g.flush(ctx); err != nil && (req.Memory || copyDisk || s.unflushed && !req.Sleep) {
		return m, fmt.Errorf("%w: %w", ErrRestless, err)
	}
	var saved notes
	if saved.Runtimes, err = g.driver.Save(ctx, draft.Dir, req.Memory); err != nil {
		return m, err
	}
	if copyDisk {
		err = n.disks.Pack(ctx, s.claim.Disk, filepath.Join(draft.Dir, diskArchive), g.shape.Disk)
	} else if req.Sleep {
		err = n.syncDisks(ctx, s, req.Memory) // the memory must never be newer than they are
	}
	if err != nil {
		return m, err
	}
	if !req.Sleep {
		thaw() // while the disk works
	}
	return draft.Commit(req.Capture, saved, !req.Brief)
}

// thaw requires s.saving.
func (n *Local) thaw(s *sandbox) {
	if s.held() {
		return // that is for Bind
	}
	// An agent that does not answer could not freeze either. If it comes back, the next Save or Bind thaws it.
	g := s.guest
	ctx, cancel := context.WithTimeout(g.ctx, 20*time.Second)
	defer cancel()
	if err := g.agent.Thaw(ctx); err == nil {
		s.use.dozing.Store(false)
	} else if g.ctx.Err() == nil {
		n.Log.Warn("thaw a sandbox", "sandbox", s.claim.Ref.Sandbox, "err", err)
	}
}
