package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/gateway"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/testenv"
	"github.com/forkpen/forkpen/internal/vmkernel"
	"github.com/forkpen/forkpen/internal/wire"
)

// serveVMs uses KVM if that works.
func (b *bench) serveVMs(flags ...string) (*server, error) {
	return b.serveOn(func(dir string) (*testenv.Home, error) {
		h, err := testenv.NewVMHome(dir)
		h.Settings = nil
		return h, err
	}, append(flags, "--allow-emulation")...)
}

// vmForks compares a fork's first reply with that of bare QEMU, which restores the same files.
func (b *bench) vmForks() error {
	s, err := b.serveVMs("--pool-size=0")
	if err != nil {
		return err
	}
	var forks, lives []*subject
	for _, fraction := range []float64{0.25, 1} {
		mib := int(fraction * *gib * 1024)
		sb, err := b.hold(s, mib, "isolation: vm")
		if err != nil {
			return err
		}
		snap, err := sb.Snapshot(b.ctx, client.SnapshotOptions{})
		if err != nil {
			return err
		}
		saved := filepath.Join(s.home.Dir, "saved", sb.ID, snap.ID, "files")
		bare, accelerator, err := b.bareQEMU(saved)
		if err != nil {
			return err
		}
		fromSnapshot := func() (*client.Sandbox, error) { return s.api.Create(b.ctx, client.CreateOptions{Snapshot: snap.ID}) }
		fork := b.forking("fork of a snapshot, and reply", fromSnapshot)
		live := b.forking("fork of a running VM, which saves it, and reply", func() (*client.Sandbox, error) {
			all, err := sb.Fork(b.ctx, client.ForkOptions{})
			return append(all, nil)[0], err
		})
		job := fmt.Sprintf("a VM (%s) with %d MiB dirty", accelerator, mib)
		if err := cmp.Or(b.cycle(job, fork, bare), b.cycleFor(max(*samples/40, 1), job, live), sb.Delete(b.ctx)); err != nil {
			return err
		}
		b.report.addRatio(job, fork, bare, new(1.5))
		if forks, lives = append(forks, fork), append(lives, live); fraction == 1 {
			for _, pair := range [][]*subject{forks, lives} {
				b.report.add(fmt.Sprintf("%s: %s / the same at a quarter of that", job, pair[1].name), pair[1].percentile(0.5)/pair[0].percentile(0.5), "x", new(1.5))
			}
			return b.tenForks(job, s, saved, fromSnapshot)
		}
	}
	return nil
}

func (b *bench) forking(name string, fork func() (*client.Sandbox, error)) *subject {
	return &subject{name: name, do: func() (func() error, error) {
		sb, err := fork()
		if err != nil {
			return nil, err
		}
		return func() error { return sb.Delete(b.ctx) }, b.askHolder(sb)
	}}
}

// tenForks counts what each has of its own, and all of what they share, as if they had read that.
func (b *bench) tenForks(job string, s *server, saved string, fork func() (*client.Sandbox, error)) error {
	for range 10 {
		sb, err := fork()
		if err == nil {
			err = b.askHolder(sb)
		}
		if err != nil {
			return err
		}
	}
	held, _, err := s.home.Cgroup().Memory()
	b.report.add(job+": memory of ten forks", float64(held+hostfs.DiskUse(filepath.Join(saved, "memory")))/(1<<30), "GiB", new(2.0))
	return err
}

// bareQEMU has the saved machine's hardware, with no confinement, and QEMU's own copy-on-write for its disk.
func (b *bench) bareQEMU(saved string) (_ *subject, accelerator string, _ error) {
	var recipe struct{ Hardware []string }
	data, readErr := os.ReadFile(filepath.Join(saved, "guest.json"))
	image, imageErr := testenv.Image("base")
	dir, err := os.MkdirTemp(b.dir, "qemu-")
	if err := cmp.Or(err, readErr, imageErr, json.Unmarshal(data, &recipe), hostfs.Unpack(dir+"/disk", filepath.Join(saved, "fs_vm"))); err != nil {
		return nil, "", err
	}
	args := []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-global", "migration.send-configuration=off", "-incoming", "fd:4",
		"-chardev", "null,id=console", "-netdev", "dgram,id=link,local.type=fd,local.str=3",
		"-drive", "if=none,format=raw,readonly=on,id=image,file=" + image,
		"-drive", "if=none,format=raw,readonly=on,id=modules,file=" + filepath.Join(testenv.Kernel(), vmkernel.ModulesName),
		"-drive", "if=none,format=raw,snapshot=on,id=own,file=" + dir + "/disk",
	}
	for _, arg := range recipe.Hardware {
		args = append(args, strings.Replace(arg, "mem-path=", "mem-path="+saved, 1))
	}
	accelerator, _, _ = strings.Cut(recipe.Hardware[1], ",")
	return &subject{name: "bare QEMU's restore, and reply", do: func() (func() error, error) {
		link, end, err := startQEMU(args, filepath.Join(saved, "devices"))
		if err != nil {
			return nil, err
		}
		agent := guestclient.Client{Open: link.DialAgent}
		if err := cmp.Or(second(agent.Hello(b.ctx, "")), agent.Thaw(b.ctx)); err != nil {
			return end, err
		}
		conn, err := agent.Dial(b.ctx, 9000)
		if err == nil {
			_, err = io.ReadFull(conn, make([]byte, len("here")))
		}
		return end, err
	}}, accelerator, nil
}

func second[T any](_ T, err error) error { return err }

func startQEMU(args []string, devices string) (_ *gateway.Link, end func() error, _ error) {
	state, err := os.Open(devices)
	if err != nil {
		return nil, nil, err
	}
	defer state.Close()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	cmd := exec.Command("qemu-system-x86_64", args...)
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, []*os.File{os.NewFile(uintptr(fds[1]), "link"), state}
	defer cmd.ExtraFiles[0].Close()
	link, err := gateway.Attach(wire.Link{File: os.NewFile(uintptr(fds[0]), "link"), Ethernet: true}, gateway.Nowhere{})
	if err = errors.Join(err, cmd.Start()); err != nil {
		return nil, nil, err
	}
	return link, func() error {
		link.Close()
		err := cmd.Process.Kill()
		_ = cmd.Wait() // which says that it was killed
		return err
	}, nil
}

// vmCreates has no baseline: bare QEMU has no template.
func (b *bench) vmCreates() error {
	s, err := b.serveVMs("--pool-size=0")
	if err != nil {
		return err
	}
	create := func(name, contract string) *subject {
		return &subject{name: name, do: func() (func() error, error) {
			sb, err := s.api.Create(b.ctx, client.CreateOptions{Contract: "isolation: vm\n" + contract})
			if err != nil {
				return nil, err
			}
			return func() error { return sb.Delete(b.ctx) }, b.exec(sb, "true")
		}}
	}
	restored := create("from the booted template", "")
	if err := b.cycleFor(max(*samples/20, 1), "create a VM and run true, with no pool", restored, create("a workspace, which boots", "state: {disk: durable}")); err != nil {
		return err
	}
	count := max(*crowd/10, 1)
	before, _, err := s.home.Cgroup().Memory()
	for i := 0; i < count && err == nil; i++ {
		_, err = restored.do()
	}
	after, _, afterErr := s.home.Cgroup().Memory()
	b.report.add("an idle VM's own memory", float64(after-before)/float64(count)/(1<<20), "MiB", nil)
	return cmp.Or(err, afterErr)
}
