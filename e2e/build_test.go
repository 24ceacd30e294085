package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

// A privateRegistry is on the tests' internet, and lets in only "reader" with the password "open sesame".
type privateRegistry struct {
	host  string
	pulls sync.Map // how often each blob was fetched
}

func newRegistry(t *testing.T, host string) *privateRegistry {
	r, inner := &privateRegistry{host: host}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	serveSite(t, host, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if user, password, _ := req.BasicAuth(); user != "reader" || password != "open sesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if req.Method == http.MethodGet {
			count, _ := r.pulls.LoadOrStore(filepath.Base(req.URL.Path), 0)
			r.pulls.Store(filepath.Base(req.URL.Path), count.(int)+1)
		}
		inner.ServeHTTP(w, req)
	}))
	return r
}

// direct hands requests to the tests' web.
type direct struct{}

func (direct) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Host, req.URL.Scheme, req.URL.Host = req.URL.Host, "http", "127.0.0.1:80"
	res, err := http.DefaultTransport.RoundTrip(req)
	if err == nil {
		res.Request.URL.Host = req.Host
	}
	return res, err
}

func (r *privateRegistry) push(t *testing.T, repository string, image v1.Image) string {
	ref := r.host + "/" + repository
	check(t, remote.Write(must(name.ParseReference(ref))(t), image, remote.WithTransport(direct{}), remote.WithAuth(&authn.Basic{Username: "reader", Password: "open sesame"})))
	return ref
}

// project writes names and contents, in turn, to a new directory.
func project(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		writeFile(t, filepath.Join(dir, files[i]), files[i+1])
	}
	return dir
}

// withTools gives a rig the template "tools", which builds in no time.
func (r *rig) withTools(t *testing.T) *rig {
	r.cli(t, "template", "import", "tools", saveImage(t, nil, toolsLayer(t), layerOf(t, "etc/passwd", "app:x:500:600::/:/bin/sh\n"))).ok(t)
	return r
}

func (r *rig) build(t *testing.T, template, dockerfile string, flags ...string) outcome {
	t.Helper()
	return r.cli(t, append([]string{"template", "build", template, project(t, "Dockerfile", dockerfile)}, flags...)...)
}

func (r *rig) runIn(t *testing.T, template, script string) string {
	t.Helper()
	return r.cli(t, "run", "--template", template, "--", "sh", "-c", script).ok(t)
}

func TestMultiStageBuild(t *testing.T) {
	reg := newRegistry(t, "127.0.0.1:80")
	common := toolsLayer(t)
	one := makeImage(t, map[string]any{"Env": []string{"FROM_IMAGE=yes", "PATH=/bin"}}, common, layerOf(t, "etc/passwd", "app:x:500:600::/:/bin/sh\n", "old/a", "", "gone", ""))
	reg.push(t, "one:1", one)
	reg.push(t, "two:1", makeImage(t, nil, common, layerOf(t, "other", "from two")))
	dir := project(t, "src/main.txt", "main", "src/secret.env", "", "lock", "locked", "unused", "", ".dockerignore", "**/*.env",
		"data.tar", string(layerOf(t, "../packed", "unpacked")), "Dockerfile", `ARG REGISTRY
FROM base AS builder
ARG VERSION=0
COPY src/ .
RUN --mount=type=bind,source=lock,target=lock --mount=type=cache,target=/tmp/cache/deep,uid=1000 <<END
#!/usr/bin/env python
import os
os.link(open("/tmp/cache/deep/x", "w").name, "/tmp/linked")
open("out", "w").write(" ".join([*sorted(f for f in os.listdir() if f[0] != "."), open("lock").read(), os.environ["VERSION"]]))
os.utime("out", (0, 1000.9))
END
RUN test -f /tmp/linked -a ! -e lock -a ! -e /tmp/cache && (sleep 1000 &)

FROM $REGISTRY/one:1
ENV GREETING="hello $FROM_IMAGE"
RUN rm -r /gone /old && mkdir /old && echo linked >/a && ln /a /b && echo printed by a step
USER app
WORKDIR /srv/app
COPY --from=builder --chown=app --chmod=g+w /home/user/out ./
COPY --from=127.0.0.1:80/two:1 /other .
ADD data.tar data/
COPY --chmod=755 <<'END' /bin/greet
#!/bin/sh
echo $GREETING
END
RUN ["/bin/sh", "-c", "greet > greeting"]
EXPOSE 80
`)
	build := func(auth bool, flags ...string) outcome {
		cmd := shared.Command(append([]string{"template", "build", "multi", dir, "--build-arg", "REGISTRY=" + reg.host, "--build-arg", "VERSION=7"}, flags...)...)
		config := "{}"
		if auth {
			config = fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, reg.host, base64.StdEncoding.EncodeToString([]byte("reader:open sesame")))
		}
		cmd.Env = append(cmd.Env, "DOCKER_CONFIG="+project(t, "config.json", config))
		return finish(t, cmd)
	}
	build(false).fails(t, 125, "Dockerfile line ", "docker login")
	first := build(true)
	pin := first.ok(t)
	contains(t, first.stderr, "  printed by a step", "Line 27: it has no effect")
	const script = `echo $(greet) $PWD; cat out other data/packed greeting; stat -c '%u:%g %a' out . greeting; stat -c %h /b; stat -c %Y out; echo /old/* /gon* /usr/local/share/*/*.crt`
	want := "hello yes /srv/app\nlock main.txt out locked 7from twounpackedhello yes\n500:600 664\n500:600 755\n500:600 644\n2\n1000\n/old/* /gon* /usr/local/share/ca-certificates/forkpen.crt"
	equal(t, shared.runIn(t, "multi", script), want)
	pulls, _ := reg.pulls.Load(must(must(one.Layers())(t)[0].Digest())(t).String())
	equal(t, pulls, any(1))

	// Neither a time nor a file that is not copied is a change.
	writeFile(t, filepath.Join(dir, "src/main.txt"), "main")
	check(t, os.Chtimes(filepath.Join(dir, "src/main.txt"), time.Time{}, time.Unix(1e9, 0)))
	writeFile(t, filepath.Join(dir, "unused"), "changed")
	again := build(true)
	equal(t, strings.Count(again.stderr, "From the cache"), 10)
	digestOf := func(ref string) string { return must(shared.api.Template(t.Context(), ref))(t).Digest }
	equal(t, digestOf(again.ok(t)), digestOf(pin))

	writeFile(t, filepath.Join(dir, "lock"), "changed")
	third := build(true)
	equal(t, strings.Contains(third.stderr, "  printed by a step"), false)
	contains(t, shared.runIn(t, "multi", "cat out"), "changed 7")
	contains(t, shared.runIn(t, pin, "cat out"), "locked 7")
	shared.cli(t, "template", "rm", "multi").ok(t)
}

func TestBuildsThatFail(t *testing.T) {
	t.Parallel()
	r := online(t, "--pool-size=0").withTools(t)
	r.build(t, "app", "\ufeffFROM tools\r\nRUN echo good >/state\r\n").ok(t)
	var bomb bytes.Buffer
	z := gzip.NewWriter(&bomb)
	must(z.Write(layerOf(t, "zeros", strings.Repeat("\x00", 40<<20))))(t)
	check(t, z.Close())
	for steps, want := range map[string][]string{
		"\nRUN echo the reason; exit 3": {"Dockerfile line 3", "exit status 3", "the reason"},
		"COPY none /":                   {"line 2", `no "none"`},
		"USER ghost\nRUN :":             {"line 3", `no user "ghost"`},
		"COPY --chown=ghost bomb /":     {"line 2", `no user "ghost"`},
		"RUN truncate -s 1T /sparse":    {"line 2", "resources.disk"},
		"ADD bomb /":                    {"line 2", "resources.disk"},
		"ONBUILD RUN :":                 {"line 2", "not supported"},
	} {
		r.cli(t, "template", "build", "-q", "--disk=16MiB", "app", project(t, "Dockerfile", "FROM tools\n"+steps, "bomb", bomb.String())).fails(t, 125, want...)
	}
	r.build(t, "app", "FROM tools\nRUN sleep 100", "--time=1s").fails(t, 125, "line 2", "time")
	r.build(t, "app", "FROM tools", "--start=echo broken; exit 4", "--ready=false").fails(t, 125, "exit status 4", "broken")
	r.build(t, "moved", "FROM tools\nWORKDIR /gone\nRUN rm -r /gone\nRUN test $PWD = /gone").ok(t)
	r.build(t, "app", "FROM base:latest").fails(t, 125, "line 1", `no ready build with the tag or ID "latest"`)
	r.build(t, "app", "FROM scratch\nRUN true").fails(t, 125, "line 2", "/bin/sh")
	r.build(t, "base", "FROM tools").fails(t, 125, "built-in")

	slow := func() (client.Build, *client.Sandbox) {
		b := must(r.api.StartBuild(t.Context(), "app", client.BuildOptions{Dockerfile: []byte("FROM tools\nRUN echo bad >/state; sleep 1000")}))(t)
		var step *client.Sandbox
		testenv.Eventually(t, func() (err error) {
			for step, err = range r.api.List(t.Context(), client.ListOptions{Labels: map[string]string{"forkpen.build": b.ID}}) {
				if err == nil && step.State == client.Running {
					return nil
				}
			}
			return fmt.Errorf("no step runs (%w)", err)
		})
		return b, step
	}
	_, step := slow()
	refused(t, second(step.Fork(t.Context(), client.ForkOptions{Count: 1})), client.Conflict, "build")
	r.cli(t, "template", "cancel", "app").ok(t)
	check(t, r.Holds(0))
	killed, _ := slow()
	r.server.Stop(syscall.SIGKILL)
	check(t, r.startOnline("--pool-size=0"))
	check(t, r.Holds(0))
	contains(t, r.cli(t, "template", "logs", killed.ID).stderr, "server stopped")
	contains(t, r.cli(t, "template", "history", "app").ok(t), " cancelled ", " failed ", " ready ")
	equal(t, r.runIn(t, "app", "cat /state"), "good")
}

func TestStepsKeepToTheContract(t *testing.T) {
	shared.withTools(t)
	sum := func(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }
	const reply = "GET files.test/a/file.txt auth=e3b0c44298fc1c14"
	shared.build(t, "fetched", "FROM tools\nADD --checksum="+sum(reply)+" https://files.test/a/file.txt /in/").ok(t)
	equal(t, shared.runIn(t, "fetched", "cat /in/file.txt"), reply)
	shared.build(t, "fetched", "FROM tools\nADD --checksum="+sum("")+" https://files.test/a/file.txt /in/").fails(t, 125, "line 2", "checksum")
	shared.build(t, "fetched", "FROM tools\nADD https://closed-add.test/f /", "--allow=files.test").fails(t, 125, "line 2", "refused closed-add.test")
	shared.build(t, "fetched", "FROM base\nRUN curl -fsS https://files.test\nRUN --network=none curl -fsS https://closed-run.test").fails(t, 125, "line 3", "GET files.test")
	secret := shared.build(t, "fetched", "FROM tools\nADD https://me:hunter2@files.test/f /")
	contains(t, shared.runIn(t, secret.ok(t), "cat /f"), digest("Basic "+base64.StdEncoding.EncodeToString([]byte("me:hunter2"))))
	equal(t, strings.Contains(secret.stderr+shared.written(t), "me:hunter2"), false)

	// Git's own server has the repository.
	repository := project(t, "r.git/docs/a", "from git")
	for _, args := range []string{"init -qb v1", "add .", "-c user.name=a -c user.email=a@a.test commit -qm a"} {
		finish(t, exec.Command("git", append([]string{"-C", filepath.Join(repository, "r.git")}, strings.Fields(args)...)...)).ok(t)
	}
	serveSite(t, "git-add.test", &cgi.Handler{Path: must(exec.LookPath("git"))(t), Args: []string{"http-backend"}, Env: []string{"GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT=" + repository}})
	shared.build(t, "fetched", "FROM tools\nADD https://git-add.test/r.git#v1:docs /docs\nADD --keep-git-dir https://git-add.test/r.git /all").ok(t)
	equal(t, shared.runIn(t, "fetched", "test -d /all/.git && cat /docs/a"), "from git")
	untouched(t, "closed-add.test", "closed-run.test")

	// The server lends a tenant neither its own address nor any credentials.
	_, err := shared.api.BuildTemplate(t.Context(), "pulled", client.BuildOptions{Dockerfile: []byte("FROM " + strings.TrimPrefix(shared.server.URL, "http://") + "/a")})
	refused(t, err, client.Unavailable, "line 1", "--allow-private")
}

func TestTagsAndEviction(t *testing.T) {
	r := serve(t, "--cache-size=40MiB", "--pool-size=0").withTools(t)
	version := func(template string, n int) string {
		return r.build(t, template, fmt.Sprintf("FROM tools\nRUN echo %d >/version; truncate -s 10M /filler", n)).ok(t)
	}
	kept, lost := version("app:v1", 1), version("app", 2)
	r.cli(t, "template", "tag", kept, "stable").ok(t)
	r.cli(t, "template", "untag", "app", "v1").ok(t)
	r.cli(t, "template", "untag", "app", "default").fails(t, 125, "default")
	running := r.create(t, client.CreateOptions{Contract: "template: " + lost})
	equal(t, "app:"+running.Build, lost)
	recent := []string{version("app", 3), version("app", 4), version("app", 5)}[1]
	testenv.Eventually(t, func() error {
		if _, err := r.api.Template(t.Context(), lost); !client.HasReason(err, client.NotFound) {
			return fmt.Errorf("the oldest build is not evicted (%w)", err)
		}
		return nil
	})
	equal(t, read(t, running, "/version")+r.runIn(t, "app:stable", "cat /version")+r.runIn(t, recent, "cat /version"), "2\n14")
	r.cli(t, "template", "prune").ok(t)
	r.cli(t, "run", "--template", recent, "--", "true").fails(t, 125, "no ready build")
	equal(t, strings.Contains(r.cli(t, "du").ok(t), "cache"), false)
	equal(t, r.runIn(t, "app", "cat /version"), "5")
}

func TestWarmTemplates(t *testing.T) {
	r := serve(t).withTools(t)
	r.build(t, "warm", "FROM tools\nENV WHO=template", "--memory=256MiB", "--ready=test -s /tmp/started",
		"--start=sleep 0.2; echo $WHO $(cat /proc/sys/kernel/random/boot_id) >/tmp/started; exec sleep 10000").ok(t)
	started := func(o client.CreateOptions) (string, *client.Sandbox) {
		o.Template, o.Env = "warm", map[string]string{"WHO": "sandbox"}
		sb := r.create(t, o)
		said := read(t, sb, "/tmp/started")
		testenv.Eventually(t, func() error {
			if names := run(t, sb, client.Command{Args: []string{"sh", "-c", "cat /proc/[0-9]*/comm"}}).Stdout.String(); !strings.Contains(names, "sleep") {
				return fmt.Errorf("it runs only %q", names)
			}
			return nil
		})
		return said, sb
	}
	first, sb := started(client.CreateOptions{})
	contains(t, first, "template ")
	contains(t, string(sb.Contract), "256MiB")
	r.awaitStatus(t, func(s client.Status) bool { return s.Pooled > 0 })
	pooled, sb := started(client.CreateOptions{})
	equal(t, pooled, first)
	equal(t, sb.Pooled, true)

	// Other resources get memory of their own, and a durable disk none.
	larger := client.CreateOptions{Resources: client.Resources{Memory: 512 << 20}}
	other, _ := started(larger)
	again, _ := started(larger)
	equal(t, other == again && other != first, true)
	cold, workspace := started(client.CreateOptions{Contract: "state: {disk: durable}"})
	contains(t, cold, "sandbox ")
	check(t, errors.Join(workspace.Remove(t.Context(), "/tmp/started"), workspace.Stop(t.Context())))
	contains(t, read(t, workspace, "/tmp/started"), "sandbox ")

	check(t, r.Shutdown())
	for _, manifest := range r.glob("saved/*/*/manifest") {
		check(t, os.Remove(manifest))
	}
	check(t, r.start())
	cold, _ = started(client.CreateOptions{})
	mended, _ := started(client.CreateOptions{})
	contains(t, cold+mended, "sandbox ", "template ")
	r.cli(t, "template", "rm", "warm").ok(t)
	check(t, r.stores(0, 1)) // the workspace
}

func TestImportStreams(t *testing.T) {
	r := serve(t)
	const size = 300 << 20
	layer := func() (io.ReadCloser, error) {
		var head bytes.Buffer
		err := tar.NewWriter(&head).WriteHeader(&tar.Header{Name: "large", Size: size})
		return io.NopCloser(io.MultiReader(&head, io.LimitReader(rand.NewChaCha8([32]byte{}), size), bytes.NewReader(make([]byte, 1024)))), err
	}
	sum := sha256.New()
	must(io.Copy(sum, must(layer())(t)))(t)
	image := client.Image{Config: fmt.Appendf(nil, `{"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, sum.Sum(nil)), Layers: []func() (io.ReadCloser, error){layer}}
	growth := must(testenv.PeakGrowth(r.server.PID, func() error { return second(r.api.ImportImage(t.Context(), "large", image)) }))(t)
	if growth > size/4 {
		t.Errorf("the server grew by %d MiB", growth>>20)
	}
}
