package job

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/forkpen/forkpen/internal/build"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/headtail"
	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// buildsName is the template that has the builds of every job's environments. They keep no tag, so they are evicted as any cache is.
const buildsName = "job-environments"

func environmentsOf(task *pb.Task) (list []*pb.Environment) {
	if task.Broken == "" {
		list = append(list, task.Environment)
	}
	for _, step := range task.Steps {
		if step.VerifierEnvironment != nil {
			list = append(list, step.VerifierEnvironment)
		}
	}
	return list
}

// keyOf is the same for equal environments. If an upgrade changes it, one is only prepared again.
func keyOf(e *pb.Environment) string {
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(e) // it has been read
	return fmt.Sprintf("%.12x", sha256.Sum256(data))
}

func keysOf(task *pb.Task) (keys []string) {
	for _, e := range environmentsOf(task) {
		keys = append(keys, keyOf(e))
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

// fork starts a sandbox for p from an environment's snapshot.
func (j *job) fork(ctx context.Context, p tenant.Principal, e *pb.Environment, req sandbox.Request, n network, seat *seat) (box, error) {
	for again := false; ; again = true {
		snapshot, prepared, err := j.snapshotOf(ctx, e)
		if err != nil {
			return box{}, err
		}
		req.Snapshot, req.Contract.Budget.Time = snapshot, j.contract.Budget.Time
		b, err := j.create(ctx, p, req, n, seat)
		if b.HasTests = prepared.HasTests; again || !fault.NotFound.Has(err) && !fault.Unrestorable.Has(err) && !fault.Damaged.Has(err) {
			return b, err
		} else if err := j.dropSnapshot(ctx, snapshot); err != nil { // and so it is prepared again
			return b, err
		}
	}
}

// snapshotOf returns an environment's, which the first to need it prepares. A failure that is the environment's own is remembered.
func (j *job) snapshotOf(ctx context.Context, e *pb.Environment) (id string, _ store.Prepared, _ error) {
	key := keyOf(e)
	name := j.snapshotName(ofEnvironment, key)
	unlock, err := j.preparing.lock(ctx, name)
	if err != nil {
		return "", store.Prepared{}, err
	}
	defer unlock()
	prepared, err := j.Store.Prepared(ctx, j.ID, key)
	if err != nil {
		return "", prepared, err
	} else if prepared.Failure != "" {
		return "", prepared, badEnvironment.errorf("%s", prepared.Failure)
	}
	// Any key of the tenant can take a name, so that alone is not believed.
	if snap, err := j.Sandboxes.GetSnapshot(ctx, j.itself(), name); err == nil && snap.Sandbox == prepared.Sandbox {
		return snap.ID, prepared, nil
	}
	if id, prepared, err = j.prepare(ctx, e, name); err != nil {
		f, stop := j.blame(ctx, err, badEnvironment)
		if stop == nil && f.cause == badEnvironment {
			stop = j.Store.PutPrepared(ctx, j.ID, key, store.Prepared{Failure: f.detail})
		}
		return "", prepared, cmp.Or(stop, error(f))
	}
	if err = j.Store.PutPrepared(ctx, j.ID, key, prepared); err != nil { // as when the job has been deleted meanwhile
		_ = j.dropSnapshot(ctx, id)
	}
	return id, prepared, err
}

func (j *job) prepare(ctx context.Context, e *pb.Environment, name string) (id string, prepared store.Prepared, err error) {
	if err := j.checkOwner(ctx); err != nil {
		return "", prepared, err
	}
	var tags []string
	defer func() {
		if len(tags) > 0 {
			_ = j.Templates.Untag(context.WithoutCancel(ctx), j.owner(), buildsName, tags) // or else dropTags does
		}
	}()
	template, built, err := j.image(ctx, e, &tags)
	if err != nil {
		return "", prepared, err
	}
	n, err := j.networkOf(e.Network, e.AllowedHosts, false)
	if err != nil {
		return "", prepared, err
	}
	req := sandbox.Request{Env: e.Env, Workdir: e.Workdir, Timeout: 24 * time.Hour, Lenient: []string{"template"}}
	req.Contract = contract.Contract{Template: template, Resources: contract.Resources{CPU: e.Cpu, Memory: contract.Size(e.MemoryBytes), Disk: contract.Size(e.DiskBytes)}}.Override(j.contract)
	req.Contract.Budget.Time = 0 // that is each trial's
	if e.GetTemplate() == "" {
		r := &req.Contract.Resources
		for key, unsaid := range map[string]bool{"resources.cpu": r.CPU == 0, "resources.memory": r.Memory == 0, "resources.disk": r.Disk == 0} {
			if unsaid {
				req.Lenient = append(req.Lenient, key)
			}
		}
		r.CPU, r.Memory, r.Disk = cmp.Or(r.CPU, 1), cmp.Or(r.Memory, 2*contract.GiB), cmp.Or(r.Disk, 10*contract.GiB)
	} else if e.Tools == "" {
		req.Lenient = nil
	}
	b, err := j.create(ctx, j.owner(), req, n, &seat{})
	if err != nil {
		return "", prepared, err
	}
	defer func() { err = cmp.Or(err, j.dropSandbox(ctx, b.ID)) }()
	v, err := j.visit(ctx, &b)
	if err == nil {
		err = cmp.Or(v.renew(agentDir), v.renew(verifierDir), v.renew(artifactsDir))
	}
	if entrypoint := built.Config.Entrypoint; err == nil && len(entrypoint) > 0 && e.GetTemplate() == "" {
		var p *sandbox.Process
		if p, err = v.Start(ctx, sandbox.Command{Args: slices.Concat(entrypoint, []string{"sh", "-c", "sleep infinity"})}, nil); err == nil {
			p.Close()
		}
	}
	if err == nil {
		err = v.setUp(e.Setup, badEnvironment)
	}
	if err != nil {
		return "", prepared, err
	}
	hasTests := v.hasFiles(testsDir)
	snap, err := j.Sandboxes.Snapshot(ctx, j.itself(), b.ID, sandbox.SnapshotOptions{Name: name, Replace: true, Memory: true})
	return snap.ID, store.Prepared{Sandbox: b.ID, HasTests: hasTests}, err
}

// image returns the template that an environment starts from, with its build, and adds the tags that it has made.
func (j *job) image(ctx context.Context, e *pb.Environment, tags *[]string) (template string, b store.Build, err error) {
	defer j.activity.begin()()
	buildFrom := func(in build.DockerfileInput, timeout time.Duration) {
		tag := j.ID + "-" + ident.New()[:8]
		if b, err = j.build(ctx, in, tag, timeout); b.State == store.Ready {
			template, *tags = buildsName+":"+tag, append(*tags, tag)
		}
	}
	if template = e.GetTemplate(); template != "" {
		for b, err = j.Templates.Resolve(ctx, j.owner(), template); fault.Building.Has(err); b, err = j.Templates.Resolve(ctx, j.owner(), template) {
			if err := pause(ctx, time.Second); err != nil {
				return "", b, err
			}
		}
		err = blameBuild(err, "")
	} else if in, sendErr := j.sendContext(ctx, e); sendErr != nil {
		err = sendErr
	} else {
		buildFrom(in, cmp.Or(e.BuildTimeout.AsDuration(), defaultTimeout))
	}
	if err == nil && e.Tools != "" {
		user := strings.Join(strings.Fields(cmp.Or(b.Config.User, "root")), "")
		buildFrom(build.DockerfileInput{Text: fmt.Appendf(nil, "FROM %s\nUSER root\n%s\nUSER %s\n", template, e.Tools, user)}, defaultTimeout)
	}
	return template, b, err
}

// dropTags frees the builds that a crash has left tagged.
func (j *job) dropTags(ctx context.Context) (err error) {
	all, _ := j.Templates.History(ctx, j.owner(), buildsName) // there may be none
	for _, t := range all.Tags {
		if strings.HasPrefix(t.Tag, j.ID+"-") {
			err = errors.Join(err, j.Templates.Untag(ctx, j.owner(), buildsName, []string{t.Tag}))
		}
	}
	return err
}

// sendContext puts an environment's context in the builds' cache, after making room if the disk is short of it.
func (j *job) sendContext(ctx context.Context, e *pb.Environment) (in build.DockerfileInput, _ error) {
	if in.Text = e.GetDockerfile(); j.freeDisk() < lowDisk {
		captures, err := j.Templates.Shrink(ctx, j.Tenant)
		if err = errors.Join(err, j.Collector.ReleaseBuilds(ctx, captures)); err != nil {
			return in, err
		}
	}
	if e.Context.GetSize() == 0 {
		return in, nil
	}
	err := j.readArchive(ctx, e.Context, func(r *io.SectionReader) error {
		sum := sha256.New()
		if _, err := io.Copy(sum, r); err != nil {
			return err
		}
		in.Context = fmt.Sprintf("sha256:%x", sum.Sum(nil))
		layer, _ := build.Layer(in.Context) // it is a digest
		if has, err := j.Builds.Has(ctx, j.owner(), layer); has || err != nil {
			return err
		}
		return j.Builds.Receive(ctx, j.owner(), layer, io.NewSectionReader(r, 0, r.Size()))
	})
	return in, err
}

// build gives a build its timeout from when it has its turn.
func (j *job) build(ctx context.Context, in build.DockerfileInput, tag string, timeout time.Duration) (b store.Build, _ error) {
	recipe, err := build.Dockerfile(in)
	n, _ := j.networkOf("public", nil, false)
	if err == nil {
		b, err = j.Builds.Begin(ctx, j.owner(), build.Target{Name: buildsName, Tags: []string{tag}}, build.Job{Recipe: recipe, Contract: contract.Contract{Isolation: j.contract.Isolation, Network: n.Network}})
	}
	if err != nil {
		return b, blameBuild(err, "")
	}
	following, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(sandbox.MaxTimeout, func() { cancel(badEnvironment.errorf("the build took more than its %s", timeout)) })
	defer timer.Stop()
	output, began := &headtail.Writer{Limit: maxDetail}, false
	ended, err := j.Builds.Follow(following, j.owner(), b.ID, 0, func(entries []store.LogEntry) error {
		for _, entry := range entries {
			if fmt.Fprintln(output, entry.Message); !began && strings.HasPrefix(entry.Message, "[1/") {
				began = timer.Reset(timeout)
			}
		}
		return nil
	})
	if err != nil {
		ended, _ = j.Builds.Cancel(context.WithoutCancel(ctx), j.owner(), b.ID)
		return ended, err
	}
	return ended, blameBuild(build.Failure(ended), lastWords(output))
}

// blameBuild tells what is wrong with an environment from what may go better another time.
func blameBuild(err error, output string) error {
	if ended, ok := errors.AsType[*sandbox.EndedError](err); ok {
		return ended
	}
	own := []fault.Class{fault.Invalid, fault.NotFound, fault.TooLarge, fault.Unsupported, fault.NoGPU, fault.Unauthenticated, fault.UnknownUser}
	if err != nil && slices.Contains(own, fault.ClassOf(err)) {
		return badEnvironment.errorf("%s%s", err, output)
	}
	return err
}
