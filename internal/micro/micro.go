// Package micro runs small programs that have no files and no network, and can call only the functions that they are given.
//
// The engines are in workers, in a sandbox of the caller's that is made at its
// first run and deleted when it has been quiet. A worker is as hostile as its
// program: here it is held to every limit, and each call to its schema. Nothing
// of a run leaves this package before the run is in that sandbox's evidence.
package micro

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/sandbox"
	"github.com/forkpen/forkpen/internal/store"
	"github.com/forkpen/forkpen/internal/telemetry"
	"github.com/forkpen/forkpen/internal/tenant"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// Config is what a Service needs.
type Config struct {
	Store     *store.Store
	Sandboxes *sandbox.Service
	// NodeID is empty in a cluster, where the workers of an earlier server end when they are idle.
	NodeID string
	// Worker is the path of forkpen-micro, and Trust the certificates that every guest is given.
	Worker, Trust string
	// Idle is how long a sandbox of workers, or a connection to an MCP server, outlasts its last use.
	Idle time.Duration
	Log  *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	Config
	// serving ends when the server is to leave its sandboxes to the next.
	serving   context.Context
	pools     *keep[owner, *pool]
	toolboxes *keep[toolboxKey, *toolbox]
	schemas   schemas
	roots     func() *x509.CertPool
	pending   sync.Map // by a call's ID: the *question that waits for its caller
}

// Open deletes the workers' sandboxes that an earlier server has left. If ctx ends, Close leaves them too.
func Open(ctx context.Context, c Config) *Service {
	s := &Service{Config: c, serving: ctx, pools: newKeep[owner, *pool](c.Idle), toolboxes: newKeep[toolboxKey, *toolbox](c.Idle), roots: rootsOf(c.Trust)}
	if s.NodeID == "" {
		return s
	}
	awake, err := s.Store.AwakeSandboxes(ctx, s.NodeID, "")
	for _, sb := range awake {
		if sb.Echo[echoWorkers] != "" {
			s.dropSandbox(sb)
		}
	}
	if err != nil {
		s.Log.Error("look for the sandboxes of earlier workers, which end when they are idle", "err", err)
	}
	return s
}

// Close ends all workers, and deletes their sandboxes. No call may be in progress.
func (s *Service) Close() {
	s.toolboxes.close()
	s.pools.close()
}

// errStale says that a worker or its sandbox was gone before the program could do anything, so that another may run it.
var errStale = fault.Unavailable.Retryf(time.Second, "the workers' sandbox was ended or paused as the run began; try again")

// Eval runs a program to its end, which is no error however it comes. caller may be nil.
func (s *Service) Eval(ctx context.Context, p tenant.Principal, asked *pb.Program, caller *Caller) (_ *pb.Outcome, err error) {
	ctx, done := telemetry.Begin(ctx, "eval")
	defer done(&err)
	if err := tenant.Authorize(p, tenant.Run, p.Tenant); err != nil {
		return nil, err
	}
	prog, err := readProgram(asked)
	if err != nil {
		return nil, err
	}
	functions, release, err := s.gather(ctx, p, asked.GetSandbox(), caller)
	if err != nil {
		return nil, err
	}
	defer release()
	if err := prog.checkNames(functions); err != nil {
		return nil, err
	}
	outcome, err := s.attempt(ctx, p, prog, functions)
	if errors.Is(err, errStale) {
		outcome, err = s.attempt(ctx, p, prog, functions)
	}
	return outcome, err
}

func (s *Service) attempt(ctx context.Context, p tenant.Principal, prog *program, functions functions) (*pb.Outcome, error) {
	workers, release, err := s.pools.get(ctx, owner{p.Tenant, p.Lineage}, func(life context.Context) (*pool, error) { return s.openPool(life, p) })
	if err != nil {
		return nil, err
	}
	defer release()
	w, err := workers.take(ctx, prog)
	if err != nil {
		return nil, err
	}
	r := &run{program: prog, functions: functions, worker: w, session: workers.session, record: workers.session.Record}
	defer func() { workers.give(w, prog, r.clean) }()
	outcome, err := r.execute(ctx, workers.checkAlive)
	if errors.Is(err, errStale) {
		workers.checkAlive()
	}
	return outcome, err
}
