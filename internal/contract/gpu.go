package contract

import (
	"cmp"
	"strings"

	"github.com/forkpen/forkpen/internal/fault"
)

// NoGPUMemory is why a sandbox that has GPUs keeps only files when it sleeps or is copied.
const NoGPUMemory = "gVisor cannot save what a GPU and its driver hold for a process"

// HasGPUs reports whether c asks for any.
func (c Contract) HasGPUs() bool { return c.Resources.GPUs > 0 }

func checkGPUs(c Count) error { return between(0, 64)(c.Int()) }

// ParseGPUs reads a number of GPUs, which may be 0.
func ParseGPUs(text string) (Count, error) {
	c, err := readCount(&node{kind: kindNumber, text: strings.TrimSpace(text)})
	return c, cmp.Or(err, checkGPUs(c))
}

// CheckGPUs refuses a sandbox's contract that has GPUs, and would have its memory saved.
// Validate does not, since a ceiling may have both for different sandboxes.
func (c Contract) CheckGPUs() error {
	for _, k := range []struct{ key, then string }{{"state.idle.then", c.State.Idle.Then}, {"state.on_timeout", c.State.OnTimeout}} {
		if c.HasGPUs() && k.then == Pause {
			return fault.Unsupported.Errorf("%s is pause, and a sandbox with resources.gpus cannot be paused: %s; use stop, which keeps its files", k.key, NoGPUMemory)
		}
	}
	return nil
}

// StopForGPUs returns c with stop for each pause that it has only inherited, from a ceiling or a snapshot, if it has GPUs.
func (c Contract) StopForGPUs(asked Contract) Contract {
	for then, given := range map[*string]string{&c.State.Idle.Then: asked.State.Idle.Then, &c.State.OnTimeout: asked.State.OnTimeout} {
		if c.HasGPUs() && *then == Pause && given == "" {
			*then = Stop
		}
	}
	return c
}

// gpuGrant is unlike other amounts: a GPU opens the host's driver, so a ceiling that gives none allows none.
var gpuGrant = amount{func(c, ceiling *Contract, list *excesses) {
	if has, limit := c.Resources.GPUs.Int(), ceiling.Resources.GPUs.Int(); has > limit {
		list.add("resources.gpus", has, limit)
	}
}, func(c, ceiling *Contract) {
	if limit := ceiling.Resources.GPUs.Int(); c.Resources.GPUs.Int() > limit {
		c.Resources.GPUs = Count(limit)
	}
}}
