package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/forkpen/forkpen/internal/blob"
	"github.com/forkpen/forkpen/internal/bucket"
	"github.com/forkpen/forkpen/internal/capture"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/telemetry"
	pb "github.com/forkpen/forkpen/proto/forkpen/node/v1"
)

// maxUploads bounds what is being archived at once, each with a part in memory.
const maxUploads = 4

// Archive implements Node.
func (n *Local) Archive(ctx context.Context, req *pb.ArchiveRequest) (res *pb.ArchiveResponse, err error) {
	if n.Archives == nil {
		return nil, errors.New("this machine has no bucket")
	}
	ctx, done := telemetry.Begin(ctx, "archive")
	defer done(&err)
	if req.Last {
		if err := n.seal(ctx, req.Disk); err != nil {
			return nil, err
		}
	}
	if req.Disk != "" && n.unchanged(req.Disk, req.Unless) {
		return &pb.ArchiveResponse{Unchanged: true}, nil
	}
	return &pb.ArchiveResponse{}, n.transfers.Do(ctx, "put "+req.Capture, func(ctx context.Context) error {
		if has, err := n.Archives.HasCapture(ctx, req.Capture); has || err != nil {
			return err
		} else if err := n.uploads.Acquire(ctx, 1); err != nil {
			return err
		}
		defer n.uploads.Release(1)
		if req.Disk != "" {
			return n.archiveDisk(ctx, req.Disk, req.Capture)
		}
		return n.archiveCapture(ctx, req.Capture)
	})
}

func (n *Local) archiveCapture(ctx context.Context, id string) error {
	from, err := n.captures.Read(id)
	if err != nil {
		return explainCapture(err)
	}
	defer from.Close()
	if err := from.Verify(func(string) bool { return true }); err != nil {
		return explainCapture(err)
	}
	for _, name := range runtimesOf(from.Manifest) {
		if err := n.Archives.PutRuntime(ctx, name, n.Driver.RuntimeDir(name)); err != nil && !errors.Is(err, os.ErrNotExist) { // then its files can still start
			return err
		}
	}
	return n.Archives.PutCapture(ctx, id, from.Dir, from.Manifest)
}

// runtimesOf returns those that a capture's memory needs, if it has that.
func runtimesOf(m capture.Manifest) []string {
	var saved notes
	if hasMemory(m) {
		_ = json.Unmarshal(m.Notes, &saved) // or else the driver says what it lacks
	}
	return saved.Runtimes
}

func hasMemory(m capture.Manifest) bool {
	return slices.ContainsFunc(m.Files, func(f capture.File) bool { return !isFilesHalf(f.Name) })
}

func (n *Local) archiveDisk(ctx context.Context, disk, id string) error {
	draft, err := n.captures.Create()
	if err != nil {
		return err
	}
	defer draft.Discard()
	n.noteCopy(disk, id)
	if _, _, err := n.PackDisk(ctx, disk, filepath.Join(draft.Dir, diskArchive)); err != nil {
		return err
	}
	return n.Archives.PutCapture(ctx, id, draft.Dir, capture.Manifest{Files: []capture.File{{Name: diskArchive}}})
}

// fetch brings from the bucket all that a guest needs to boot, and that is not here.
func (n *Local) fetch(ctx context.Context, req *pb.StartRequest) error {
	if n.Archives == nil {
		return nil
	}
	if err := n.Blobs.Fetch(ctx, req.Shape.Image); err != nil {
		return explainImage(err)
	} else if req.Capture == "" {
		return nil
	}
	n.captures.Touch(req.Capture)
	m, err := n.captures.Manifest(req.Capture)
	if errors.Is(err, capture.ErrMissing) && !req.Shared {
		if err = n.transfers.Do(ctx, "get "+req.Capture, func(ctx context.Context) error { return n.fetchCapture(ctx, req.Capture) }); err == nil {
			m, err = n.captures.Manifest(req.Capture)
		}
	}
	if fault.Damaged.Has(err) || fault.Unsupported.Has(err) {
		return explainCapture(err)
	} else if err != nil || !req.Memory {
		return err
	}
	n.installing.RLock()
	defer n.installing.RUnlock()
	for _, name := range runtimesOf(m) {
		if err := n.transfers.Do(ctx, "get "+name, func(ctx context.Context) error { return n.fetchRuntime(ctx, name) }); err != nil {
			return err
		}
	}
	return nil
}

func explainImage(err error) error {
	if errors.Is(err, blob.ErrDamaged) {
		return fault.Conflict.Errorf("the template's image %w; build it again with `forkpen template build --force`, or import it again", err)
	}
	return err
}

func (n *Local) fetchCapture(ctx context.Context, id string) (err error) {
	if _, err := n.captures.Manifest(id); err == nil {
		return nil
	}
	ctx, done := telemetry.Begin(ctx, "fetch")
	defer done(&err)
	draft, err := n.captures.Create()
	if err != nil {
		return err
	}
	defer draft.Discard()
	saved, err := n.Archives.GetCapture(ctx, id, draft.Dir)
	if err == nil {
		_, err = draft.Commit(id, saved, true)
	}
	return err
}

func (n *Local) fetchRuntime(ctx context.Context, name string) error {
	dir := n.Driver.RuntimeDir(name)
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	draft, err := n.captures.Create()
	if err != nil {
		return err
	}
	defer draft.Discard()
	switch err := n.Archives.GetRuntime(ctx, name, draft.Dir); {
	case errors.Is(err, bucket.ErrMissing):
		return nil // the driver says so
	case fault.Damaged.Has(err):
		return fault.Unrestorable.Errorf("runtime %s, which saved its memory, %w", name, err)
	case err != nil:
		return err
	}
	if err := errors.Join(os.Chmod(draft.Dir, 0o755), hostfs.SyncTree(draft.Dir)); err != nil {
		return err
	}
	return os.Rename(draft.Dir, dir)
}

// makeDisk makes one from a capture in the bucket, or with none an empty one.
func (n *Local) makeDisk(ctx context.Context, id string, size int64, from string) (quota string, _ error) {
	if _, err := n.disks.Size(id); from == "" || err == nil {
		return n.disks.Make(ctx, id, size, "")
	}
	draft, err := n.captures.Create()
	if err != nil {
		return "", err
	}
	defer draft.Discard()
	if _, err := n.Archives.GetCapture(ctx, from, draft.Dir); fault.Damaged.Has(err) {
		return "", fmt.Errorf("the copy of its disk %w", err)
	} else if err != nil {
		return "", err
	}
	return n.disks.Make(ctx, id, size, filepath.Join(draft.Dir, diskArchive))
}
