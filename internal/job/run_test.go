package job

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
)

// A server interrupts its jobs some time before it closes DBOS. What returns in between has not ended.
func TestInterruptedWorkflowsAreLeftForTheNextServer(t *testing.T) {
	s := New(Config{Server: "n", Database: filepath.Join(t.TempDir(), "db"), Log: slog.New(slog.DiscardHandler)})
	if err := s.launch(); err != nil {
		t.Fatal(err)
	}
	s.Interrupt()
	e, refs := s.engine.Load(), []flowRef{{Job: "j"}, {Job: "j", Trial: 1}}
	for i, flow := range []dbos.Workflow[flowRef, bool]{e.jobFlow, e.trialFlow} {
		handle, err := dbos.RunWorkflow(e.flows, flow, refs[i], dbos.WithWorkflowID(refs[i].id()))
		if err != nil {
			t.Fatal(err)
		} else if _, err := handle.GetResult(dbos.WithHandleTimeout(100 * time.Millisecond)); err == nil {
			t.Errorf("%s has ended", refs[i].id())
		}
	}
	s.Close()

	next, err := s.newEngine()
	if err != nil {
		t.Fatal(err)
	}
	defer next.close()
	left, err := dbos.ListWorkflows(next.flows, dbos.WithFilterLoadInput(false), dbos.WithFilterLoadOutput(false))
	if err != nil || len(left) != len(refs) {
		t.Fatal(left, err)
	}
	for _, w := range left {
		if w.Status != dbos.WorkflowStatusPending {
			t.Errorf("%s is %s", w.ID, w.Status)
		}
	}
}
