package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/forkpen/forkpen/internal/driver/qemu"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/home"
	"github.com/forkpen/forkpen/internal/image/debian"
	"github.com/forkpen/forkpen/internal/vmkernel"
)

const kernelName = "kernel"

func (c *Config) vmFlags(f *pflag.FlagSet) {
	f.BoolVar(&c.vms.AllowEmulation, "allow-emulation", false, "where KVM does not work, emulate sandboxes that have isolation: vm, which is no security boundary")
	f.BoolVar(&c.vms.NoKVM, "no-kvm", false, "never try KVM")
	f.StringVar(&c.vms.QEMU, "qemu", "", "the `program` that runs them (default: qemu-system-x86_64)")
}

func (c *Config) checkVMs() error {
	if c.vms.QEMU != "" && !filepath.IsAbs(c.vms.QEMU) {
		return fmt.Errorf("%s takes an absolute path, not %.200q", c.origin("qemu"), c.vms.QEMU)
	}
	return nil
}

func (c *Config) hypervisor(s *site.Site) *qemu.Driver {
	config := c.vms
	config.Kernel = c.Home.Path(kernelName)
	return qemu.New(s, config)
}

// InstallKernel gives a home the kernel that its new VMs boot. With no source, that is Debian's.
func InstallKernel(ctx context.Context, h home.Home, source, modules string) (k vmkernel.Label, _ error) {
	if source == "" && modules != "" {
		return k, errors.New("--modules needs the file of the kernel that they are for")
	} else if err := prepareHome(h); err != nil {
		return k, err
	} else if source == "" {
		f, err := os.CreateTemp(string(h), ".kernel-*.deb")
		if err != nil {
			return k, err
		}
		defer os.Remove(f.Name())
		if err := errors.Join(debian.FetchKernel(ctx, f), f.Close()); err != nil {
			return k, err
		}
		source = f.Name()
	}
	return vmkernel.Install(h.Path(kernelName), source, modules)
}

// examineVMs finds nothing to mend on a machine that nobody has set up for them.
func (c *Config) examineVMs(ctx context.Context, s *site.Site) Finding {
	const check = "virtual machines"
	_, noKernel := os.Stat(c.Home.Path(kernelName))
	d := c.hypervisor(s)
	defer d.Close()
	switch r, err := d.Examine(ctx, emptyImage(s)); {
	case errors.Is(err, qemu.ErrAbsent) && noKernel != nil && c.vms == (qemu.Config{}):
		return Finding{check, true, "off: " + err.Error()}
	case err != nil:
		return Finding{check, false, err.Error()}
	case r.NoKVM != nil:
		return Finding{check, true, fmt.Sprintf("EMULATED, which is no security boundary, because %v.\nQEMU %s booted Linux %s, saved it and restored it in %d ms", r.NoKVM, r.QEMU, r.Kernel, r.Took.Milliseconds())}
	default:
		return Finding{check, true, fmt.Sprintf("under KVM, which is experimental; QEMU %s booted Linux %s, saved it and restored it in %d ms", r.QEMU, r.Kernel, r.Took.Milliseconds())}
	}
}
