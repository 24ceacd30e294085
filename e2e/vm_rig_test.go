package e2e

import (
	"flag"
	"testing"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

var inVMs = flag.Bool("vm", false, "put every sandbox in an emulated VM, by the server's ceiling, and run the tests of VMs")

func usualHome(dir string) (*testenv.Home, error) {
	if !*inVMs {
		return testenv.NewHome(dir)
	}
	h, err := testenv.NewVMHome(dir)
	h.Settings = append(h.Settings, "FORKPEN_CEILING="+testenv.Path("e2e", "testdata", "only-vms.yaml"))
	return h, err
}

// vmRig returns a home that has a kernel, and no ceiling.
func vmRig(t *testing.T) *rig {
	t.Helper()
	if !*inVMs {
		t.Skip("`make test-vm` runs this")
	}
	return rigOf(t, testenv.NewVMHome)
}

// serveVMs has no pool, so that each guest on the machine is a sandbox's.
func serveVMs(t *testing.T, flags ...string) *rig {
	t.Helper()
	r := vmRig(t)
	check(t, r.startOnline(append(flags, "--pool-size=0")...))
	return r
}

func (r *rig) vm(t *testing.T, contract string) *client.Sandbox {
	t.Helper()
	return r.create(t, client.CreateOptions{Contract: "isolation: vm\n" + contract})
}
