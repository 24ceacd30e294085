// Package build makes templates: of Dockerfiles, of E2B's steps, and of images.
//
// No command of a build runs on the host, and none of its files is unpacked
// there. A step that changes files gives a layer, which is cached for its tenant
// under a key that stands for all that came before. Each RUN has a sandbox of
// its own, under the build's contract.
//
// A build does not outlive its server. The next one finds it failed, and a new
// build takes its finished steps from the cache.
package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/fleet"
	"github.com/forkpen/forkpen/internal/preset"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/template"
	"github.com/forkpen/forkpen/internal/tenant"
)

// maxUnderWay bounds a tenant's builds that run or wait for their turn.
const maxUnderWay = 256

// Config is what a Service needs.
type Config struct {
	Store     *store.Store
	Templates *template.Service
	Sandboxes *sandbox.Service
	Collector *collect.Collector
	Presets   *preset.Presets
	Tokens    *tenant.Tokens
	Tenants   *tenant.Service
	// Transport carries all that the server fetches for a tenant.
	Transport http.RoundTripper
	Fleet     *fleet.Fleet
	Log       *slog.Logger
}

// Service is safe for concurrent use. Lock order: builtIn, then mu.
type Service struct {
	Config
	// turns bounds their memory too: the largest image takes 1 GiB for its names.
	turns *semaphore.Weighted

	// ctx ends at Close, and with it every build in wg.
	ctx    context.Context
	cancel context.CancelCauseFunc
	wg     sync.WaitGroup

	builtIn sync.Mutex // held to find or start a build of a built-in template

	mu      sync.Mutex
	running map[string]*run
	changed chan struct{} // closed and replaced when a build's log or state has changed
}

var (
	errStopped   = fault.Unavailable.Errorf("the server stopped during the build; build again, which takes the finished steps from the cache")
	errCancelled = fault.Conflict.Errorf("the build was cancelled")
)

// Open fails the builds that this server left, when it last ran, unfinished.
func Open(ctx context.Context, c Config) (*Service, error) {
	s := &Service{Config: c, turns: semaphore.NewWeighted(int64(max(2, runtime.NumCPU()/2))), running: map[string]*run{}, changed: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	if err := s.failLeft(ctx, func(server string) bool { return server == s.Fleet.Server() }); err != nil {
		return nil, err
	} else if s.Fleet.Clustered() {
		s.wg.Go(s.watchReplicas)
	}
	return s, nil
}

// failLeft fails the unfinished builds of the servers that are gone.
func (s *Service) failLeft(ctx context.Context, gone func(server string) bool) error {
	left, err := s.Store.UnfinishedBuilds(ctx)
	for _, b := range left {
		if !gone(b.Node) {
			continue
		}
		_, err := s.end(ctx, b, "", errStopped)
		if err == nil && s.Fleet.Clustered() { // a single machine's are found as it starts
			err = s.Sandboxes.DeleteOfBuild(ctx, b)
		}
		if err != nil && !errors.Is(err, store.ErrStale) {
			s.Log.Error("record that a build was broken off", "build", b.ID, "err", err)
		}
	}
	return err
}

// watchReplicas is for those that never come back. It returns at Close.
func (s *Service) watchReplicas() {
	for {
		select {
		case <-time.After(s.Fleet.Lease):
			_ = s.failLeft(s.ctx, func(server string) bool { return s.Fleet.Tends("") && s.Fleet.Gone(s.ctx, server) }) // a database that is down is reported by others
		case <-s.ctx.Done():
			return
		}
	}
}

// Close breaks off every build.
func (s *Service) Close() {
	s.mu.Lock()
	s.cancel(errStopped)
	s.mu.Unlock()
	s.wg.Wait()
}

func (s *Service) announceChange() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.changed = make(chan struct{})
}

// A Target is what a build is for.
type Target struct {
	// Name may have a tag. With none there or in Tags, the build takes the default one.
	Name string
	Tags []string
	// Resources are the defaults of its sandboxes, and those of its steps.
	Resources contract.Resources
}

// A Job is how a build is made.
type Job struct {
	Recipe Recipe
	// Contract is that of each step, and of the start command.
	Contract contract.Contract
	// Start is a shell command that its sandboxes find running, and Ready one that succeeds once it is ready.
	Start, Ready string
	// Force takes nothing from the cache but the layers of images.
	Force bool
}

// A Recipe makes a build's files and defaults.
type Recipe func(*run) (*stage, error)

// Announce records a build, which waits for Start.
func (s *Service) Announce(ctx context.Context, p tenant.Principal, t Target) (store.Build, error) {
	ref, err := template.Owned(p, tenant.Read, t.Name)
	if err == nil && ref.Tenant == tenant.BuiltIn {
		err = fault.Invalid.Errorf("%q is a built-in template; choose another name", ref.Name)
	}
	tags, tagsErr := template.CheckTags(ref.Tags(t.Tags))
	if err = cmp.Or(err, tenant.Authorize(p, tenant.Share, ref.Tenant), tagsErr, contract.Contract{Resources: t.Resources}.Validate()); err != nil {
		return store.Build{}, err
	}
	return s.announce(ctx, ref, store.BuildTerms{Tags: tags, Resources: t.Resources})
}

func (s *Service) announce(ctx context.Context, ref contract.TemplateRef, terms store.BuildTerms) (store.Build, error) {
	b := store.Build{ID: uuid.NewString(), Tenant: ref.Tenant, Name: ref.Name, CreatedAt: store.Now(), State: store.Waiting, BuildTerms: terms}
	return b, s.Store.AddBuild(ctx, b)
}

// Begin is Announce and Start, and leaves no record of a job that is refused.
func (s *Service) Begin(ctx context.Context, p tenant.Principal, t Target, job Job) (store.Build, error) {
	ref, _ := contract.ParseTemplate(t.Name) // Announce says so
	if err := job.check(ref.Name); err != nil {
		return store.Build{}, err
	}
	b, err := s.Announce(ctx, p, t)
	if err != nil {
		return b, err
	}
	started, err := s.start(ctx, p, b, job)
	if err != nil {
		_, _ = s.Store.DropBuild(context.WithoutCancel(ctx), b.ID) // or else it expires
	}
	return started, err
}

// maxCommand bounds a start or a ready command.
const maxCommand = 64 << 10

func (j Job) check(name string) error {
	c := j.Contract
	ref, _ := contract.ParseTemplate(c.Template)
	switch {
	case c.Template != "" && ref.Name != name:
		return fault.Invalid.Errorf("the contract names template %q, and the build is of %q; FROM says what it starts from", c.Template, name)
	case c.State != contract.State{} || len(c.Services) > 0:
		return fault.Invalid.Errorf("a build's contract cannot have state or services; --start gives a template a command that runs")
	case len(j.Start)+len(j.Ready) > maxCommand:
		return fault.TooLarge.Errorf("the start and ready commands may have %d KiB; put them in files of the template", maxCommand>>10)
	}
	return c.Validate()
}

// Start gives a waiting build its job, and returns at once.
func (s *Service) Start(ctx context.Context, p tenant.Principal, id string, job Job) (store.Build, error) {
	b, err := s.find(ctx, p, tenant.Share, id)
	if err = cmp.Or(err, job.check(b.Name)); err != nil {
		return b, err
	}
	return s.start(ctx, p, b, job)
}

func (s *Service) start(ctx context.Context, p tenant.Principal, b store.Build, job Job) (store.Build, error) {
	b.State, b.Node, b.Actor = store.Building, s.Fleet.Server(), p.Actor
	if err := s.Tenants.CheckStorage(ctx, b.Tenant, ""); err != nil {
		return b, err
	}
	r := newRun(s, p, b, job)
	s.mu.Lock()
	err := context.Cause(s.ctx)
	if err == nil && len(s.runsOf(b.Tenant)) >= maxUnderWay && b.Tenant != tenant.BuiltIn {
		err = fault.Busy.Retryf(10*time.Second, "%d builds are under way; try again when some have ended", maxUnderWay)
	} else if s.running[b.ID] != nil {
		err = store.ErrStale
	} else if err == nil {
		s.running[b.ID] = r
		s.wg.Add(1)
	}
	s.mu.Unlock()
	if err == nil {
		if err = s.Store.UpdateBuild(ctx, b, store.Waiting); err == nil {
			go func() {
				defer s.forget(r)
				_, done := telemetry.Begin(ctx, "build")
				err := r.make()
				done(&err)
				r.finish(err)
			}()
			return b, nil
		}
		s.forget(r)
	}
	if r.cancel(nil); errors.Is(err, store.ErrStale) {
		err = fault.Conflict.Errorf("build %s was started or cancelled before; ask for a new one", b.ID)
	}
	return b, err
}

// runsOf requires s.mu.
func (s *Service) runsOf(tenantID string) (runs []*run) {
	for _, r := range s.running {
		if r.who.Tenant == tenantID {
			runs = append(runs, r)
		}
	}
	return runs
}

// CancelAll returns once none of a tenant's builds is under way here.
func (s *Service) CancelAll(tenantID string) {
	s.mu.Lock()
	runs := s.runsOf(tenantID)
	s.mu.Unlock()
	for _, r := range runs {
		r.cancel(errCancelled)
		<-r.done
	}
}

func (s *Service) forget(r *run) {
	s.mu.Lock()
	delete(s.running, r.build.ID)
	s.mu.Unlock()
	r.cancel(nil)
	close(r.done)
	s.wg.Done()
}

// end records how a build went. It is store.ErrStale if that is known already.
func (s *Service) end(ctx context.Context, b store.Build, step string, failure error) (store.Build, error) {
	was := b.State
	b.State, b.EndedAt, b.UsedAt = store.Ready, store.Now(), store.Now()
	if failure != nil {
		b.State, b.Files, b.Image, b.Size = store.Failed, "", "", 0
		b.Failure = store.BuildFailure{Class: string(fault.ClassOf(failure)), Step: step, Message: failure.Error()}
	}
	if errors.Is(failure, errCancelled) {
		b.State = store.Cancelled
	}
	defer s.announceChange()
	return b, s.Store.UpdateBuild(ctx, b, was)
}

// Failure returns why a build that is over is not ready, or nil.
func Failure(b store.Build) error {
	if b.Failure.Class == "" {
		return nil
	}
	return fault.Class(b.Failure.Class).Errorf("%s", b.Failure.Message)
}

func (s *Service) find(ctx context.Context, p tenant.Principal, action tenant.Action, id string) (b store.Build, err error) {
	if err = store.ErrNotFound; contract.IsBuildID(id) {
		b, err = s.Store.Build(ctx, id)
	}
	if err == nil {
		err = tenant.Authorize(p, action, b.Tenant)
	}
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, tenant.ErrHidden) {
		return store.Build{}, fault.NotFound.Errorf("there is no build %.100q; `forkpen template history NAME` lists a template's", id)
	}
	return b, err
}

// logPage is the most entries that are read at once.
const logPage = 1000

// Read returns a build, and a page of its log without the first so many entries.
// If the build is over and the page is empty, there are no more.
func (s *Service) Read(ctx context.Context, p tenant.Principal, id string, after int) (store.Build, []store.LogEntry, error) {
	b, err := s.find(ctx, p, tenant.Read, id)
	if err != nil {
		return b, nil, err
	}
	entries, err := s.Store.Log(ctx, id, after, logPage)
	return b, entries, err
}

// Follow gives each page of a build's log to f, and returns the build once it is over.
func (s *Service) Follow(ctx context.Context, p tenant.Principal, id string, after int, f func([]store.LogEntry) error) (store.Build, error) {
	for {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		b, entries, err := s.Read(ctx, p, id, after)
		if len(entries) > 0 {
			if after, err = after+len(entries), f(entries); err == nil {
				continue
			}
		}
		if err != nil || b.State.Over() {
			return b, err
		}
		select {
		case <-changed:
		case <-time.After(time.Second): // it may be another server's
		case <-ctx.Done():
			return b, context.Cause(ctx)
		}
	}
}

// Cancel ends a build, unless it is over, and returns once its step has been cleared away.
func (s *Service) Cancel(ctx context.Context, p tenant.Principal, id string) (store.Build, error) {
	for {
		b, err := s.find(ctx, p, tenant.Share, id)
		if err != nil || b.State.Over() {
			return b, err
		}
		s.mu.Lock()
		r := s.running[id]
		s.mu.Unlock()
		if r != nil {
			r.cancel(errCancelled)
			select {
			case <-r.done:
			case <-ctx.Done():
				return b, ctx.Err()
			}
		} else if _, err := s.end(ctx, b, "", errCancelled); err != nil && !errors.Is(err, store.ErrStale) { // any server that runs it finds out
			return b, err
		}
	}
}

// Delete removes a template with all its builds, and cancels those under way.
func (s *Service) Delete(ctx context.Context, p tenant.Principal, name string) error {
	h, err := s.Templates.History(ctx, p, name)
	if err != nil {
		return err
	}
	captures, err := s.Templates.Delete(ctx, p, name)
	if err != nil {
		return err
	}
	for _, b := range h.Builds {
		s.mu.Lock()
		if r := s.running[b.ID]; r != nil {
			r.cancel(errCancelled)
		}
		s.mu.Unlock()
	}
	return s.release(ctx, captures)
}

// Prune removes all of p's cache, and its builds that have no tag.
func (s *Service) Prune(ctx context.Context, p tenant.Principal) error {
	captures, err := s.Templates.Prune(ctx, p)
	return cmp.Or(err, s.release(ctx, captures))
}

func (s *Service) release(ctx context.Context, captures []string) error {
	if err := s.Collector.ReleaseBuilds(context.WithoutCancel(ctx), captures); err != nil {
		return fault.Unavailable.Errorf("the records are deleted, but not all of the files yet, and the server will keep trying: %w", err)
	}
	return nil
}

func explainFull(err error, name string) error {
	if _, classed := errors.AsType[*fault.Error](err); !classed && fault.DiskFull.Has(err) {
		return fault.DiskFull.Errorf("the server's disk has no room for template %q; `forkpen du` shows what takes it, and `forkpen template prune` empties the cache", name)
	} else if err != nil && !classed {
		return fmt.Errorf("build template %q: %w", name, err)
	}
	return err
}
