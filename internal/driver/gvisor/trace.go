package gvisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/forkpen/forkpen/internal/driver"
	"github.com/forkpen/forkpen/internal/driver/gvisor/exectrace"
)

const (
	traceName   = "trace" // a link to the file
	sessionName = "trace.json"
)

// session is gVisor's pod init config, which a sentry applies before it starts or restores any process.
const session = `{"trace_session": {
	"name": "Default",
	"points": [{"name": "sentry/execve", "context_fields": ["time", "group_id", "credentials", "cwd"]}],
	"sinks": [{"name": "` + exectrace.Sink + `", "config": {"` + exectrace.SinkPath + `": "` + here + traceName + `"}}]
}}`

var _ driver.Tracer = (*Driver)(nil)

// prepareTrace returns the flags that a traced guest boots with. They are no part of its recipe: memory restores with them or without.
func (g *guest) prepareTrace() (flags []string, _ error) {
	if g.Spec.Trace == "" {
		return nil, nil
	}
	dir := g.Path("")
	return []string{"--pod-init-config=" + here + sessionName}, errors.Join(
		os.WriteFile(g.Spec.Trace, nil, 0o600),
		os.Symlink(g.Spec.Trace, filepath.Join(dir, traceName)),
		os.WriteFile(filepath.Join(dir, sessionName), []byte(session), 0o600),
	)
}

// checkTrace is needed because a sentry that cannot set up its session only logs that.
func (g *guest) checkTrace() error {
	if g.Spec.Trace == "" {
		return nil
	}
	if _, err := g.driver.ReadTrace(g.Spec.Trace, 0); err != nil {
		return fmt.Errorf("gVisor did not begin to record its programs: %w", err)
	}
	return nil
}

// ReadTrace implements driver.Tracer.
func (*Driver) ReadTrace(path string, from int64) (driver.TracePage, error) {
	f, err := os.Open(path)
	if err != nil {
		return driver.TracePage{}, err
	}
	defer f.Close()
	read, err := exectrace.Read(f, from)
	page := driver.TracePage{Next: read.Next, More: read.More, Count: read.Count}
	for _, r := range read.Records {
		page.Executions = append(page.Executions, driver.Execution(r))
	}
	return page, err
}
