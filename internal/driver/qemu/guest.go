package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/gateway"
	"github.com/forkpen/forkpen/internal/guestclient"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/wire"
)

const (
	// consoleSize is how much QEMU keeps of the end of what the guest's kernel says.
	consoleSize = 16 << 10
	// answerTime is for a command that QEMU must be given whatever has become of the caller.
	answerTime   = time.Minute
	adoptionTime = 5 * time.Second
	// vmmThreads covers those that read and write disks, of which QEMU makes up to 64.
	vmmThreads = 128 + maxCPUs
)

type guest struct {
	*site.Guest
	driver *Driver
	recipe recipe

	// control is held while that monitor is in use.
	control sync.Mutex
}

// limit sets all limits but that on CPU. The guest cannot use more than its RAM, so they are for QEMU.
func (g *guest) limit() error {
	if g.Group == nil {
		return nil
	}
	memory := g.recipe.RAM + g.recipe.RAM/256 + vmmMemory // with the host's page tables
	if g.recipe.Emulated {
		memory += codeCache
	}
	return errors.Join(g.Group.SetMemory(memory), g.Group.SetThreads(vmmThreads))
}

func (g *guest) Link() wire.Link { return wire.Link{File: g.Socket, Ethernet: true} }
func (g *guest) Runtime() string { return g.recipe.describe() }
func (g *guest) Emulated() bool  { return g.recipe.Emulated }

func (g *guest) Meter() driver.Meter {
	if g.Group == nil {
		return nil
	}
	return g.Guest
}

// awaitRunning waits for QEMU to set the machine up, and to load any saved devices.
func (g *guest) awaitRunning(ctx context.Context) error {
	m, err := g.dial(ctx, controlName)
	if err == nil {
		defer m.close()
	}
	for status := "inmigrate"; err == nil && status == "inmigrate"; {
		if status, err = m.status(); status == "inmigrate" {
			time.Sleep(500 * time.Microsecond)
		}
	}
	if !errors.Is(err, errSilent) {
		return err
	}
	dying, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if exit, waitErr := g.driver.Keeper.Wait(dying, g.ID); waitErr == nil {
		return site.Failure("QEMU did not start", exit)
	}
	return err
}

// Wait blames the guest for any end that it could have brought about.
func (g *guest) Wait(ctx context.Context) (driver.Exit, error) {
	if end, err := g.awaitStop(ctx); !errors.Is(err, errSilent) {
		return end, err
	}
	dying, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	end, err := g.AwaitEnd(dying, "VMM", func(exit keeper.Exit) (contract.Cause, string) {
		if !exit.Failed() { // as it does on SIGTERM, and for nothing that a guest can do
			return contract.PlatformFault, "its VMM was told to end, on the host"
		}
		return contract.GuestFault, fmt.Sprintf("its VMM crashed (%s)", site.Describe(exit))
	})
	if ctx.Err() == nil && dying.Err() != nil {
		return driver.Exit{Cause: contract.GuestFault, Detail: "its VMM no longer answers"}, nil
	}
	return end, err
}

// awaitStop returns once the machine can never run again, while QEMU is still there.
func (g *guest) awaitStop(ctx context.Context) (end driver.Exit, _ error) {
	m, err := g.dial(ctx, eventsName)
	if err != nil {
		return end, err
	}
	defer m.close()
	// call drops events, but none matters that came before the answer which it returns.
	status, err := m.status()
	for err == nil && !slices.Contains([]string{"shutdown", "guest-panicked", "internal-error"}, status) {
		if _, err = m.next(); err == nil {
			time.Sleep(eventGap)
			status, err = m.status()
		}
	}
	if err != nil {
		return end, err
	}
	_ = m.call("ringbuf-read", arguments{"device": "console", "size": consoleSize, "format": "utf8"}, &end.Log) // or else there is less to say
	end.Cause, end.Detail, end.Log = contract.GuestFault, explainStop(status, end.Log), strings.ReplaceAll(end.Log, "\r", "")
	return end, nil
}

// explainStop may quote the console, which the guest has written.
func explainStop(status, console string) string {
	_, rest, panicked := strings.Cut(console, "Kernel panic - not syncing: ")
	why, _, _ := strings.Cut(rest, "\n")
	switch {
	case status == "internal-error":
		return "KVM could not go on with its CPU"
	case strings.HasPrefix(why, "Attempted to kill init"):
		return "its agent stopped"
	case panicked:
		return "its kernel panicked: " + plain.Short(strings.TrimSpace(why), 200)
	}
	return "it shut its machine down, or restarted it"
}

// Halt stops its CPUs.
func (g *guest) Halt(ctx context.Context) error {
	if err := os.WriteFile(g.Path(haltedName), nil, 0o600); err != nil {
		return err
	}
	return g.whileStill(ctx, func(*monitor) error { return nil })
}

func (g *guest) Proceed(ctx context.Context) error {
	if err := os.RemoveAll(g.Path(haltedName)); err != nil {
		return err
	}
	return g.whileStill(ctx, nil)
}

// whileStill does any work while the machine's CPUs and disks stand still. Then it goes on, unless it is halted.
func (g *guest) whileStill(ctx context.Context, work func(*monitor) error) (err error) {
	g.control.Lock()
	defer g.control.Unlock()
	command := func(ctx context.Context, name string, then func(*monitor) error) error {
		m, err := g.dial(ctx, controlName)
		if err != nil {
			return err
		}
		defer m.close()
		if err := m.call(name, nil, nil); err != nil || then == nil {
			return err
		}
		return then(m)
	}
	if work != nil {
		err = command(ctx, "stop", work)
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), answerTime)
		defer cancel()
	}
	if _, notHalted := os.Stat(g.Path(haltedName)); notHalted != nil {
		err = errors.Join(err, command(ctx, "cont", nil))
	}
	return err
}

// talk is for a machine of the driver's own, whose link it takes over. It fails with the cause if that ends meanwhile.
func (g *guest) talk(ctx context.Context, say func(context.Context, *gateway.Link) error) error {
	link, err := gateway.Attach(g.Link(), gateway.Nowhere{})
	if err != nil {
		return err
	}
	defer link.Close()
	var waiting sync.WaitGroup
	defer waiting.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	waiting.Go(func() {
		if end, err := g.Wait(ctx); err == nil && end.Cause == contract.PlatformFault {
			cancel(fault.Unavailable.Errorf("%s; try again", end.Detail))
		} else if err == nil {
			said, _, _ := strings.Cut(end.Log, "Kernel panic")
			cancel(fmt.Errorf("%s, after saying %q; if `forkpen doctor` fails too, install another kernel", end.Detail, plain.Short(strings.Join(strings.Fields(said), " "), 500)))
		}
	})
	if err = say(ctx, link); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// greet waits for the agent of a machine of the driver's own.
func (g *guest) greet(ctx context.Context) error {
	return g.talk(ctx, func(ctx context.Context, link *gateway.Link) error {
		_, err := guestclient.Client{Open: link.DialAgent}.Hello(ctx, "")
		return err
	})
}
