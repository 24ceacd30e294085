package sandbox

import (
	"slices"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/rates"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
)

// A checkpoint of a guest in which a process has used a GPU panics its sentry, so none is ever begun.

const noWarmMemory = "No memory is kept, because " + contract.NoGPUMemory + ". Each sandbox with a GPU runs the start command itself."

func errNoPause(sb store.Sandbox) error {
	return fault.Unsupported.Errorf("sandbox %s has a GPU, and cannot be paused: %s; `forkpen stop %[1]s` keeps its files and frees the GPU", sb.ID, contract.NoGPUMemory)
}

func errNoMemory(sb store.Sandbox) error {
	return fault.Unsupported.Errorf("sandbox %s has a GPU, so no snapshot or fork can have its memory: %s; take its files alone (--files)", sb.ID, contract.NoGPUMemory)
}

// checkGPUPrice refuses a budget of cost that would leave out the dearest thing that a sandbox has.
func (s *Service) checkGPUPrice(c contract.Contract, layers tenant.Layers) error {
	budgeted := c.Budget.Cost > 0 || slices.ContainsFunc(layers, func(l tenant.Layer) bool { return l.Budget.Cost > 0 })
	if c.HasGPUs() && budgeted && len(s.usage.Card.Price(rates.Usage{rates.GPU: 1}).Unpriced) > 0 {
		return fault.Unsupported.Errorf("a budget of cost applies, and the server's rate card, %s, has no price for gpu; its operator can give --rate-card one that has", s.usage.Card.Name)
	}
	return nil
}
