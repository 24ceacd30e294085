package drivertest

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/internal/driver"
)

func testTrace(t *testing.T, s *suite) {
	if s.spec.Trace = filepath.Join(t.TempDir(), "first"); s.refuses(t) {
		return
	}
	// marks returns what follows "mark" in each command that has it, as a later process reads it.
	marks := func() (list []string) {
		tracer, seen := s.open(t).(driver.Tracer), int64(0)
		page := driver.TracePage{More: true}
		for err := error(nil); page.More; {
			page, err = tracer.ReadTrace(s.spec.Trace, page.Next)
			check(t, err)
			for _, e := range page.Executions {
				if seen++; e.Number != seen {
					t.Fatalf("execution %d has the number %d", seen, e.Number)
				} else if len(e.Args) > 2 && e.Args[1] == "mark" {
					list = append(list, e.Path+" "+e.Dir+" "+e.Args[2])
				}
			}
		}
		if page.Count != seen {
			t.Errorf("it counts %d, and has %d", page.Count, seen)
		}
		return list
	}

	g, saved := s.boot(t), t.TempDir()
	g.sh(t, `cd /etc; /bin/true mark $'\xff'; E=$'\xff' /bin/true mark env; /bin/true mark long $(seq 60000)
		(while /bin/true; do :; done) >/dev/null 2>&1 &`)
	_, err := g.Save(t.Context(), saved, true)
	check(t, err)
	g.sh(t, "cd /; /bin/true mark saved")
	check(t, s.Destroy(t.Context(), g.id))
	if got, want := marks(), []string{"/usr/bin/true /etc \xff", "/usr/bin/true /etc env", "/usr/bin/true /etc long", "/usr/bin/true / saved"}; !slices.Equal(got, want) {
		t.Errorf("it has %q, want %q", got, want)
	}

	s.spec.Trace, s.spec.From, s.spec.Reused = filepath.Join(t.TempDir(), "second"), &driver.Saved{Dir: saved, Memory: true}, true
	g = s.boot(t)
	g.sh(t, "cd /; /bin/true mark restored")
	check(t, s.Destroy(t.Context(), g.id))
	if got := strings.Join(marks(), ", "); got != "/usr/bin/true / restored" {
		t.Errorf("after a restore it has %q", got)
	}

	// No guest runs with a trace that cannot be written.
	for _, s.spec.Trace = range []string{filepath.Join(t.TempDir(), "missing", "trace"), "/dev/full"} {
		if _, err := s.Start(t.Context(), "untraceable", s.spec); err == nil {
			t.Errorf("it started with its trace in %s", s.spec.Trace)
			check(t, s.Destroy(t.Context(), "untraceable"))
		}
	}
}
