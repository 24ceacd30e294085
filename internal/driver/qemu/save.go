package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/gateway"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/vmm"
	"github.com/forkpen/forkpen/internal/wire"
)

// maxDevices is many times the state of the largest machine's CPUs and devices.
const maxDevices = 8 << 20

// spareDisk is what a reader leaves free for all else.
const spareDisk = 256 << 20

// Save takes memory and scratch disk at one instant.
func (g *guest) Save(ctx context.Context, dir string, memory bool) (runtimes []string, _ error) {
	if memory {
		runtimes = []string{g.recipe.Runtime, g.recipe.Agent}
	} else if g.recipe.Durable {
		return nil, nil
	}
	return runtimes, g.whileStill(ctx, func(m *monitor) (err error) {
		if !g.recipe.Durable {
			err = hostfs.Pack(filepath.Join(dir, savedDisk), g.Path(scratchName))
		}
		if !memory || err != nil {
			return err
		} else if err := errors.Join(g.recipe.write(dir), saveDevices(m, filepath.Join(dir, devicesName))); err != nil {
			return err
		}
		dump := &vmm.Dump{PIDFile: site.PIDName, Memory: memoryName, To: filepath.Join(dir, memoryName)}
		return g.Ask(ctx, "the VMM", g.driver.job(vmm.Job{Dump: dump}))
	})
}

// saveDevices uses the one command that leaves memory out. Despite its name, it has nothing of Xen's.
// QEMU writes to a file in memory and not to ours, which it could otherwise change for as long as it lives.
func saveDevices(m *monitor, path string) error {
	fd, err := unix.MemfdCreate(devicesName, unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	state := os.NewFile(uintptr(fd), devicesName)
	defer state.Close()
	// It takes only a descriptor that has the mode which it would open the file in.
	theirs, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", fd), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer theirs.Close()
	var set struct {
		ID int `json:"fdset-id"`
	}
	if err := m.callWith(theirs, "add-fd", nil, &set); err != nil {
		return err
	}
	err = m.call("xen-save-devices-state", arguments{"filename": fmt.Sprint("/dev/fdset/", set.ID), "live": false}, nil)
	if err := errors.Join(err, m.call("remove-fd", arguments{"fdset-id": set.ID}, nil)); err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(state, maxDevices))
	if err != nil || len(data) == maxDevices {
		return errors.Join(errors.New("QEMU did not save its devices"), err)
	}
	return os.WriteFile(path, data, 0o600)
}

func (g *guest) Export(ctx context.Context, read func(io.Reader) error) error {
	return g.driver.readDisk(ctx, read, []string{wire.ReaderSubcommand, wire.WholeLayer}, g.Path(scratchName), func(copyDisk func() error) error {
		return g.whileStill(ctx, func(*monitor) error { return copyDisk() })
	})
}

// ReadDisk implements driver.Hypervisor.
func (d *Driver) ReadDisk(ctx context.Context, dir string, read func(io.Reader) error) error {
	return d.readDisk(ctx, read, []string{wire.ReaderSubcommand}, filepath.Join(dir, driver.DiskImage), func(copyDisk func() error) error { return copyDisk() })
}

// readDisk has a new machine mount a copy of a disk, since the host must not, and the guest's own kernel is its root's.
func (d *Driver) readDisk(ctx context.Context, read func(io.Reader) error, args []string, disk string, holding func(func() error) error) (err error) {
	h, err := d.host(ctx, true)
	if err != nil {
		return err
	} else if err := d.readers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.readers.Release(1)
	if free, _, err := hostfs.Space(d.Dir); err == nil && free < hostfs.DiskUse(disk)+spareDisk {
		return fault.DiskFull.Errorf("the server's disk has no room for the passing copy from which a VM's files are read")
	}
	id := "reader-" + ident.New()
	spec := driver.Spec{Image: filepath.Join(d.Bundle(id), initrdName), CPUMillis: 1000, Memory: 512 << 20} // it mounts no image
	g, err := d.boot(ctx, h, id, spec, d.recipeFor(h, spec), args, func(g *guest) error {
		return holding(func() error { return hostfs.CopySparse(g.Path(scratchName), disk) })
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Clear(ctx, g.Guest)) }()
	return g.talk(ctx, func(ctx context.Context, link *gateway.Link) error {
		conn, err := link.DialAgent(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		// A disk may have been made to take that kernel over, so it is held as a sandbox is.
		if err := g.Activate(); err != nil {
			return err
		}
		return read(&frames{conn: wire.NewConn(conn, wire.MaxReply)})
	})
}

// frames stays at its end, and has only printable errors.
type frames struct {
	conn *wire.Conn
	err  error
}

func (f *frames) Read(p []byte) (n int, _ error) {
	if f.err == nil {
		n, f.err = f.conn.Read(p)
	}
	if remote, ok := errors.AsType[*wire.RemoteError](f.err); ok {
		f.err = errors.New(plain.Short(remote.Message, 500))
	}
	return n, f.err
}
