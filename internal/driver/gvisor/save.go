package gvisor

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/cgroup"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/ident"
)

// filesBundle is runsc's name for the saved files. It puts "_" after it.
var filesBundle = strings.TrimSuffix(driver.FilesPrefix, "_")

// Save always leaves the guest running: without that flag, a checkpoint that fails ends it.
func (g *guest) Save(ctx context.Context, dir string, memory bool) (runtimes []string, err error) {
	args := []string{"checkpoint", "--fs-checkpoint-paths=" + filesBundle + "=/"}
	switch {
	case !memory && g.recipe.durable():
		return nil, nil
	case !memory:
		args = []string{"fscheckpoint", "--path=" + filesBundle + "=/"}
	case g.recipe.durable():
		args = args[:1] // its scratch disk has only what each boot writes again
	}
	if memory {
		runtimes = []string{g.recipe.Runtime, g.recipe.Agent}
		if err := os.Link(g.Path(site.RecipeName), filepath.Join(dir, site.RecipeName)); err != nil {
			return nil, err
		}
	}
	if g.Group != nil {
		// The sentry does the work, and what it writes is charged to it until that is on the disk.
		defer func() { _, _ = g.Activate(), g.Lend(0) }() // the next loan tries again
		if err := errors.Join(g.Group.SetCPU(cgroup.Unlimited), g.Lend(g.Spec.Memory+saveRoom)); err != nil {
			return nil, err
		}
	}

	return runtimes, g.ask(ctx, append(args, "--leave-running", "--image-path="+dir)...)
}

// Halt has gVisor's kernel stop all its tasks.
func (g *guest) Halt(ctx context.Context) error {
	if err := g.ask(ctx, "pause"); err != nil && !strings.Contains(err.Error(), "in state paused") {
		return err
	}
	return nil
}

func (g *guest) Proceed(ctx context.Context) error {
	if err := g.ask(ctx, "resume"); err != nil && !strings.Contains(err.Error(), "in state running") {
		return err
	}
	return nil
}

// ask runs runsc for a step in saving something of the guest.
func (g *guest) ask(ctx context.Context, args ...string) error {
	return g.Ask(ctx, "gVisor", g.runsc(args...))
}

// Export goes through a pipe: a sparse file comes out in full, and could fill any disk.
func (g *guest) Export(ctx context.Context, read func(io.Reader) error) error {
	path := g.Path("export-" + ident.New())
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return err
	}
	defer os.Remove(path)
	pipe, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer pipe.Close()
	// With no writer a pipe is at its end, so we are one until runsc has ended.
	writer, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, _ = unix.FcntlInt(writer.Fd(), unix.F_SETPIPE_SZ, 1<<20)

	work, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { _ = pipe.Close() })()
	work.Go(func() error {
		if err := g.ask(ctx, "tar", "rootfs-upper", "--file="+path); err != nil {
			return err
		}
		return writer.Close()
	})
	work.Go(func() error { return read(pipe) })
	defer writer.Close()
	return work.Wait()
}

// saveRoom is lent on top of a guest's own memory while it is saved.
const saveRoom = 1 << 30
