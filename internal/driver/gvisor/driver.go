// Package gvisor runs guests on gVisor: a read-only EROFS root under a scratch
// disk, with the agent as PID 1 and the link as the only way out.
//
// runsc is used only to boot and to save. The keeper starts it, and from then on the
// sentry's process, its cgroup and its directory are all there is to a guest,
// so destroying one needs no help from the runtime.
package gvisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/hostfs"
)

const (
	runscName  = "runsc"
	sidecarDir = "gvisor-bin"
)

// The runtime answers to these names too.
var sidecars = []string{"gvisor_sentry", "gvisor-sentry-prewarmer", "gvisor-proc-umounter"}

// Driver implements driver.Driver.
type Driver struct {
	*site.Site
	runtime string // as installed
}

// New installs the runtime, which is the path of forkpen-runtime.
func New(s *site.Site, runtime string) (_ *Driver, err error) {
	d := &Driver{Site: s}
	if d.runtime, err = s.Install(runtime, runscName); err != nil {
		return nil, err
	}
	return d, LinkSidecars(filepath.Join(s.RuntimeDir(d.runtime), sidecarDir), "../"+runscName)
}

// LinkSidecars fills dir with the names under which runsc starts its helpers.
func LinkSidecars(dir, runtime string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range sidecars {
		if err := os.Symlink(runtime, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// Version implements driver.Driver.
func (d *Driver) Version() string { return d.runtime + " " + d.AgentRuntime }

// Start implements driver.Driver.
func (d *Driver) Start(ctx context.Context, id string, spec driver.Spec) (_ driver.Guest, err error) {
	g := &guest{driver: d}
	if g.recipe, err = d.recipeFor(spec); err != nil {
		return nil, err
	}
	if g.Guest, err = d.Begin(ctx, id, spec); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.Clear(ctx, g.Guest))
		}
	}()

	if err := writeBundle(g.Path(""), spec, g.recipe); err != nil {
		return nil, err
	}
	if err := g.limit(); err != nil {
		return nil, err
	}
	l, err := hostfs.Listen("unixpacket", g.Path(linkName))
	if err != nil {
		return nil, err
	}
	defer l.Close()
	if err := g.launch(ctx); err != nil {
		return nil, err
	}

	// runsc has connected by now, so this does not wait.
	_ = l.SetDeadline(time.Now().Add(10 * time.Second))
	conn, err := l.AcceptUnix()
	if err != nil {
		return nil, fmt.Errorf("accept the guest's link: %w", err)
	}
	defer conn.Close()
	if g.Socket, err = conn.File(); err != nil {
		return nil, err
	}
	// The sentry never connects again, so the link must outlive this process.
	if err := d.Keeper.Hold(ctx, id, g.Socket); err != nil {
		return nil, err
	}
	if err := g.awaitFiles(ctx); err != nil {
		return nil, err
	}
	return g, nil
}

// Adopt implements driver.Driver.
func (d *Driver) Adopt(ctx context.Context, id string) (_ driver.Guest, err error) {
	g := &guest{driver: d}
	if g.recipe, err = readRecipe(d.Bundle(id)); err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrLost, err)
	}
	if g.Guest, err = d.Find(ctx, id); err != nil {
		return nil, err
	}
	g.Spec = g.recipe.limits()
	return g, nil
}

// Flags are the runtime's flags for every guest. Paths are relative to the
// bundle, so that they are short enough for sockets and the same for all.
func Flags() []string {
	return []string{
		"--root=" + here + stateName,
		"--platform=systrap", // "auto" may pick KVM, which hangs on some nested hosts
		"--ignore-cgroups",
		"--in-sandbox-cgroup=v2",
		"--host-settings=ignore",
		"--overlay2=root:" + scratch,
		"--file-access-mounts=exclusive",
		"--network-proxy-path=" + here + linkName,
		"--gofer-network-namespace=host", // the keeper's, which leads nowhere
		"--tcp-delayed-ack=disabled",
		"--network-processors-per-channel=1", "--qdisc=none", // each would add a hop between threads
		"--tx-checksum-offload",                  // the link is memory
		"--tar-timestamp-resolution=nanoseconds", // rounded, half of Python's compiled files would be stale
		"--allow-suid",
		"--signal-unkillable-policy=linux",
		"--panic-log=/proc/self/fd/2",
	}
}
