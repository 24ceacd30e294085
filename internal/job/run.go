package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/forkpen/forkpen/internal/plain"
	"github.com/forkpen/forkpen/internal/store"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// A run is one round of a job, in this process.
type run struct {
	*job
	engine *engine
	// ctx ends, with the reason, when no more is to be done. over is closed when none is.
	ctx  context.Context
	stop context.CancelCauseFunc
	over chan struct{}

	running atomic.Int32
	// working is read-locked by each trial's workflow, be it the dispatcher's or one that DBOS has recovered.
	working sync.RWMutex
}

// A flowRef is all that a workflow is given.
type flowRef struct {
	Job          string
	Round, Trial int64
}

func (r flowRef) id() string { return fmt.Sprintf("%s/%s/%d/%d", r.Job, flowVersion, r.Round, r.Trial) }

// recoveredEvery is how often a workflow is looked at that DBOS has recovered, and so gives no signal.
var recoveredEvery = dbos.WithHandlePollingInterval(50 * time.Millisecond)

func (e *engine) add(j *job) *run {
	r := &run{job: j, engine: e, over: make(chan struct{})}
	r.ctx, r.stop = context.WithCancelCause(e.ctx)
	e.runs.Store(j.ID, r)
	return r
}

// find returns nil for a workflow whose round is over.
func (e *engine) find(ref flowRef) *run {
	if r, ok := e.runs.Load(ref.Job); ok && r.(*run).Round == ref.Round {
		return r.(*run)
	}
	return nil
}

// play runs a workflow, or joins it if it has been started before, and then clears it away.
func (e *engine) play(flow dbos.Workflow[flowRef, bool], ref flowRef) (finished bool, _ error) {
	// RunWorkflow would join it too, with a handle that waits on through a shutdown.
	handle, err := dbos.RetrieveWorkflow[bool](e.flows, ref.id())
	if err != nil {
		handle, err = dbos.RunWorkflow(e.flows, flow, ref, dbos.WithWorkflowID(ref.id()))
	}
	if err == nil {
		finished, err = handle.GetResult(recoveredEvery)
	}
	if e.ctx.Err() != nil {
		return false, errStopping
	}
	return finished, errors.Join(err, dbos.DeleteWorkflows(e.flows, []string{ref.id()}))
}

// leavePending is deferred by each workflow and each step. DBOS records whatever they return until their own context
// has ended. So one that a shutdown has broken off waits for that, and the next server goes on with it.
func (e *engine) leavePending(ctx context.Context, err *error) {
	if e.ctx.Err() != nil {
		<-ctx.Done()
		*err = ctx.Err()
	}
}

// heed stops a run whose job another replica has ended, as one does that could not reach this.
func (r *run) heed() {
	for pause(r.ctx, time.Second) == nil {
		if now, err := r.Store.Job(r.ctx, r.ID); errors.Is(err, store.ErrNotFound) || err == nil && (now.Round != r.Round || now.State != store.JobRunning) {
			r.stop(errCancelled)
		}
	}
}

func (e *engine) begin(r *run) {
	if r.Clustered {
		e.waiters.Go(r.heed)
	}
	e.waiters.Go(func() {
		var finished bool
		defer func() {
			if !finished && e.ctx.Err() == nil {
				go r.outlast() // which ends with e.ctx, and starts nothing once the service is closing
			}
		}()
		defer close(r.over)
		defer e.runs.CompareAndDelete(r.ID, r)
		defer r.stop(nil)
		var err error
		finished, err = e.play(e.jobFlow, flowRef{Job: r.ID, Round: r.Round})
		// It must not seem to run while nothing works on it.
		for err != nil && e.ctx.Err() == nil {
			r.Log.Error("a job's workflow failed", "job", r.ID, "err", err)
			if r.stop(err); pause(e.ctx, time.Second) == nil {
				err = r.end(e.ctx, stopped, "the server could not go on with it, and has logged why")
			}
		}
	})
}

// step runs one of a workflow's.
func step[T any](e *engine, flow dbos.Context, name string, f func() (T, error)) (T, error) {
	return dbos.RunAsStep(flow, func(ctx context.Context) (_ T, err error) {
		defer e.leavePending(ctx, &err)
		return f()
	}, dbos.WithStepName(name))
}

// An ending is the state that a job is to have.
type ending struct{ State, Detail string }

func (e *engine) jobFlow(flow dbos.Context, ref flowRef) (_ bool, err error) {
	defer e.leavePending(flow, &err)
	r := e.find(ref)
	if r == nil {
		return false, nil
	}
	end, err := step(e, flow, "trials", func() (ending, error) { return r.runTrials(), nil })
	if err != nil {
		return false, err
	}
	return step(e, flow, "end", func() (bool, error) {
		// These are the trials' that ended as the last server did.
		left, err := dbos.ListWorkflows(e.flows, dbos.WithFilterWorkflowIDPrefix(r.ID+"/"), dbos.WithFilterLoadInput(false), dbos.WithFilterLoadOutput(false))
		for _, w := range left {
			if w.ID != ref.id() {
				err = errors.Join(err, dbos.DeleteWorkflows(e.flows, []string{w.ID}))
			}
		}
		if err != nil {
			return false, err
		}
		if end.State == store.JobRunning {
			return false, nil
		} else if err = r.end(e.ctx, end.State, end.Detail); outage(err) {
			return false, nil
		}
		return true, err
	})
}

// end frees all that a job holds for its trials, and then records its state.
func (j *job) end(ctx context.Context, state, detail string) error {
	if now, err := j.Store.Job(ctx, j.ID); err != nil || now.Round != j.Round || now.State != store.JobRunning {
		return ignore(err, store.ErrNotFound)
	}
	err := errors.Join(j.dropSandboxes(ctx, func(sb store.Sandbox) bool { return sb.Echo[echoTask] == "" }),
		j.dropSnapshots(ctx, ofEnvironment), j.dropSnapshots(ctx, forVerifier), j.dropTags(ctx))
	if err != nil {
		j.Log.Warn("clear away what a job held; deleting the job tries again", "job", j.ID, "err", err)
	}
	j.Log.Info("a job ended", "job", j.ID, "tenant", j.Tenant, "state", state)
	return ignore(j.Store.EndJob(ctx, j.Job, state, detail), store.ErrStale)
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

// dropStrays deletes the sandboxes that a crash has left with no trial that knows of them.
func (j *job) dropStrays(ctx context.Context) error {
	return j.dropSandboxes(ctx, func(sb store.Sandbox) bool {
		number, _ := strconv.ParseInt(sb.Labels[labelTrial], 10, 64)
		t, _ := j.trial(ctx, number)
		return sb.Echo[echoTask] == "" && t.GetSandbox() != sb.ID
	})
}

// runTrials returns once none is under way.
func (r *run) runTrials() ending {
	if err := r.dispatch(); err != nil {
		r.stop(err)
	}
	why := context.Cause(r.ctx)
	r.stop(errCancelled)
	r.working.Lock()
	defer r.working.Unlock()
	switch now, _ := r.Store.Job(r.ctx, r.ID); {
	case now.Finished == r.trials():
		return ending{State: done}
	case outage(why):
		return ending{State: store.JobRunning}
	case errors.Is(why, errCancelled):
		return ending{State: cancelled}
	default:
		return ending{stopped, plain.Short(fmt.Sprint(why), maxDetail)}
	}
}

// eachTask calls f for each task that has trials to run, in order, with their numbers.
func (r *run) eachTask(f func(task *pb.Task, trials []int64) error) error {
	attempts := int64(r.settings.Attempts)
	for number := range r.Tasks {
		first, last := number*attempts+1, (number+1)*attempts
		finished, err := r.Store.FinishedTrials(r.ctx, r.ID, first, last)
		if err != nil || r.ctx.Err() != nil {
			return err
		} else if int64(len(finished)) == attempts {
			continue
		}
		var trials []int64
		for n := first; n <= last; n++ {
			if _, over := slices.BinarySearch(finished, n); !over {
				trials = append(trials, n)
			}
		}
		task, err := r.task(r.ctx, number)
		if err == nil {
			err = f(task, trials)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dispatch starts each trial that has no result, as the job's concurrency allows.
// An environment goes as soon as the last trial that needs it is over.
func (r *run) dispatch() error {
	uses := map[string]*atomic.Int64{}
	err := r.eachTask(func(task *pb.Task, trials []int64) error {
		for _, key := range keysOf(task) {
			if uses[key] == nil {
				uses[key] = new(atomic.Int64)
			}
			uses[key].Add(int64(len(trials)))
		}
		return nil
	})
	if err != nil {
		return err
	}
	lanes := make(chan struct{}, min(int(r.settings.Concurrency), r.MaxTrials))
	var trials sync.WaitGroup
	defer trials.Wait()
	return r.eachTask(func(task *pb.Task, numbers []int64) error {
		keys := keysOf(task)
		for _, number := range numbers {
			lanes <- struct{}{}
			if r.ctx.Err() != nil {
				return context.Cause(r.ctx)
			}
			trials.Go(func() {
				defer func() { <-lanes }()
				r.playTrial(number)
				for _, key := range keys {
					if uses[key].Add(-1) == 0 && r.ctx.Err() == nil {
						_ = r.dropSnapshot(r.ctx, r.snapshotName(ofEnvironment, key)) // or else it goes when the job ends
					}
				}
			})
		}
		return nil
	})
}

// playTrial returns once a trial is counted, or the run is stopped. The workflow that it joins may have given up
// with an earlier server's run, which crashed before it could end the job; a new one then takes its place.
func (r *run) playTrial(number int64) {
	for {
		counted, err := r.engine.play(r.engine.trialFlow, flowRef{r.ID, r.Round, number})
		if err != nil {
			r.stop(fmt.Errorf("trial %d: %w", number, err))
		}
		if counted || r.ctx.Err() != nil {
			return
		}
	}
}
