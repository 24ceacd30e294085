package job

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// The limits of a job. docs/jobs.md states them.
const (
	maxTasks       = 100_000
	maxTrials      = 1_000_000
	maxTaskText    = 256 << 20 // of all its tasks
	maxData        = 64 << 30
	maxSteps       = 100
	maxArtifacts   = 1000 // of a step
	maxConcurrency = 10_000
	maxRetries     = 100
	maxLabels      = 32
	// maxRunning is for each tenant.
	maxRunning = 100
)

var (
	jobName  = plain.Lazy(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)
	stepName = plain.Lazy(`^[\pL\pN_][\pL\pN ._-]{0,63}$`)
)

// Create starts the job that next gives, piece by piece, up to a message that is done.
func (s *Service) Create(ctx context.Context, p tenant.Principal, next func() (*pb.CreateJobRequest, error)) (*pb.CreateJobResponse, error) {
	if err := tenant.Authorize(p, tenant.Run, p.Tenant); err != nil {
		return nil, err
	}
	first, err := next()
	if err != nil {
		return nil, err
	}
	j := &job{Service: s, settings: cmp.Or(first.Settings, &pb.JobSettings{}), Job: store.Job{
		ID: ident.New(), Tenant: p.Tenant, Name: first.Settings.GetName(), Lineage: p.Lineage, Actor: p.Actor, Node: s.Server, State: store.JobRunning, Round: 1,
	}}
	layers, err := s.Tenants.Layers(ctx, p.Tenant, p.Lineage)
	if err = cmp.Or(err, checkSettings(j.settings), j.acceptContract(ctx, layers), j.checkRoom(ctx), s.Sandboxes.Admits(ctx, p)); err != nil {
		return nil, err
	}
	// What is on its way counts for no quota, so a key's jobs come one at a time.
	unlock, err := s.receiving.lock(ctx, p.Tenant+" "+p.Lineage)
	if err != nil {
		return nil, err
	}
	defer unlock()
	data, err := s.Templates.Blobs.Create()
	if err != nil {
		return nil, err
	}
	defer data.Discard()
	in := intake{job: j, who: p, names: map[string]bool{}, environments: map[string]*pb.Environment{}, unmet: slices.Clone(j.settings.ApproveBefore)}
	for _, l := range layers {
		if most := l.Quota.Storage; most > 0 {
			in.quota = min(cmp.Or(in.quota, most), most)
		}
	}
	if err := in.receive(first, next, data); err != nil {
		return nil, err
	}
	res, err := j.estimate(ctx, in.environments)
	if err != nil {
		return nil, err
	}
	lease := s.Templates.Lease(p.Tenant)
	defer lease.Close()
	if j.Blob, _, err = lease.Commit(ctx, data); err != nil {
		return nil, err
	}
	if j.Settings, j.CreatedAt = encode(j.settings), store.Now(); j.trials() == 0 {
		j.State, j.EndedAt = done, j.CreatedAt
	}
	if err := s.start(j, func() error {
		return s.Store.AddJob(ctx, j.Job, in.tasks, layers.Admission(tenant.Need{Storage: true}))
	}); err != nil {
		return nil, err
	}
	res.Job, res.MaxTrials = j.describe(), int32(s.MaxTrials)
	return res, nil
}

func checkSettings(s *pb.JobSettings) error {
	s.Concurrency = cmp.Or(s.Concurrency, 4)
	switch {
	case s.Name != "" && (!jobName().MatchString(s.Name) || ident.Valid(s.Name)):
		return fault.Invalid.Errorf("%.140q cannot name a job: use up to 128 letters, digits, '.', '_' and '-', and not the shape of an ID", s.Name)
	case s.Attempts < 0 || s.Attempts > maxTrials:
		return fault.Invalid.Errorf("a task has from 0 to %d attempts, not %d", maxTrials, s.Attempts)
	case s.Concurrency < 1 || s.Concurrency > maxConcurrency:
		return fault.Invalid.Errorf("the concurrency is from 1 to %d, not %d", maxConcurrency, s.Concurrency)
	case s.Retries < 0 || s.Retries > maxRetries:
		return fault.Invalid.Errorf("a trial has from 0 to %d retries, not %d", maxRetries, s.Retries)
	case len(s.Labels) > maxLabels || proto.Size(s)-len(s.Contract) > 16<<10:
		return fault.TooLarge.Errorf("a job may have %d labels, and 16 KiB of labels, agent, model, source and commit", maxLabels)
	}
	return nil
}

// acceptContract refuses now what every trial would be refused, and leaves the contract as it may be stored.
func (j *job) acceptContract(ctx context.Context, layers tenant.Layers) (err error) {
	c, err := contract.Parse("contract", []byte(cmp.Or(j.settings.Contract, "{}")))
	if err != nil {
		return err
	} else if c.Template != "" || c.State != (contract.State{Keep: c.State.Keep}) {
		return fault.Invalid.Errorf("a job's contract cannot have a template, or any state but keep: each trial starts from its task's snapshot")
	} else if c.HasGPUs() {
		return fault.Unsupported.Errorf("a job's contract cannot have resources.gpus: each trial starts from saved memory, and %s", contract.NoGPUMemory)
	}
	c.Network.Proxy, err = j.Secrets.SealProxy(j.Tenant, c.Network.Proxy)
	j.contract, j.settings.Contract = c, string(c.JSON())
	return cmp.Or(err, layers.Refuse(c, nil), j.Secrets.Check(ctx, j.owner(), c))
}

// checkRoom bounds what a tenant's jobs hold while they wait for their turn.
func (j *job) checkRoom(ctx context.Context) error {
	others, err := j.Store.Jobs(ctx, store.JobFilter{Tenant: j.Tenant, State: store.JobRunning, Limit: maxRunning})
	if len(others) == maxRunning {
		return fault.OverQuota.Errorf("%d jobs are running, which is the limit; wait for one, or cancel one", maxRunning)
	}
	return cmp.Or(err, j.Tenants.CheckStorage(ctx, j.Tenant, j.Lineage))
}

// An intake is a job that is being received.
type intake struct {
	*job
	who          tenant.Principal
	tasks        []store.JobTask
	names        map[string]bool
	environments map[string]*pb.Environment
	// unmet are the approvals that no task has asked for yet.
	unmet []string
	// text is the size of the tasks, and dataEnd where the last of their archives ends.
	text, dataEnd int64
	// quota, if set, is the least of those on storage.
	quota int64
}

func (in *intake) receive(m *pb.CreateJobRequest, next func() (*pb.CreateJobRequest, error), data io.Writer) (err error) {
	for ; err == nil; m, err = next() {
		for _, task := range m.Tasks {
			if err := in.add(task); err != nil {
				return err
			}
		}
		if in.Size += int64(len(m.Data)); in.Size > maxData {
			return fault.TooLarge.Errorf("a job's files may have %d GiB; run fewer tasks at a time", maxData>>30)
		} else if in.quota > 0 && in.Size+in.text > in.quota {
			return fault.OverQuota.Errorf("the job's files are larger than all of quota.storage, which is %v; run fewer tasks at a time, or have that raised", contract.Size(in.quota))
		} else if _, err := data.Write(m.Data); fault.DiskFull.Has(err) {
			return fault.DiskFull.Errorf("the server's disk has no room for the job's files; `forkpen du` shows what takes it")
		} else if err != nil || m.Done {
			return cmp.Or(err, in.finish())
		}
	}
	return err
}

func (in *intake) finish() error {
	switch in.Tasks = int64(len(in.tasks)); {
	case in.Tasks == 0:
		return fault.Invalid.Errorf("a job needs a task")
	case in.trials() > maxTrials:
		return fault.TooLarge.Errorf("the job would have %d trials, and the limit is %d; split it", in.trials(), maxTrials)
	case in.dataEnd > in.Size:
		return fault.Invalid.Errorf("an archive ends at byte %d, and the job's data has %d", in.dataEnd, in.Size)
	case len(in.unmet) > 0:
		return fault.Invalid.Errorf("no task has a step %.80q to approve; name agent, verifier, or a step", in.unmet[0])
	}
	in.Size += in.text
	return nil
}

func (in *intake) add(task *pb.Task) error {
	text := encode(task)
	switch in.text += int64(len(text)); {
	case len(in.tasks) == maxTasks || in.text > maxTaskText:
		return fault.TooLarge.Errorf("a job may have %d tasks, with %d MiB of instructions and commands; split it", maxTasks, maxTaskText>>20)
	case task.Name == "" || len(task.Name) > 1024 || len(task.Digest) > 128 || strings.ContainsRune(task.Name+task.Digest, 0):
		return fault.Invalid.Errorf("task %d needs a name of up to 1024 bytes, and may have a digest of up to 128, with no NUL", len(in.tasks)+1)
	case in.names[task.Name]:
		return fault.Invalid.Errorf("two tasks have the name %q; give each its own", task.Name)
	}
	in.names[task.Name], in.tasks = true, append(in.tasks, store.JobTask{Number: int64(len(in.tasks)), Name: task.Name, Task: text})
	if task.Broken != "" {
		return nil
	} else if err := in.checkTask(task); err != nil {
		return fault.ClassOf(err).Errorf("task %q: %w", task.Name, err)
	}
	return nil
}

func (in *intake) checkTask(task *pb.Task) error {
	if len(task.Steps) < 1 || len(task.Steps) > maxSteps {
		return fault.Invalid.Errorf("it needs from 1 to %d steps", maxSteps)
	}
	var phases []*pb.Phase
	var archives []*pb.Archive
	for _, e := range environmentsOf(task) {
		if e.GetFrom() == nil {
			return fault.Invalid.Errorf("an environment needs a Dockerfile or a template")
		} else if err := tenant.Authorize(in.who, tenant.Share, in.Tenant); err != nil && (e.GetTemplate() == "" || e.Tools != "") {
			return fault.Denied.Errorf("its environment must be built: %w", err)
		}
		in.environments[keyOf(e)] = e
		phases, archives = slices.Concat(phases, e.Setup, []*pb.Phase{{Network: e.Network, AllowedHosts: e.AllowedHosts}}), append(archives, e.Context)
	}
	for i, step := range task.Steps {
		if step.Name != "" && !stepName().MatchString(step.Name) || slices.ContainsFunc(task.Steps[:i], func(other *pb.Step) bool { return other.Name == step.Name }) {
			return fault.Invalid.Errorf("step %d needs a name of its own, of up to 64 letters, digits, '.', '_' and '-'", i+1)
		} else if len(step.Artifacts) > maxArtifacts {
			return fault.TooLarge.Errorf("a step may name %d artifacts; name their folder", maxArtifacts)
		} else if slices.ContainsFunc(step.Artifacts, func(a *pb.ArtifactPath) bool { return a.Source == "" || !isLocal(path.Clean(a.Destination)) }) {
			return fault.Invalid.Errorf("each artifact needs a source, and a destination that stays within artifacts/")
		}
		in.unmet = slices.DeleteFunc(in.unmet, func(name string) bool { return name == step.Name || name == "agent" || name == "verifier" })
		phases = slices.Concat(phases, step.Setup, []*pb.Phase{step.Agent, step.Verifier})
	}
	var errs []error
	for _, phase := range phases {
		_, err := in.networkOf(phase.GetNetwork(), phase.GetAllowedHosts(), false)
		errs, archives = append(errs, err), append(archives, phase.GetFiles())
	}
	for _, a := range archives {
		if min(a.GetOffset(), a.GetSize()) < 0 || max(a.GetOffset(), a.GetSize()) > maxData {
			errs = append(errs, errors.New("an archive lies outside the job's data"))
		}
		in.dataEnd = max(in.dataEnd, a.GetOffset()+a.GetSize())
	}
	if err := cmp.Or(errs...); err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	return nil
}
