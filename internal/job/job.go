// Package job runs tasks many times over, each trial in a sandbox that starts from one snapshot, and scores them.
//
// A job, and each of its trials, is a DBOS workflow whose steps are a trial's phases. Results are in the store
// alone, where a trial is counted by compare-and-swap, so a workflow may be lost or run twice. A phase that a restart
// has broken off is never continued: the trial starts again, whatever it would have scored.
//
// It knows no task format and no agent. Its callers bring phases, which are files and commands.
package job

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/forkpen/forkpen/internal/approval"
	"github.com/forkpen/forkpen/internal/build"
	"github.com/forkpen/forkpen/internal/collect"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/preset"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/secret"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/template"
	"github.com/forkpen/forkpen/internal/tenant"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// The states of a job that does not run.
const (
	done      = "done"
	cancelled = "cancelled"
	stopped   = "stopped"
)

// Config is what a Service needs.
type Config struct {
	Store *store.Store
	// Database is where Store is.
	Database  string
	Sandboxes *sandbox.Service
	Builds    *build.Service
	Templates *template.Service
	Tenants   *tenant.Service
	Secrets   *secret.Service
	Approvals *approval.Service
	Presets   *preset.Presets
	Collector *collect.Collector
	// Transport carries all that the server fetches for a tenant.
	Transport http.RoundTripper
	// Server names this one. With Clustered, any may act on the jobs of the others.
	Server    string
	Clustered bool
	// MaxTrials is how many run at once, of all jobs.
	MaxTrials int
	Log       *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	Config
	shares    shares
	activity  activity
	preparing keyedLock // by the name of an environment's snapshot
	managing  keyedLock // by a job's ID
	receiving keyedLock // by tenant and lineage

	// mu is held to start a job, and to change the rest.
	mu      sync.Mutex
	engine  atomic.Pointer[engine] // nil until a job first runs
	closing bool
}

// A job is a record with its documents read.
type job struct {
	store.Job
	*Service
	settings *pb.JobSettings
	contract contract.Contract
}

// encode and decode give a message the form in which it is stored.
func encode(m proto.Message) string {
	data, _ := protojson.Marshal(m) // fails only for text that is not UTF-8, which none has
	return string(data)
}

func decode[M any, P interface {
	*M
	proto.Message
}](text string) (P, error) {
	m := P(new(M))
	if err := protojson.Unmarshal([]byte(text), m); err != nil {
		return nil, fault.Damaged.Errorf("a job's record cannot be read: %w", err)
	}
	return m, nil
}

func (s *Service) open(record store.Job) (j *job, err error) {
	j = &job{Job: record, Service: s}
	if j.settings, err = decode[pb.JobSettings](record.Settings); err == nil {
		j.contract, err = contract.Parse("the job's contract", []byte(j.settings.Contract))
	}
	return j, err
}

func (s *Service) find(ctx context.Context, p tenant.Principal, action tenant.Action, idOrName string) (*job, error) {
	record, err := store.Job{}, store.ErrNotFound
	if ident.Valid(idOrName) {
		record, err = s.Store.Job(ctx, idOrName)
	} else if jobName().MatchString(idOrName) && p.Tenant != "" {
		var named []store.Job
		if named, err = s.Store.Jobs(ctx, store.JobFilter{Tenant: p.Tenant, Lineage: p.Scope, Name: idOrName, Limit: 1}); len(named) > 0 {
			record = named[0]
		}
	}
	if err == nil {
		err = tenant.AuthorizeMade(p, action, record.Tenant, record.Lineage)
	}
	switch {
	case errors.Is(err, store.ErrNotFound) || errors.Is(err, tenant.ErrHidden):
		return nil, fault.NotFound.Errorf("there is no job %.128q; `forkpen job ls` lists them", idOrName)
	case err != nil:
		return nil, err
	case action != tenant.Read && record.Node != s.Server && !s.Clustered:
		return nil, fault.Unsupported.Errorf("job %s is on another machine; ask that one's server", record.ID)
	}
	return s.open(record)
}

// findAlone is find for a caller that is to delete or resume the job, which only one may do at a time.
func (s *Service) findAlone(ctx context.Context, p tenant.Principal, idOrName string) (j *job, unlock func(), err error) {
	if j, err = s.find(ctx, p, tenant.Run, idOrName); err == nil {
		unlock, err = s.managing.lock(ctx, j.ID)
	}
	if err != nil {
		return nil, nil, err
	} else if j, err = s.find(ctx, p, tenant.Run, j.ID); err != nil {
		unlock()
	}
	return j, unlock, err
}

// owner is whom the job's sandboxes are made for.
func (j *job) owner() tenant.Principal {
	return tenant.Principal{Tenant: j.Tenant, Actor: j.Actor, Role: tenant.Runner, Lineage: j.Lineage}
}

// itself is who then works in them, so that the evidence tells that from what a person does with the same key.
func (j *job) itself() tenant.Principal {
	p := j.owner()
	p.Actor = "job:" + j.ID
	return p
}

// checkOwner fails once the key that made the job no longer works.
func (j *job) checkOwner(ctx context.Context) error {
	if !ident.Valid(j.Actor) {
		return nil
	}
	key, err := j.Store.Key(ctx, j.Tenant, j.Actor)
	if err == nil && (!key.RevokedAt.IsZero() || !key.ExpiresAt.IsZero() && key.ExpiresAt.Before(time.Now())) {
		return fault.Halted.Errorf("key %s, which made the job, has expired or been revoked; start a new job", j.Actor)
	}
	return err
}

func (j *job) trials() int64 { return j.Tasks * int64(j.settings.Attempts) }

func (j *job) describe() *pb.Job {
	settings := proto.CloneOf(j.settings)
	settings.Contract = ""
	m := &pb.Job{
		Id: j.ID, Settings: settings, State: j.State, Detail: j.Detail, Tasks: int32(j.Tasks), Trials: int32(j.trials()),
		Finished: int32(j.Finished), Passed: int32(j.Passed), Unscored: int32(j.Unscored), CreatedAt: timestamppb.New(j.CreatedAt), Resumes: int32(j.Round - 1),
	}
	if !j.EndedAt.IsZero() {
		m.EndedAt = timestamppb.New(j.EndedAt)
	}
	if r := j.runOf(j.ID); r != nil {
		m.Running = r.running.Load()
	} else if j.State == store.JobRunning && j.Node != j.Server {
		m.Running, _ = j.Store.RunningTrials(context.Background(), j.ID) // it is only shown
	}
	return m
}

// Get finds a job by its ID or name.
func (s *Service) Get(ctx context.Context, p tenant.Principal, idOrName string) (*pb.Job, error) {
	j, err := s.find(ctx, p, tenant.Read, idOrName)
	if err != nil {
		return nil, err
	}
	return j.describe(), nil
}

// List returns the newest thousand.
func (s *Service) List(ctx context.Context, p tenant.Principal) (list []*pb.Job, _ error) {
	if err := tenant.Authorize(p, tenant.Read, p.Tenant); err != nil {
		return nil, err
	}
	records, err := s.Store.Jobs(ctx, store.JobFilter{Tenant: p.Tenant, Lineage: p.Scope, Limit: 1000})
	for _, record := range records {
		j, err := s.open(record)
		if err != nil {
			return nil, err
		}
		list = append(list, j.describe())
	}
	return list, err
}

// Delete removes a job that does not run, with all that it holds.
func (s *Service) Delete(ctx context.Context, p tenant.Principal, idOrName string) error {
	j, unlock, err := s.findAlone(ctx, p, idOrName)
	if err != nil {
		return err
	}
	defer unlock()
	running := fault.Conflict.Errorf("job %s is running; `forkpen job cancel %[1]s` stops it", j.ID)
	if j.State == store.JobRunning {
		return running
	}
	// The record goes last, so that after an error there is a job to delete again.
	if err := errors.Join(j.dropSandboxes(ctx, func(store.Sandbox) bool { return true }), j.dropSnapshots(ctx, ""), j.dropTags(ctx)); err != nil {
		return err
	} else if err := s.Store.DeleteJob(ctx, j.ID); errors.Is(err, store.ErrStale) {
		return running
	} else if err != nil {
		return err
	}
	return s.Collector.ReleaseBuilds(context.WithoutCancel(ctx), nil)
}

// The labels of a job's sandboxes. Anyone can set a label, so Echo has what the server goes by.
const (
	labelJob   = "forkpen.job"
	labelTrial = "forkpen.trial"
	labelTask  = "forkpen.task"

	echoJob  = "job"
	echoTask = "episode_of" // only an episode has it
)

// dropSandboxes deletes those of the job's that pick accepts.
func (j *job) dropSandboxes(ctx context.Context, pick func(store.Sandbox) bool) error {
	for token, more := "", true; more; more = token != "" {
		page, next, err := j.Sandboxes.List(ctx, j.itself(), store.Filter{Labels: map[string]string{labelJob: j.ID}, Limit: 1000}, token)
		for _, sb := range page {
			if sb.Echo[echoJob] == j.ID && pick(sb) {
				err = errors.Join(err, j.dropSandbox(ctx, sb.ID))
			}
		}
		if token = next; err != nil {
			return err
		}
	}
	return nil
}

// dropSandbox goes on when ctx has ended, and does nothing for an empty ID.
func (j *job) dropSandbox(ctx context.Context, id string) error {
	if id == "" {
		return nil
	} else if _, err := j.Sandboxes.Delete(context.WithoutCancel(ctx), j.itself(), id); !fault.NotFound.Has(err) {
		return err
	}
	return nil
}

// snapshotName is that of one of the job's, so that none is lost in a crash.
func (j *job) snapshotName(kind string, which any) string {
	return fmt.Sprintf("job-%s:%s%v", j.ID, kind, which)
}

// The kinds of a job's snapshots.
const (
	ofEnvironment = "environment-"
	forVerifier   = "verifier-"
	ofFailure     = "trial-"
)

// dropSnapshots deletes those of a kind, or with "" all.
func (j *job) dropSnapshots(ctx context.Context, kind string) error {
	for {
		page, _, err := j.Sandboxes.Snapshots(ctx, j.itself(), store.SnapshotFilter{NamePrefix: j.snapshotName(kind, "")}, "")
		for _, snap := range page {
			err = errors.Join(err, j.dropSnapshot(ctx, snap.ID))
		}
		if err != nil || len(page) == 0 {
			return err
		}
	}
}

func (j *job) dropSnapshot(ctx context.Context, idOrName string) error {
	if err := j.Sandboxes.DeleteSnapshot(context.WithoutCancel(ctx), j.itself(), idOrName); !fault.NotFound.Has(err) {
		return err
	}
	return nil
}

// pause waits for a time, or returns why ctx has ended.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
