package qemu

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/ident"
)

// A booted template is a machine that was saved as its agent first answered, before any sandbox had
// it. There is one for each image and shape that has been asked for lately, in a directory below bootedName.
// They are not synced, so their names tie them to one run of the host.
const (
	bootedName = "booted"
	imageName  = "image" // a link to what it has mounted

	keepBooted    = 16
	keepBootedFor = 24 * time.Hour
)

var hostRun = sync.OnceValue(func() string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ident.New()
	}
	return strings.TrimSpace(string(id))
})

func (d *Driver) fromBooted(ctx context.Context, h host, id string, spec driver.Spec, r recipe) (*guest, error) {
	image, err := os.Stat(spec.Image)
	if err != nil {
		return nil, err
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q %d %d %d %d %q %q %q", spec.Image, image.Size(), image.ModTime().UnixNano(), spec.Disk, h.changed, r.describe(), r.Hardware, agentArgs(spec)))
	dir := filepath.Join(d.Dir, bootedName, fmt.Sprintf("%s-%.16x", hostRun(), key))
	defer d.use(dir)()
	if os.Chtimes(dir, time.Time{}, time.Now()) != nil {
		if err := d.booting.Do(ctx, dir, func(ctx context.Context) error { return d.bootTemplate(ctx, h, spec, r, dir) }); err != nil {
			return nil, err
		}
	}
	g, err := d.restore(ctx, h, id, spec, dir)
	if err != nil && ctx.Err() == nil {
		d.discard(dir) // it may be what is wrong
	}
	return g, err
}

// discard takes it out of sight in one step, to where Tidy removes it.
func (d *Driver) discard(dir string) (moved string) {
	moved = filepath.Join(d.Dir, bootedName, ident.New())
	_ = os.Rename(dir, moved) // another has
	return moved
}

func (d *Driver) bootTemplate(ctx context.Context, h host, spec driver.Spec, r recipe, dir string) (err error) {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	spec.Urgent = nil // others may come to wait for it
	g, err := d.boot(ctx, h, "booting-"+ident.New(), spec, r, agentArgs(spec), func(g *guest) error { return g.makeDisk(ctx, h.mkfs) })
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Clear(ctx, g.Guest)) }()
	draft := g.Path("saved")
	if err := errors.Join(g.greet(ctx), os.Mkdir(draft, 0o700), os.Symlink(spec.Image, filepath.Join(draft, imageName))); err != nil {
		return err
	} else if _, err := g.Save(ctx, draft, true); err != nil {
		return err
	}
	err = errors.Join(os.MkdirAll(filepath.Dir(dir), 0o700), os.Rename(draft, dir))
	_ = d.Tidy() // or else the next does
	return err
}

// use keeps Tidy from a directory until release is called.
func (d *Driver) use(dir string) (release func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.using[dir]++
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.using[dir]--; d.using[dir] == 0 {
			delete(d.using, dir)
		}
	}
}

func (d *Driver) removeUnused(dir string) error {
	d.mu.Lock()
	unused := d.using[dir] == 0
	if unused {
		dir = d.discard(dir)
	}
	if d.mu.Unlock(); !unused {
		return nil
	}
	return os.RemoveAll(dir)
}

// Tidy implements driver.Hypervisor.
func (d *Driver) Tidy() (err error) {
	entries, _ := os.ReadDir(filepath.Join(d.Dir, bootedName))
	var all []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			all = append(all, info)
		}
	}
	slices.SortFunc(all, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	kept := 0
	for _, info := range all {
		dir := filepath.Join(d.Dir, bootedName, info.Name())
		if _, gone := os.Stat(filepath.Join(dir, imageName)); gone == nil && kept < keepBooted && strings.HasPrefix(info.Name(), hostRun()) && time.Since(info.ModTime()) < keepBootedFor {
			kept++
		} else {
			err = errors.Join(err, d.removeUnused(dir))
		}
	}
	return err
}
