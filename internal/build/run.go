package build

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/template"
	"github.com/forkpen/forkpen/internal/tenant"
)

// The names of the steps that are not a recipe's own.
const (
	stepBase  = "base"
	stepFinal = "finalize"
)

// A run is a build under way. Only its own goroutine uses it, but for cancel and done.
type run struct {
	*Service
	Job
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}

	who   tenant.Principal
	build store.Build
	lease *template.Lease
	log   *journal
	// open are the stages that have a draft, the one used last at the end.
	open []*stage
}

func newRun(s *Service, p tenant.Principal, b store.Build, job Job) *run {
	r := &run{Service: s, Job: job, who: p, build: b, lease: s.Templates.Lease(b.Tenant), done: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancelCause(s.ctx)
	return r
}

// terms returns the contract of a step. One that says nothing of the network
// gets the public internet, and this machine's package registries.
func (r *run) terms() contract.Contract {
	if r.Contract.Network.IsZero() {
		r.Contract.Network = contract.Network{Mode: contract.Open, Allow: r.Presets.Registries()}
	}
	r.Contract.Template = r.build.Name
	return contract.Contract{Resources: r.resources(), Budget: contract.Budget{Time: contract.Duration(time.Hour)}}.Override(r.Contract)
}

// resources are those of a step.
func (r *run) resources() contract.Resources {
	return overlay(contract.Resources{Memory: 2 * contract.GiB, Disk: 20 * contract.GiB, Processes: 4096}, r.build.Resources)
}

func overlay(defaults, given contract.Resources) contract.Resources {
	return contract.Contract{Resources: defaults}.Override(contract.Contract{Resources: given}).Resources
}

// make fills in all that a ready build has.
func (r *run) make() error {
	r.log = openJournal(r)
	if r.build.Tenant != tenant.BuiltIn { // which others may be waiting for
		if !r.turns.TryAcquire(1) {
			r.log.info("Waiting for other builds to end")
			if err := r.turns.Acquire(r.ctx, 1); err != nil {
				return err
			}
		}
		defer r.turns.Release(1)
	}
	last, err := r.Recipe(r)
	if err != nil {
		return err
	}
	b := &r.build
	r.log.begin(stepFinal, 95, "Writing the image")
	if b.Image, b.Size, err = last.publish(); err != nil {
		return err
	}
	b.Files, b.Config = last.key, last.config
	b.Resources = overlay(last.inherited.Resources, b.Resources)
	if b.Start, b.Ready = last.inherited.Start, cmp.Or(r.Ready, last.inherited.Ready); r.Job.Start != "" {
		b.Start, b.Ready = r.Job.Start, cmp.Or(r.Ready, "sleep 1")
	} else if b.Start == "" && b.Ready != "" {
		b.Start = ":"
	}
	if b.Start == "" {
		return nil
	}
	r.log.begin(stepFinal, 97, "Running the start command until it is ready")
	warming := *b
	warming.Contract = r.terms()
	b.Contract, err = r.Sandboxes.Warm(r.ctx, warming, b.Resources, r.log)
	if err != nil {
		b.Contract = contract.Contract{} // it may have a password, which is not sealed yet
	}
	return err
}

func (r *run) finish(err error) {
	for _, s := range slices.Clone(r.open) {
		s.close()
	}
	if r.ctx.Err() != nil {
		err = context.Cause(r.ctx)
	} else if fault.NoProgram.Has(err) || fault.NotExecutable.Has(err) { // which is not the caller's own command
		err = fault.Invalid.Errorf("%w", err)
	}
	if err = explainFull(err, r.build.Name); err == nil {
		r.log.begin(stepFinal, 100, "Done")
	}
	r.log.close(err != nil)
	ctx := context.WithoutCancel(r.ctx)
	b, endErr := r.end(ctx, r.build, r.log.step, err)
	for ; fault.Unavailable.Has(endErr) && r.Service.ctx.Err() == nil; time.Sleep(time.Second) { // or it would seem to go on for as long as this server does
		b, endErr = r.end(ctx, r.build, r.log.step, err)
	}
	if endErr != nil && err == nil && !errors.Is(endErr, store.ErrStale) {
		b, endErr = r.end(ctx, r.build, r.log.step, explainFull(endErr, b.Name))
	}
	r.lease.Close()
	if fault.Internal.Has(err) || endErr != nil && !errors.Is(endErr, store.ErrStale) {
		r.Log.Error("build a template", "build", b.ID, "err", errors.Join(err, endErr))
	}
	r.Log.Info("a build ended", "build", b.ID, "tenant", b.Tenant, "template", b.Name, "state", b.State, "took", time.Since(b.CreatedAt))
	r.Collector.Evict(ctx)
}
