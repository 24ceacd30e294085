package job

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	_ "github.com/dbos-inc/dbos-transact-golang/dbos/driver/sqlite" // tells it our driver's errors

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/tenant"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// flowVersion changes only when the steps of a workflow, or what they return, do. It is in each workflow's ID, so a
// server with another leaves the old ones, and starts their unfinished trials again.
const flowVersion = "v1"

var (
	errStopping  = fault.Unavailable.Errorf("the server is shutting down")
	errCancelled = errors.New("the job was cancelled")
)

// An engine is DBOS, with the jobs that run under it.
type engine struct {
	flows      dbos.Context
	disconnect func()
	// ctx is that of every run. It ends before flows does.
	ctx  context.Context
	stop context.CancelCauseFunc
	runs sync.Map // *run, by the job's ID
	// waiters are those who clear a workflow away once it has ended.
	waiters sync.WaitGroup
}

// New returns a service that runs no job until Recover.
func New(c Config) *Service {
	return &Service{Config: c, shares: shares{free: c.MaxTrials, held: map[string]int{}}}
}

// onlyErrors keeps DBOS's account of its own routine out of the server's log.
type onlyErrors struct {
	slog.Handler
	until context.Context
}

func (h onlyErrors) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelError && h.until.Err() == nil
}

func (h onlyErrors) WithAttrs(attrs []slog.Attr) slog.Handler {
	return onlyErrors{h.Handler.WithAttrs(attrs), h.until}
}

// newEngine returns one that is yet to be launched.
func (s *Service) newEngine() (_ *engine, err error) {
	// They would override what follows, and a server inherits them from whoever first ran the CLI.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "DBOS_") {
			_ = os.Unsetenv(name)
		}
	}
	e := &engine{}
	e.ctx, e.stop = context.WithCancelCause(context.Background())
	// A job is one server's, so no other that shares the database may take its workflows.
	config := dbos.Config{AppName: "forkpen-" + s.Server, ExecutorID: s.Server, ApplicationVersion: flowVersion + "-" + s.Server, Logger: slog.New(onlyErrors{s.Log.Handler(), e.ctx})}
	if store.IsURL(s.Database) {
		config.SystemDBPool, err = store.NewPool(e.ctx, s.Database)
		e.disconnect = config.SystemDBPool.Close
	} else if config.SQLiteSystemDB, err = sql.Open("sqlite", store.SQLiteForWriting(s.Database)+"&_txlock=immediate"); err == nil {
		config.SQLiteSystemDB.SetMaxOpenConns(1) // waiting for it is cheaper than in SQLite's busy handler
		e.disconnect = func() { _ = config.SQLiteSystemDB.Close() }
	}
	if err == nil {
		if e.flows, err = dbos.NewContext(context.Background(), config); err != nil {
			e.disconnect()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open the jobs' workflows: %w", err)
	}
	dbos.RegisterWorkflow(e.flows, e.jobFlow, dbos.WithWorkflowName("job"), dbos.WithMaxRecoveryAttempts(math.MaxInt32))
	dbos.RegisterWorkflow(e.flows, e.trialFlow, dbos.WithWorkflowName("trial"))
	return e, nil
}

// launch requires s.mu. The runs are there first, for the workflows that DBOS recovers.
func (s *Service) launch(jobs ...*job) error {
	e, err := s.newEngine()
	if err != nil {
		return err
	}
	var runs []*run
	for _, j := range jobs {
		runs = append(runs, e.add(j))
	}
	if err := dbos.Launch(e.flows); err != nil {
		e.close()
		return fmt.Errorf("start the jobs' workflows: %w", err)
	}
	s.engine.Store(e)
	for _, r := range runs {
		e.begin(r)
	}
	return nil
}

func (e *engine) close() {
	e.stop(errStopping)
	_ = dbos.Shutdown(e.flows, time.Minute) // what is unfinished then is as after a crash
	e.waiters.Wait()
	e.disconnect()
}

// Recover goes on with the jobs that the last server was running. DBOS starts only with the first job, since it polls.
func (s *Service) Recover(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = false
	records, err := s.Store.Jobs(ctx, store.JobFilter{Node: s.Server, State: store.JobRunning, Limit: math.MaxInt32})
	var jobs []*job
	for _, record := range records {
		j, err := s.open(record)
		if err == nil {
			jobs, err = append(jobs, j), j.dropStrays(ctx)
		}
		if err != nil { // one job must not keep the server down
			s.Log.Error("recover a job", "job", record.ID, "err", err)
		}
	}
	if len(jobs) == 0 {
		return err
	}
	return s.launch(jobs...)
}

// start runs a job once record has stored it.
func (s *Service) start(j *job, record func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.State != store.JobRunning {
		return record()
	} else if s.closing {
		return errStopping
	} else if s.engine.Load() == nil {
		if err := s.launch(); err != nil {
			return err
		}
	}
	err := record()
	if e := s.engine.Load(); err == nil {
		e.begin(e.add(j))
	}
	return err
}

// Interrupt breaks off all that is under way, for the next server to go on with.
func (s *Service) Interrupt() {
	if e := s.engine.Load(); e != nil {
		e.stop(errStopping)
	}
}

// Close returns once no job is being worked on.
func (s *Service) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = true
	if e := s.engine.Swap(nil); e != nil {
		e.close()
	}
}

// CloseFor is Close for a shutdown. If that fails, the jobs go on.
func (s *Service) CloseFor(ctx context.Context, p tenant.Principal, shutdown func() error) error {
	if err := tenant.Authorize(p, tenant.Operate, p.Tenant); err != nil {
		return err
	}
	s.Close()
	if err := shutdown(); err != nil {
		return errors.Join(err, s.Recover(context.WithoutCancel(ctx)))
	}
	return nil
}

// runOf returns nil unless the job runs here.
func (s *Service) runOf(id string) *run {
	if e := s.engine.Load(); e != nil {
		if r, ok := e.runs.Load(id); ok {
			return r.(*run)
		}
	}
	return nil
}

// RunsOn returns the replica that runs a job, if that is another than this.
func (s *Service) RunsOn(ctx context.Context, p tenant.Principal, idOrName string) string {
	if j, err := s.find(ctx, p, tenant.Run, idOrName); err == nil && j.State == store.JobRunning && j.Node != s.Server {
		return j.Node
	}
	return ""
}

// Cancel returns once a job has ended and has no sandbox.
func (s *Service) Cancel(ctx context.Context, p tenant.Principal, idOrName string) (*pb.Job, error) {
	for tries := 1; ; tries++ { // it may have begun another round meanwhile
		j, err := s.find(ctx, p, tenant.Run, idOrName)
		if err == nil {
			err = j.cancel(ctx)
		}
		if err != nil {
			return nil, err
		} else if now, err := s.Get(ctx, p, j.ID); err != nil || now.State != store.JobRunning || tries == 2 {
			return now, err
		}
	}
}

func (j *job) cancel(ctx context.Context) error {
	j.mu.Lock() // a job that has just been stored has its run by then
	r, closing := j.runOf(j.ID), j.closing
	j.mu.Unlock()
	if r != nil {
		r.stop(errCancelled)
		select {
		case <-r.over:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if closing || r != nil && r.engine.ctx.Err() != nil {
		return errStopping
	} else if j.State != store.JobRunning {
		return nil
	}
	// Its workflow has done this, unless that has failed itself.
	return j.end(ctx, cancelled, "")
}

// CancelAll returns once none of a tenant's jobs runs.
func (s *Service) CancelAll(ctx context.Context, tenantID string) error {
	filter := store.JobFilter{Tenant: tenantID, Node: s.Server, State: store.JobRunning, Limit: math.MaxInt32}
	if s.Clustered {
		filter.Node = ""
	}
	records, err := s.Store.Jobs(ctx, filter)
	for _, record := range records {
		err = errors.Join(err, (&job{Job: record, Service: s}).cancel(ctx))
	}
	return err
}

// Resume starts a job again, in the name of the key that made it. rerun is "", "faults" or "failures".
func (s *Service) Resume(ctx context.Context, p tenant.Principal, idOrName, rerun string) (*pb.Job, error) {
	j, unlock, err := s.findAlone(ctx, p, idOrName)
	if err != nil {
		return nil, err
	}
	defer unlock()
	which, ok := map[string]store.Rerun{"": store.RerunNone, "faults": store.RerunFaults, "failures": store.RerunFailures}[rerun]
	switch {
	case !ok:
		return nil, fault.Invalid.Errorf("what is run again is faults or failures, not %.40q", rerun)
	case j.State == store.JobRunning && rerun != "":
		return nil, fault.Conflict.Errorf("job %s is still running; wait for it, or cancel it", j.ID)
	case j.State == store.JobRunning || j.trials() == 0 || j.State == done && rerun == "":
		return j.describe(), nil
	}
	if err := cmp.Or(j.checkOwner(ctx), j.checkRoom(ctx), s.Sandboxes.Admits(ctx, j.owner())); err != nil {
		return nil, err
	}
	j.Node = s.Server
	was := j.Job
	j.State, j.Round = store.JobRunning, j.Round+1
	if err := s.start(j, func() error { return s.Store.RestartJob(ctx, was, which) }); errors.Is(err, store.ErrStale) {
		return nil, fault.Conflict.Errorf("job %s has just been resumed or deleted by another", j.ID)
	} else if err != nil {
		return nil, err
	}
	return s.Get(ctx, p, j.ID)
}
