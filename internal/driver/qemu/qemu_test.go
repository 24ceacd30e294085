package qemu_test

import (
	"context"
	"flag"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/drivertest"
	"github.com/forkpen/forkpen/internal/driver/qemu"
	"github.com/forkpen/forkpen/internal/driver/site"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/testenv"
)

var vm = flag.Bool("vm", false, "boot virtual machines, as `make test-vm` does")

func TestMain(m *testing.M) { testenv.Main(m.Run) }

// opener returns what gives new drivers on one site.
func opener(t *testing.T, emulate bool) func(*testing.T) *qemu.Driver {
	t.Helper()
	if !*vm {
		t.Skip("`make test-vm` runs this")
	}
	// Longer than a socket's address may be, and with the characters that option lists split on.
	dir := filepath.Join(t.TempDir(), strings.Repeat("deep ", 25)+"a,b:c=d")
	k := keeper.NewClient(dir)
	t.Cleanup(func() {
		if err := k.Quit(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return func(t *testing.T) *qemu.Driver {
		s, err := site.Open(site.Config{Dir: dir, Keeper: k, Agent: testenv.Bin("forkpen-guest")})
		if err != nil {
			t.Fatal(err)
		}
		return qemu.New(s, qemu.Config{Kernel: testenv.Kernel(), AllowEmulation: emulate, NoKVM: emulate})
	}
}

func conform(t *testing.T, open func(*testing.T) *qemu.Driver) {
	image, err := testenv.Image("base")
	if err != nil {
		t.Fatal(err)
	}
	drivertest.Run(t, func(t *testing.T) driver.Driver { return open(t) }, image)
}

func TestConformance(t *testing.T) { conform(t, opener(t, true)) }

func TestConformanceUnderKVM(t *testing.T) {
	open := opener(t, false)
	if err := open(t).Ready(t.Context(), true); err != nil {
		t.Skip(err)
	}
	conform(t, open)
}
