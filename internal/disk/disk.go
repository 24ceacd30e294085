// Package disk keeps the directories that outlive guests: durable disks and
// volumes. Each has a quota.
//
// With root, a disk is an ext4 file system in a sparse file, and its quota is
// hard. Without, it is a plain directory whose size is watched. Either way the
// server itself never looks inside: the steward does.
package disk

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/steward"
	"github.com/forkpen/forkpen/internal/wire"
)

const (
	version = 1
	// labelName is written last, and removed first: a disk without it is absent.
	labelName = "disk.json"
	imageName = "image"
	mountName = "mnt"
	dataName  = "mnt/data"

	// linger keeps a volume mounted between calls on its files.
	linger = 10 * time.Second
	// maxServing is how many such calls, each a process, run at once. The rest wait.
	maxServing = 64
)

// The kinds of quota.
const (
	Hard    = "hard"
	Watched = "watched"
	// ofVM is only in a label. To all others it is Hard.
	ofVM = "vm"
)

type label struct {
	Version int    `json:"version"`
	Size    int64  `json:"size"`
	Quota   string `json:"quota"`
}

func (l label) kind() string {
	if l.Quota == ofVM {
		return Hard
	}
	return l.Quota
}

// Config is what Disks need.
type Config struct {
	Dir    string
	Keeper *keeper.Client
	// Steward is the path of forkpen-guest.
	Steward string
	Log     *slog.Logger
	// Overfull is called when a disk in use has grown past its watched quota.
	Overfull func(id string, size int64)
	// Failed is called, again and again, for a disk in use that takes no more writes. It is mended once it has no users.
	Failed func(id string)
}

// Disks are those of one machine.
type Disks struct {
	Config
	ctx     context.Context
	cancel  context.CancelFunc
	wg      sync.WaitGroup
	tidy    atomic.Bool  // no disk is mounted for nothing
	hard    atomic.Int64 // the users of disks that have a hard quota
	serving *semaphore.Weighted

	mu   sync.Mutex
	byID map[string]*disk
}

// A disk is one that is in use, or waited for.
type disk struct {
	refs int // guarded by Disks.mu

	mu        sync.Mutex // held to make, mount, unmount and remove it
	users     int
	stopWatch context.CancelFunc
	full      atomic.Bool
}

// Open opens the directory of disks.
func Open(config Config) (*Disks, error) {
	d := &Disks{Config: config, byID: map[string]*disk{}, serving: semaphore.NewWeighted(maxServing)}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.wg.Go(d.watchFailures)
	return d, os.MkdirAll(config.Dir, 0o700)
}

// Close stops watching. Disks stay mounted for the guests that use them.
func (d *Disks) Close() {
	d.cancel()
	d.wg.Wait()
}

func (d *Disks) path(id, name string) string { return filepath.Join(d.Dir, filepath.Base(id), name) }

// lock returns a disk whose mu is held. The caller must call unlock.
func (d *Disks) lock(id string) (_ *disk, unlock func()) {
	d.mu.Lock()
	k := d.byID[id]
	if k == nil {
		k = &disk{}
		d.byID[id] = k
	}
	k.refs++
	d.mu.Unlock()
	k.mu.Lock()
	return k, func() {
		d.mu.Lock()
		if k.refs--; k.refs == 0 && k.users == 0 {
			delete(d.byID, id)
		}
		d.mu.Unlock()
		k.mu.Unlock()
	}
}

func (d *Disks) label(id string) (l label, _ error) {
	data, err := os.ReadFile(d.path(id, labelName))
	if err == nil {
		err = json.Unmarshal(data, &l)
	}
	switch {
	case err != nil:
		return l, fault.Damaged.Errorf("disk %s is missing or damaged: %w", id, err)
	case l.Version > version:
		return l, fault.Unsupported.Errorf("disk %s is in format %d, and this forkpen reads up to %d; run a newer one", id, l.Version, version)
	}
	return l, nil
}

// Make makes a disk, with the contents of an archive if one is given, and
// returns its kind of quota. It is whole and synced, or absent.
func (d *Disks) Make(ctx context.Context, id string, size int64, archive string) (quota string, err error) {
	return d.make(ctx, id, size, archive, archive != "" && hostfs.IsPacked(archive))
}

// MakeForVM is Make for an empty disk that a virtual machine is to have.
func (d *Disks) MakeForVM(ctx context.Context, id string, size int64) (quota string, err error) {
	return d.make(ctx, id, size, "", true)
}

func (d *Disks) make(ctx context.Context, id string, size int64, archive string, forVM bool) (_ string, err error) {
	info, err := d.Keeper.Ensure(ctx)
	if err != nil {
		return "", err
	} else if info.OneUser != "" && !forVM {
		return "", fault.Unsupported.Errorf("%s; then run `forkpen shutdown`, and try again", info.OneUser)
	}
	_, unlock := d.lock(id)
	defer unlock()
	if l, err := d.label(id); err == nil {
		return l.kind(), nil
	}
	if err := os.MkdirAll(d.path(id, mountName), 0o700); err != nil {
		return "", err
	}
	defer func() {
		if err != nil {
			_ = d.remove(context.WithoutCancel(ctx), id) // or else the collector does
		}
	}()
	l := label{version, size, ofVM}
	if forVM {
		err = d.fillForVM(id, archive)
	} else {
		l.Quota, err = d.fill(ctx, id, size, archive)
	}
	if err != nil {
		return "", err
	}
	data, _ := json.Marshal(l) // has no value that fails
	return l.kind(), cmp.Or(hostfs.WriteFile(d.path(id, labelName), data, 0o600), hostfs.Sync(d.Dir))
}

func (d *Disks) fill(ctx context.Context, id string, size int64, archive string) (quota string, _ error) {
	defer d.tidy.Store(false)
	var jobs []steward.Job
	if quota, _ = Quota(); quota == Hard {
		jobs = append(jobs, steward.Job{Op: steward.Format, File: d.path(id, imageName), Size: size}, d.mountJob(id))
	}
	jobs = append(jobs, steward.Job{Op: steward.Unpack, File: archive, Dir: d.path(id, dataName)}, steward.Job{Op: steward.Sync, Dir: d.path(id, mountName)})
	sameKeeper := d.Keeper.Pin(ctx)
	for _, job := range jobs {
		if _, err := d.run(ctx, job); err != nil {
			return "", err
		}
	}
	return quota, sameKeeper()
}

func (d *Disks) mountJob(id string) steward.Job {
	return steward.Job{Op: steward.Mount, File: d.path(id, imageName), Dir: d.path(id, mountName)}
}

// Use returns where a disk's files are, in the keeper's namespaces, until release is called.
func (d *Disks) Use(ctx context.Context, id string) (path string, release func(), _ error) {
	k, unlock := d.lock(id)
	defer unlock()
	l, err := d.label(id)
	if err != nil {
		return "", nil, err
	}
	// Also if it has users: they may be guests of a keeper that has ended, with its mounts.
	if l.Quota == Hard {
		_, err := d.run(ctx, d.mountJob(id))
		if errors.Is(err, ErrFailed) && k.users == 0 && d.unmount(id) == nil {
			_, err = d.run(ctx, d.mountJob(id))
		}
		if err != nil {
			return "", nil, err
		}
	}
	return d.path(id, dataName), d.count(k, id, l), nil
}

// Adopt is Use for a disk that a running guest has already.
func (d *Disks) Adopt(id string) (release func()) {
	k, unlock := d.lock(id)
	defer unlock()
	l, _ := d.label(id)
	return d.count(k, id, l)
}

// count requires k.mu.
func (d *Disks) count(k *disk, id string, l label) (release func()) {
	if k.users++; k.users == 1 && l.Quota == Watched {
		var ctx context.Context
		ctx, k.stopWatch = context.WithCancel(d.ctx)
		d.wg.Go(func() { d.watch(ctx, k, id, l.Size) })
	}
	if l.Quota == Hard {
		d.hard.Add(1)
	}
	return sync.OnceFunc(func() {
		_, unlock := d.lock(id)
		defer unlock()
		if l.Quota == Hard {
			d.hard.Add(-1)
		}
		if k.users--; k.users > 0 {
			return
		}
		if l.Quota == Watched {
			k.stopWatch()
		} else if l.Quota != ofVM && d.unmount(id) != nil {
			d.tidy.Store(false)
		}
	})
}

// unmount requires the disk's lock.
func (d *Disks) unmount(id string) error {
	_, err := d.run(d.ctx, steward.Job{Op: steward.Unmount, Dir: d.path(id, mountName)})
	return err
}

// Tidy unmounts the disks that are not in use: those that an earlier server
// left, that were only made, or that could not be unmounted before.
func (d *Disks) Tidy() error {
	if d.tidy.Swap(true) {
		return nil
	}
	mounted, err := d.run(d.ctx, steward.Job{Op: steward.Mounted, Dir: d.Dir})
	for _, id := range slices.DeleteFunc(mounted.Names, func(name string) bool { return !ident.Valid(name) }) {
		k, unlock := d.lock(id)
		if k.users == 0 {
			err = errors.Join(err, d.unmount(id))
		}
		unlock()
	}
	if err != nil {
		d.tidy.Store(false)
	}
	return err
}

// Size returns a disk's quota.
func (d *Disks) Size(id string) (int64, error) {
	l, err := d.label(id)
	return l.Size, err
}

// Sync makes all that was written to a disk in use durable.
func (d *Disks) Sync(ctx context.Context, id string) error {
	if l, _ := d.label(id); l.Quota == ofVM {
		return hostfs.Sync(d.vmImage(id))
	}
	_, err := d.run(ctx, steward.Job{Op: steward.Sync, Dir: d.path(id, mountName)})
	return err
}

// Pack writes a disk in use to a new file, from which Make can make it again.
func (d *Disks) Pack(ctx context.Context, id, archive string, quota int64) error {
	if l, _ := d.label(id); l.Quota == ofVM {
		return hostfs.Pack(archive, d.vmImage(id))
	}
	_, err := d.run(ctx, steward.Job{Op: steward.Pack, Dir: d.path(id, dataName), File: archive, Size: quota})
	return err
}

// Export gives read the upper layer of a durable disk that no guest has, as tar.
func (d *Disks) Export(ctx context.Context, id string, read func(io.Reader) error) error {
	path, release, err := d.Use(ctx, id)
	if err != nil {
		return err
	}
	defer release()
	_, err = d.runWith(ctx, steward.Job{Op: steward.Export, Dir: path}, read)
	return err
}

// Serve returns a stream that takes the agent's calls on a disk's files.
func (d *Disks) Serve(ctx context.Context, id string) (_ wire.Stream, err error) {
	if err := d.serving.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			d.serving.Release(1)
		}
	}()
	path, release, err := d.Use(ctx, id)
	if err != nil {
		return nil, err
	}
	k, unlock := d.lock(id)
	l, _ := d.label(id)
	full, unwatched := k.full.Load(), k.users == 1 && l.Quota == Watched
	unlock()
	if unwatched {
		full = d.DiskUse(ctx, id) > l.Size
	}
	conn, end, err := d.start(ctx, steward.Job{Op: steward.Serve, Dir: path, Size: l.Size, Full: full})
	if err != nil {
		release()
		return nil, err
	}
	return &served{UnixConn: conn, after: sync.OnceFunc(func() {
		d.wg.Go(func() {
			end(time.Second) // it ends by itself, once it has cleared away any part of an upload
			d.serving.Release(1)
			select {
			case <-time.After(linger):
			case <-d.ctx.Done():
			}
			release()
		})
	})}, nil
}

type served struct {
	*net.UnixConn
	after func()
}

func (s *served) Close() error {
	defer s.after()
	return s.UnixConn.Close()
}

// List returns every disk's ID, with those that are half made or half removed.
func (d *Disks) List() (ids []string, _ error) {
	entries, err := os.ReadDir(d.Dir)
	for _, entry := range entries {
		if ident.Valid(entry.Name()) {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

// DiskUse returns the bytes that a disk takes on the machine's.
func (d *Disks) DiskUse(ctx context.Context, id string) int64 {
	if l, _ := d.label(id); l.Quota == ofVM {
		return hostfs.DiskUse(d.vmImage(id))
	} else if l.Quota != Watched {
		return hostfs.DiskUse(d.path(id, imageName))
	}
	measured, _ := d.run(ctx, steward.Job{Op: steward.Measure, Dir: d.path(id, dataName)})
	return measured.Size
}

// Remove deletes a disk that no guest has. It may be repeated.
func (d *Disks) Remove(ctx context.Context, id string) error {
	_, unlock := d.lock(id)
	defer unlock()
	return d.remove(ctx, id)
}

func (d *Disks) remove(ctx context.Context, id string) error {
	if _, err := os.Stat(d.path(id, "")); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.RemoveAll(d.path(id, labelName)); err != nil {
		return err
	}
	for _, job := range []steward.Job{{Op: steward.Unmount, Dir: d.path(id, mountName)}, {Op: steward.Remove, Dir: d.path(id, "")}} {
		if _, err := d.run(ctx, job); err != nil {
			return fmt.Errorf("remove disk %s: %w", id, err)
		}
	}
	return nil
}
