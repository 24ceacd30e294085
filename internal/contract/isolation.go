package contract

import (
	"cmp"

	"github.com/forkpen/forkpen/internal/fault"
)

// The values of Isolation.
const (
	IsolationGVisor = "gvisor"
	IsolationVM     = "vm"
)

// IsVM reports whether c asks for a virtual machine.
func (c Contract) IsVM() bool { return c.Isolation == IsolationVM }

func checkIsolation(isolation string) error {
	if isolation != IsolationGVisor && isolation != IsolationVM {
		return fault.Invalid.Errorf("%s is not a kind of isolation; use %q or %q", quote(isolation), IsolationGVisor, IsolationVM)
	}
	return nil
}

// CheckCombination refuses a sandbox's contract whose keys cannot all be honoured together.
// Validate does not, since a ceiling may have them for different sandboxes.
func (c Contract) CheckCombination() error { return cmp.Or(c.checkVM(), c.CheckGPUs()) }

func (c Contract) checkVM() error {
	refuse := func(key, why string) error {
		return fault.Unsupported.Errorf("%s cannot be had with isolation: vm, because %s; take it out, or use isolation: gvisor", key, why)
	}
	switch {
	case !c.IsVM():
	case len(c.Mounts) > 0 && c.Mounts[0].Volume != "":
		return refuse("mounts: volume "+c.Mounts[0].Volume, "a VM shares no file system with the host or with other sandboxes")
	case len(c.Mounts) > 0:
		return refuse("mounts: folder "+quote(c.Mounts[0].Host), "a VM shares no file system with the host")
	case c.HasGPUs():
		return refuse("resources.gpus", "GPUs are reached through gVisor")
	case c.Evidence.Executions:
		return refuse("evidence.executions", "the host cannot see what a VM's own kernel starts")
	}
	return nil
}

// isolationChoice has neither kind for the narrower: a ceiling that names one allows that alone.
var isolationChoice = amount{func(c, ceiling *Contract, list *excesses) {
	if ceiling.Isolation != "" && c.Isolation == "" {
		list.lacks("isolation", "any", ceiling.Isolation)
	} else if ceiling.Isolation != "" && c.Isolation != ceiling.Isolation {
		list.add("isolation", c.Isolation, ceiling.Isolation)
	}
}, func(c, ceiling *Contract) { c.Isolation = cmp.Or(ceiling.Isolation, c.Isolation) }}
