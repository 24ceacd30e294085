package backup

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/home"
	"github.com/forkpen/forkpen/internal/node"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/tenant"
)

// kept is what is copied as it lies. The rest of a home is records, disks, or of one run of the machine.
var kept = []string{"*.key", "*.pem", "database.id", "acme", "node/spool", "node/bin", "blobs/sha256", "saved"}

// passing reports whether a file is on its way in or out.
func passing(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "lent-") || strings.HasSuffix(name, ".new")
}

// A Maker makes backups of one home, one at a time.
type Maker struct {
	Home      home.Home
	Format    home.Format
	Store     *store.Store
	Collector *collect.Collector
	Node      *node.Local
	NodeID    string
	// TempDir is scratch space that is emptied at each start.
	TempDir string
	// SecretKey, if set, is the file that the operator keeps apart.
	SecretKey string

	busy sync.Mutex
}

// A Summary says what is not in a backup: by design, and because it could not be read.
type Summary struct{ Notes, Failures []string }

// Write takes the records at one instant, and then the files, none of which is
// removed meanwhile. So the backup has every file that a record names, as a
// home has after a power cut, and the restored server collects the rest.
func (m *Maker) Write(ctx context.Context, p tenant.Principal, to io.Writer) (_ Summary, err error) {
	if err := tenant.Authorize(p, tenant.Operate, p.Tenant); err != nil {
		return Summary{}, err
	} else if m.Node == nil {
		return Summary{}, fault.Unsupported.Errorf("a cluster keeps nothing in a home; back up its database, its bucket and its keys, as docs/cluster.md says")
	} else if !m.busy.TryLock() {
		return Summary{}, fault.Conflict.Errorf("another backup is being made; wait for it")
	}
	defer m.busy.Unlock()
	ctx, done := telemetry.Begin(ctx, "backup")
	defer done(&err)
	defer m.Collector.Hold()()

	j := &job{Maker: m, writer: newWriter(to)}
	if m.SecretKey != "" {
		j.summary.Notes = []string{"secrets need the key in " + m.SecretKey + ", which is kept apart from a backup"}
	}
	defer j.zstd.Reset(nil) // which waits for its writes
	if j.dir, err = os.MkdirTemp(m.TempDir, "backup-"); err != nil {
		return Summary{}, err
	}
	defer os.RemoveAll(j.dir)
	records := filepath.Join(j.dir, recordsName)
	if j.copy, err = store.Open(ctx, records); err != nil {
		return Summary{}, err
	}
	err = j.run(ctx)
	if err = cmp.Or(err, j.copy.Close()); err == nil {
		err = j.addFile(recordsName, records)
	}
	if err == nil {
		err = j.finish()
	}
	return j.summary, err
}

type job struct {
	*Maker
	writer
	dir     string
	copy    *store.Store
	summary Summary
}

func (j *job) run(ctx context.Context) error {
	if err := j.Store.CopyTo(ctx, j.copy); err != nil {
		return err
	}
	header, _ := json.Marshal(Header{version, time.Now(), runtime.GOARCH, j.Format}) // has no value that fails
	if err := j.addBytes(headerName, header); err != nil {
		return err
	}
	// Disks first, so that they are as near in time to the records as they can be.
	disks, err := j.copy.Disks(ctx, j.NodeID)
	for _, d := range disks {
		if err := j.addDisk(ctx, d); err != nil {
			return err
		}
	}
	for _, pattern := range kept {
		paths, _ := fs.Glob(os.DirFS(string(j.Home)), pattern)
		for _, path := range paths {
			if err := fs.WalkDir(os.DirFS(string(j.Home)), path, j.visit); err != nil {
				return err
			}
		}
	}
	return cmp.Or(err, j.noteRunning(ctx))
}

func (j *job) visit(path string, entry fs.DirEntry, err error) error {
	switch {
	case err != nil:
		return err
	case passing(entry.Name()) && entry.IsDir():
		return fs.SkipDir
	case passing(entry.Name()) || entry.IsDir() || j.Home.Path(path) == j.SecretKey:
		return nil
	case entry.Type() == fs.ModeSymlink && strings.HasPrefix(path, "node/bin/"): // any other leads to what its operator keeps elsewhere
		target, err := os.Readlink(j.Home.Path(path))
		return cmp.Or(err, j.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: filesDir + path, Linkname: target}))
	}
	return j.addFile(filesDir+path, j.Home.Path(path))
}

// addDisk goes on if the disk cannot be packed, since any guest can bring that about.
func (j *job) addDisk(ctx context.Context, d store.DiskRef) error {
	what := "volume " + d.Name
	if d.Sandbox != "" {
		what = "the disk of sandbox " + cmp.Or(d.Name, d.Sandbox)
	}
	archive := filepath.Join(j.dir, d.ID)
	defer os.Remove(archive)
	size, still, err := j.Node.PackDisk(ctx, d.ID, archive)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case fault.DiskFull.Has(err):
		return fault.DiskFull.Errorf("the server's disk has no room for a passing copy of %s; free space there", what)
	case err != nil:
		j.summary.Failures = append(j.summary.Failures, plain.Text(fmt.Sprintf("%s: %v", what, err)))
		return nil
	case !still:
		j.summary.Notes = append(j.summary.Notes, what+" was copied while a program that would not hold still could write to it")
	}
	if d.Sandbox != "" {
		if err := j.pair(ctx, d.Sandbox); err != nil {
			return err
		}
	}
	return j.addFile(fmt.Sprintf("%s%s-%d", disksDir, d.ID, size), archive)
}

// pair leaves a workspace its memory only if it has slept all along, so that the disk is the one which that knew.
func (j *job) pair(ctx context.Context, id string) error {
	was, err := j.copy.Sandbox(ctx, id)
	if err != nil || was.State == store.Stopped {
		return err
	}
	now, err := j.Store.Sandbox(ctx, id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	} else if was.State == store.Paused && now.State == store.Paused && now.Capture == was.Capture && now.Disk == was.Disk {
		return nil
	}
	was.Epoch = max(was.Epoch, was.Step.Epoch)
	was.State, was.Capture, was.Step, was.Since, was.Detail = store.Stopped, "", store.Step{}, store.Now(), "it was awake when the backup that it is from was made"
	// Its task finds when it is next due.
	_, err = j.copy.Transition(ctx, store.Change{Sandbox: was, Event: store.Event{Type: "sandbox.stopped", Actor: "server", Fields: map[string]string{"detail": was.Detail}}, Due: store.Now()})
	return err
}

func (j *job) noteRunning(ctx context.Context) error {
	counts, err := j.copy.CountSandboxes(ctx, j.NodeID)
	if n := counts[store.Running]; n > 0 {
		j.summary.Notes = append(j.summary.Notes, fmt.Sprintf("sandboxes that run on a scratch disk are not in a backup, and there are %d; pause or snapshot any that should be", n))
	}
	return err
}
