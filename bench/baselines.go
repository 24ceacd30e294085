package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/erofs/go-erofs"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/gvisor"
	"github.com/forkpen/forkpen/internal/gateway"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/testenv"
	"github.com/forkpen/forkpen/internal/wire"
)

// baselines run programs from the base template's root without forkpen.
type baselines struct {
	ctx  context.Context
	dir  string
	root string // the image, unpacked
	spec driver.Spec
	// keeper only gives runsc the namespaces that its flags expect.
	keeper *keeper.Client
	link   net.Listener
	// links, while it is waited on, gets the next guest's. Any other leads nowhere.
	links chan *os.File
}

func newBaselines(ctx context.Context, dir string) (_ *baselines, err error) {
	r := contract.Contract{}.WithDefaults().Resources
	b := &baselines{ctx: ctx, dir: dir, keeper: keeper.NewClient(dir), links: make(chan *os.File)}
	b.spec = driver.Spec{CPUMillis: int64(r.CPU * 1000), Memory: int64(r.Memory), Disk: int64(r.Disk), Processes: int64(r.Processes)}
	if b.spec.Image, err = testenv.Image("base"); err != nil {
		return nil, err
	}
	b.root = filepath.Join(dir, "unpacked")
	err = errors.Join(
		os.MkdirAll(filepath.Join(dir, "root"), 0o755),
		os.Mkdir(filepath.Join(dir, "agent"), 0o755),
		os.Symlink(b.spec.Image, filepath.Join(dir, "image")),
		gvisor.LinkSidecars(filepath.Join(dir, "sidecars"), testenv.Bin("forkpen-runtime")),
		unpack(b.spec.Image, b.root),
	)
	if err != nil {
		return nil, err
	}
	if b.link, err = hostfs.Listen("unixpacket", filepath.Join(dir, "link")); err != nil {
		return nil, err
	}
	go func() {
		for conn, err := b.link.Accept(); err == nil; conn, err = b.link.Accept() {
			go func() {
				defer conn.Close()
				f, _ := conn.(*net.UnixConn).File()
				select {
				case b.links <- f:
				default:
					_ = f.Close()
					_, _ = io.Copy(io.Discard, conn)
				}
			}()
		}
	}()
	_, err = b.keeper.Ensure(ctx)
	return b, err
}

func (b *baselines) close() error {
	return errors.Join(b.link.Close(), b.keeper.Quit(context.Background()))
}

// unpack is for our own images only. runc and bubblewrap need a directory.
func unpack(image, dir string) error {
	f, err := os.Open(image)
	if err != nil {
		return err
	}
	defer f.Close()
	root, err := erofs.Open(f)
	if err != nil {
		return err
	}
	return fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		to := filepath.Join(dir, name)
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.Mkdir(to, 0o755)
		case entry.Type() == fs.ModeSymlink:
			target, err := fs.ReadLink(root, name)
			return errors.Join(err, os.Symlink(target, to))
		case entry.Type().IsRegular():
			data, err := fs.ReadFile(root, name)
			return errors.Join(err, os.WriteFile(to, data, 0o755))
		}
		return nil
	})
}

func writeSpec(bundle string, spec *specs.Spec) error {
	data, err := json.Marshal(spec)
	return errors.Join(err, os.WriteFile(filepath.Join(bundle, "config.json"), data, 0o644))
}

func (b *baselines) host(args ...string) error {
	return succeed(exec.CommandContext(b.ctx, args[0], args[1:]...))
}

// inRoot is host for a program of the template's.
func (b *baselines) inRoot(args ...string) error {
	return succeed(&exec.Cmd{Path: args[0], Args: args, Dir: "/", Env: []string{}, SysProcAttr: &syscall.SysProcAttr{Chroot: b.root}})
}

func succeed(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// runc has its own default configuration, and our default limits.
func (b *baselines) runc(args ...string) (*subject, error) {
	bundle, err := os.MkdirTemp(b.dir, "runc-")
	if err != nil {
		return nil, err
	}
	if err := b.host("runc", "spec", "--bundle", bundle); err != nil {
		return nil, err
	}
	var spec specs.Spec
	data, err := os.ReadFile(filepath.Join(bundle, "config.json"))
	if err := errors.Join(err, json.Unmarshal(data, &spec)); err != nil {
		return nil, err
	}
	spec.Root.Path, spec.Process.Terminal, spec.Process.Args = b.root, false, args
	limits := gvisor.OCISpec(b.spec, "").Linux.Resources
	limits.Devices, spec.Linux.Resources = spec.Linux.Resources.Devices, limits
	return &subject{name: "runc run", do: func() (func() error, error) {
		return nil, b.host("runc", "--root", filepath.Join(bundle, "state"), "run", "--bundle", bundle, ident.New())
	}}, writeSpec(bundle, &spec)
}

func (b *baselines) bubblewrap(args ...string) *subject {
	line := append([]string{"bwrap", "--unshare-all", "--ro-bind", b.root, "/", "--proc", "/proc", "--dev", "/dev"}, args...)
	return &subject{name: "bubblewrap", do: func() (func() error, error) { return nil, b.host(line...) }}
}

// configure makes the bundle that of a guest, with args in place of the agent.
func (b *baselines) configure(args ...string) error {
	spec := gvisor.OCISpec(b.spec, filepath.Join(b.dir, "agent"))
	spec.Process.Args, spec.Process.Env = args, []string{"PATH=/usr/bin"}
	return writeSpec(b.dir, spec)
}

// callRunsc runs runsc with a guest's flags, and no cgroup.
func (b *baselines) callRunsc(args ...string) (tidy func() error, err error) {
	name := ident.New()
	err = b.keeper.Start(name, keeper.Program{
		Path: testenv.Bin("forkpen-runtime"), Args: slices.Concat([]string{"runsc"}, gvisor.Flags(), args), Dir: b.dir,
		Env: []string{"GVISOR_SIDECAR_BINARIES_DIR=" + filepath.Join(b.dir, "sidecars")},
	})
	if err != nil {
		return nil, err
	}
	exit, err := b.keeper.Launched(b.ctx, name)
	if err == nil && exit.Failed() {
		err = fmt.Errorf("%+v", exit)
	}
	return func() error { return b.keeper.Remove(context.Background(), name) }, err
}

func (b *baselines) runsc(args ...string) (*subject, error) {
	return &subject{name: "runsc run", do: func() (func() error, error) { return b.callRunsc("run", ident.New()) }}, b.configure(args...)
}

// runscExec also returns what ends the container that it runs in.
func (b *baselines) runscExec(args ...string) (*subject, func() error, error) {
	id := ident.New()
	err := b.configure("sleep", "infinity")
	if err == nil {
		_, err = b.callRunsc("run", "--detach", id)
	}
	return &subject{name: "runsc exec", do: func() (func() error, error) { return b.callRunsc(append([]string{"exec", id}, args...)...) }},
		func() error { _, err := b.callRunsc("delete", "--force", id); return err }, err
}

// runscSaving runs a program, which answers on the agent's port, until ready has finished.
// Then checkpoint and restore are to be called in turn.
func (b *baselines) runscSaving(memory int64, program, ready []string) (checkpoint, restore *subject, end func() error, err error) {
	id, image, usual := ident.New(), filepath.Join(b.dir, "checkpoint"), b.spec
	end = func() error {
		_, err := b.callRunsc("delete", "--force", id)
		return err
	}
	b.spec.Memory = memory
	err = b.configure(program...)
	if b.spec = usual; err == nil {
		_, err = b.callRunsc("run", "--detach", id)
	}
	if err == nil {
		_, err = b.callRunsc(append([]string{"exec", id}, ready...)...)
	}
	checkpoint = &subject{name: "runsc checkpoint and fsync", do: func() (func() error, error) {
		_, err := b.callRunsc("checkpoint", "--image-path="+image, id)
		files, _ := filepath.Glob(image + "/*")
		for _, path := range append(files, image) {
			err = errors.Join(err, hostfs.Sync(path))
		}
		return end, err
	}}
	// runsc returns while it is still loading memory, so this too is timed to the program's reply.
	var commands subject
	restore = &subject{name: "runsc restore and reply", note: func() string { return fmt.Sprintf("the command returns after %.1f", commands.percentile(0.5)) }}
	restore.do = func() (func() error, error) {
		id = ident.New()
		start, linked := time.Now(), make(chan *os.File, 1)
		go func() { linked <- <-b.links }()
		if _, err := b.callRunsc("restore", "--detach", "--image-path="+image, id); err != nil {
			return nil, err
		}
		commands.times = append(commands.times, time.Since(start))
		link, err := gateway.Attach(wire.Link{File: <-linked}, gateway.Nowhere{})
		if err != nil {
			return nil, err
		}
		conn, err := link.DialAgent(b.ctx)
		if err == nil {
			_, err = io.ReadFull(conn, make([]byte, len("here")))
		}
		return func() error { link.Close(); return os.RemoveAll(image) }, err
	}
	return checkpoint, restore, end, err
}
