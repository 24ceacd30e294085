package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/image"
)

// A trial finds out what the host can do, once for each equipment. Its last three fields are set when done is closed.
type trial struct {
	of equipment
	// rest is how long a failure stands.
	rest time.Duration
	done chan struct{}
	host host
	err  error
	// again is when a failure, which may have been a passing one, is tried again.
	again time.Time
}

const (
	// probeTime is many times what a kernel takes under KVM, also where that is nested.
	probeTime = 15 * time.Second
	// Each failure stands four times as long as the last.
	firstRest, longestRest = time.Minute, 4 * time.Hour
)

func (d *Driver) host(ctx context.Context, wait bool) (host, error) {
	e, err := d.equipment()
	if err != nil {
		return host{}, err
	}
	t, before := d.trialOf(e)
	switch {
	case t.over():
	case before != nil && (before.err == nil || !wait):
		return before.host, before.err
	case !wait:
		return host{}, driver.ErrUntested
	}
	select {
	case <-t.done:
		return t.host, t.err
	case <-ctx.Done():
		return host{}, ctx.Err()
	}
}

// trialOf starts one if it is time to. It also returns the one that this repeats, if any.
func (d *Driver) trialOf(e equipment) (t, before *trial) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch t = d.last; {
	case t == nil || t.of != e:
		t, d.before = &trial{of: e, rest: firstRest}, nil
	case t.over() && (t.err != nil || t.host.noKVM != nil && !d.config.NoKVM) && time.Now().After(t.again):
		t, d.before = &trial{of: e, rest: min(4*t.rest, longestRest)}, t
	default:
		return t, d.before
	}
	if t.done, d.last = make(chan struct{}), t; d.life.Err() != nil {
		t.err = d.life.Err()
		close(t.done)
		return t, nil
	}
	d.trying.Go(func() {
		defer close(t.done)
		t.host, t.err = d.try(d.life, e)
		t.again = time.Now().Add(t.rest)
	})
	return t, d.before
}

func (t *trial) over() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

func (d *Driver) try(ctx context.Context, e equipment) (h host, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	h.equipment = e
	if h.version, err = versionOf(ctx, e.qemu); err != nil {
		return h, err
	} else if err := d.installKernel(e.kernel); err != nil {
		return h, err
	}
	// A device that opens, and makes a VM, may still fail to run one.
	if d.config.NoKVM {
		h.noKVM = errors.New("the server has --no-kvm")
	} else if _, err = os.Stat("/dev/kvm"); err != nil {
		h.noKVM = errors.New("this machine has no /dev/kvm")
	} else if err := d.probe(ctx, h); errors.Is(err, context.DeadlineExceeded) {
		h.noKVM = fmt.Errorf("a kernel did not boot under KVM within %s", probeTime)
	} else if err != nil {
		h.noKVM = fmt.Errorf("a kernel did not boot under KVM: %w", err)
	}
	if h.noKVM != nil && !d.config.AllowEmulation {
		return h, fault.Unsupported.Errorf("isolation: vm needs KVM, and %v. For tests, a server that is started with --allow-emulation or FORKPEN_ALLOW_EMULATION=1, "+
			"after `forkpen shutdown`, does without; but emulation is no security boundary", h.noKVM)
	}
	return h, nil
}

// emptySpec is enough for the agent to answer, once an empty image is at path.
func emptySpec(path string) driver.Spec {
	return driver.Spec{Image: path, CPUMillis: 1000, Memory: 64 << 20, Disk: 16 << 20, Processes: 16}
}

func (d *Driver) probe(ctx context.Context, h host) error {
	id := "probe-" + ident.New()
	spec := emptySpec(filepath.Join(d.Bundle(id), "empty"))
	g, err := d.boot(ctx, h, id, spec, d.recipeFor(h, spec), agentArgs(spec), func(g *guest) error {
		return errors.Join(image.WriteEmpty(spec.Image), g.makeDisk(ctx, h.mkfs))
	})
	if err != nil {
		return err
	}
	return errors.Join(g.greet(ctx), d.Clear(ctx, g.Guest))
}

// A Report is what Examine found.
type Report struct {
	QEMU, Kernel string
	// NoKVM says why guests are emulated, if they are.
	NoKVM error
	Took  time.Duration
}

// Examine boots an empty image, saves it and restores it, as Start does.
func (d *Driver) Examine(ctx context.Context, empty string) (Report, error) {
	h, err := d.host(ctx, true)
	if err != nil {
		return Report{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 8*probeTime)
	defer cancel()
	start, spec := time.Now(), emptySpec(empty)
	g, err := d.fromBooted(ctx, h, "probe-"+ident.New(), spec, d.recipeFor(h, spec))
	if err != nil {
		return Report{}, err
	}
	err = g.greet(ctx)
	return Report{h.version, h.kernel.Release, h.noKVM, time.Since(start)}, errors.Join(err, d.Clear(ctx, g.Guest))
}

// Ready implements driver.Hypervisor.
func (d *Driver) Ready(ctx context.Context, wait bool) error {
	_, err := d.host(ctx, wait)
	return err
}

// Version implements driver.Driver. It is empty unless the driver is ready.
func (d *Driver) Version() string {
	h, err := d.host(context.Background(), false)
	if err != nil {
		return ""
	}
	return d.recipeFor(h, driver.Spec{}).describe()
}

// Emulates implements driver.Hypervisor.
func (d *Driver) Emulates() bool {
	h, err := d.host(context.Background(), false)
	return err == nil && h.noKVM != nil
}
