// Package e2e drives real sandboxes through the CLI and the Go client.
package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/keeper"
	"github.com/forkpen/forkpen/internal/testenv"
)

// shared serves every test that needs no server of its own. Its client is on TCP, with a key.
var shared *rig

func TestMain(m *testing.M) {
	testenv.Main(func() int {
		flag.Parse()
		dir, err := os.MkdirTemp("", "forkpen-e2e-")
		if err == nil {
			defer os.RemoveAll(dir)
			internet, err = testenv.StartInternet(dir, web)
		}
		if err == nil && *clustered {
			shared, err = openClusterRig(dir)
		} else if err == nil {
			if shared, err = openRig(filepath.Join(dir, "home")); err == nil {
				err = shared.startOnline()
			}
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		status := m.Run()
		if err := shared.close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return status
	})
}

// A rig is a home and, once started, its server.
type rig struct {
	*testenv.Home
	server *testenv.Server
	api    *client.Client
	key    string
	// cluster, if set, has the home as a replica's.
	cluster *testenv.Cluster
}

func openRig(dir string) (*rig, error) {
	home, err := usualHome(dir)
	return &rig{Home: home}, err
}

// newRig returns a home with no server, which must leave nothing behind.
func newRig(t *testing.T) *rig {
	t.Helper()
	return rigOf(t, usualHome)
}

func rigOf(t *testing.T, fill func(dir string) (*testenv.Home, error)) *rig {
	t.Helper()
	r := &rig{Home: must(fill(filepath.Join(t.TempDir(), "home")))(t)}
	t.Cleanup(func() {
		if err := r.close(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log(r.Log())
		}
	})
	return r
}

func serve(t *testing.T, flags ...string) *rig {
	t.Helper()
	r := newRig(t)
	check(t, r.start(flags...))
	return r
}

func (r *rig) startOnline(flags ...string) error { return r.start(append(flags, internet.Flags...)...) }

// online is serve for a server whose sandboxes can be let onto the tests' internet.
func online(t *testing.T, flags ...string) *rig {
	t.Helper()
	return serve(t, append(flags, internet.Flags...)...)
}

// start starts a server, on the address of the one before if there was one.
func (r *rig) start(flags ...string) (err error) {
	if r.server != nil {
		flags = append(flags, "--listen="+strings.TrimPrefix(r.server.URL, "http://"))
	}
	if r.server, err = r.Serve(flags...); err != nil || r.api != nil {
		return err
	}
	key, err := r.server.Client.CreateKey(context.Background(), client.KeyOptions{Name: "tests"})
	if err != nil {
		return err
	}
	r.key = key.Secret
	r.api, err = client.New(client.Options{URL: r.server.URL, APIKey: r.key})
	return err
}

// close shuts the home down, and checks that nothing of it is left on the machine.
func (r *rig) close() error {
	if r.cluster != nil {
		return r.cluster.Close()
	}
	group := r.Cgroup()
	if err := errors.Join(r.Shutdown(), r.Holds(0)); err != nil {
		return err
	}
	if group != nil {
		for _, dir := range group.Paths() {
			if _, err := os.Stat(dir); err == nil {
				return fmt.Errorf("cgroup %s is left", dir)
			}
		}
	}
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); bytes.Contains(mounts, []byte(r.Dir+"/")) {
		return errors.New("a mount is left")
	}
	return nil
}

// awaitKeeperGone waits for a keeper that has no server and no guest. It tidies the home as it leaves.
func (r *rig) awaitKeeperGone(t *testing.T) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if keeper.Remains(filepath.Join(r.Dir, "node")) {
			return errors.New("the keeper is still there")
		}
		return nil
	})
}

// glob returns the home's files that match a pattern.
func (r *rig) glob(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(r.Dir, pattern))
	return paths
}

// stores checks that the home has exactly so many captures and disks, and no draft.
func (r *rig) stores(captures, disks int) error {
	haveCaptures, haveDisks, drafts := len(r.glob("saved/*/*/manifest")), len(r.glob("disks/*")), r.glob("saved/.tmp/*")
	if haveCaptures != captures || haveDisks != disks || len(drafts) > 0 {
		return fmt.Errorf("want %d captures and %d disks; have %d and %d, and the drafts %v", captures, disks, haveCaptures, haveDisks, drafts)
	}
	return nil
}

func (r *rig) create(t *testing.T, o client.CreateOptions) *client.Sandbox {
	t.Helper()
	sb := must(r.api.Create(t.Context(), o))(t)
	if r == shared {
		t.Cleanup(func() { check(t, sb.Delete(context.Background())) })
	}
	return sb
}

func sandbox(t *testing.T) *client.Sandbox {
	t.Helper()
	return shared.create(t, client.CreateOptions{})
}

func (r *rig) status(t *testing.T) client.Status {
	t.Helper()
	return must(r.api.Status(t.Context()))(t)
}

// awaitEnd waits until a sandbox has ended, and checks why.
func (r *rig) awaitEnd(t *testing.T, id string, cause client.Cause) (sb *client.Sandbox) {
	t.Helper()
	testenv.Eventually(t, func() (err error) {
		if sb, err = r.api.Get(t.Context(), id); err == nil && sb.State != client.Ended {
			err = fmt.Errorf("sandbox is %s", sb.State)
		}
		return err
	})
	if sb.Cause != cause {
		t.Fatalf("it ended with %s (%s), want %s", sb.Cause, sb.CauseDetail, cause)
	}
	return sb
}

// An outcome is what a run of the CLI gave.
type outcome struct {
	stdout, stderr string
	status         int
}

func (r *rig) cli(t *testing.T, args ...string) outcome {
	t.Helper()
	return finish(t, r.Command(args...))
}

func finish(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// ok returns the output of a run that must have succeeded.
func (o outcome) ok(t *testing.T) string {
	t.Helper()
	if o.status != 0 {
		t.Fatalf("failed: %+v", o)
	}
	return strings.TrimSpace(o.stdout)
}

// fails checks the status, and that the message has each of parts.
func (o outcome) fails(t *testing.T, status int, parts ...string) {
	t.Helper()
	equal(t, o.status, status)
	contains(t, o.stderr, parts...)
}

func bash(script string) client.Command { return client.Command{Args: []string{"bash", "-c", script}} }

func python(code string) client.Command { return client.Command{Args: []string{"python", "-c", code}} }

func run(t *testing.T, sb *client.Sandbox, c client.Command) client.Result {
	t.Helper()
	return must(sb.Run(t.Context(), c))(t)
}

// sh returns the output of a script that must succeed.
func sh(t *testing.T, sb *client.Sandbox, script string) string {
	t.Helper()
	r := run(t, sb, bash(script))
	if !r.Success() {
		t.Fatalf("%s: %s\n%s%s", script, r.Detail, r.Stdout, r.Stderr)
	}
	return strings.TrimSpace(r.Stdout.String())
}

// until waits for a script to succeed.
func until(t *testing.T, sb *client.Sandbox, script string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		r, err := sb.Run(t.Context(), bash(script))
		if err == nil && !r.Success() {
			err = fmt.Errorf("%s: %s", script, r.Detail)
		}
		return err
	})
}

func read(t *testing.T, sb *client.Sandbox, path string) string {
	t.Helper()
	return readFrom(t, &sb.Files, path)
}

func readFrom(t *testing.T, files *client.Files, path string) string {
	t.Helper()
	r := must(files.Open(t.Context(), path))(t)
	defer r.Close()
	return string(must(io.ReadAll(r))(t))
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(path...)))(t))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %.2000s, want %.2000s", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in %.2000q", part, text)
		}
	}
}

// refused checks an error's reason, and that its message has each of parts.
func refused(t *testing.T, err error, reason client.Reason, parts ...string) {
	t.Helper()
	if !client.HasReason(err, reason) {
		t.Errorf("got %#v, want the reason %s", err, reason)
		return
	}
	contains(t, err.Error(), parts...)
}

// long leaves a test to `make test-long`.
func long(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("`make test-long` runs this")
	}
}

func second[T any](_ T, err error) error { return err }
