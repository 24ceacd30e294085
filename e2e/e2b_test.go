package e2e

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

// TestE2BClients runs each suite in sdk/ against a server of its own, which it knows only from `forkpen env`.
func TestE2BClients(t *testing.T) {
	t.Parallel()
	suites := must(filepath.Glob(testenv.Path("e2e", "sdk", "*.test.js")))(t)
	if len(suites) == 0 {
		t.Fatal("found no suites")
	}
	newRegistry(t, "registry.test").push(t, "tools:1", makeImage(t, map[string]any{"Env": []string{"FROM_IMAGE=yes"}}, toolsLayer(t)))
	for _, suite := range suites {
		t.Run(strings.TrimSuffix(filepath.Base(suite), ".test.js"), func(t *testing.T) {
			if strings.HasSuffix(suite, "desktop.test.js") {
				long(t)
			}
			t.Parallel()
			r := online(t)
			env, patience := must(r.Env())(t), 240_000
			if *inVMs {
				env, patience = append(env, "IN_VMS=1"), 4*patience
			}
			if *inVMs && strings.HasSuffix(suite, "interpreter.test.js") { // an emulator takes longer to warm it than the SDK waits
				r.cli(t, "run", "--template", client.InterpreterTemplate, "--", "true").ok(t)
			}
			if out, err := testenv.Node(env, "--test", "--test-reporter=spec", fmt.Sprint("--test-timeout=", patience), "--test-force-exit", suite).CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
			if log := r.Log(); strings.Contains(log, "level=ERROR") || strings.Contains(log, "panic") {
				t.Error("the server logged a fault")
			}
		})
	}
}

// e2b calls the control plane.
func (r *rig) e2b(t *testing.T, method, path, body string, headers ...string) reply {
	t.Helper()
	return send(t, method, r.server.URL+path, strings.NewReader(body), append(headers, "X-API-Key", r.key)...)
}

// envdHeaders connects to a sandbox, and returns the headers that reach its envd.
func (r *rig) envdHeaders(t *testing.T, id string) []string {
	t.Helper()
	var connection struct{ EnvdAccessToken string }
	check(t, json.Unmarshal([]byte(r.e2b(t, "POST", "/v2/sandboxes/"+id+"/connect", "").body), &connection))
	return []string{"E2b-Sandbox-Id", id, "X-Access-Token", connection.EnvdAccessToken}
}

// sdk runs a script that has the newest SDK's Sandbox, and returns what it prints.
func (r *rig) sdk(t *testing.T, script string) string {
	t.Helper()
	return finish(t, testenv.Node(must(r.Env())(t), "--input-type=module", "-e", "import { Sandbox } from 'e2b'\n"+script)).ok(t)
}

func TestE2BSeesTheSameSandboxes(t *testing.T) {
	sb := shared.create(t, client.CreateOptions{Name: "either-api", Labels: map[string]string{"api": "native"}, Resources: client.Resources{CPU: 0.5, Disk: 16 << 20}})
	shared.e2b(t, "GET", "/v2/sandboxes?metadata=api%3Dnative", "").is(t, 200, sb.ID, `"cpuCount":1`)
	shared.e2b(t, "GET", "/sandboxes/either-api", "").is(t, 404)
	headers := shared.envdHeaders(t, sb.ID)
	equal(t, must(shared.api.Get(t.Context(), sb.ID))(t).Deadline.IsZero(), true)

	// Its ports are private, and its name opens nothing without a key.
	send(t, "GET", shared.server.URL, nil, "Host", "80-"+sb.ID+".localhost").is(t, 403)
	send(t, "GET", shared.server.URL+"/health", nil, "E2b-Sandbox-Id", "either-api").is(t, 502)

	check(t, sb.WriteFile(t.Context(), "kept", strings.NewReader("old"), 0))
	send(t, "POST", shared.server.URL+"/files?path=kept", bytes.NewReader(make([]byte, 40<<20)), append(headers, "Content-Type", "application/octet-stream")...).
		is(t, 507, `"code":507`, "disk is full")
	// This one fits while it waits, and not twice.
	send(t, "POST", shared.server.URL+"/files?path=kept", bytes.NewReader(make([]byte, 10<<20)), append(headers, "Content-Type", "application/octet-stream")...).is(t, 507)
	equal(t, sh(t, sb, "cat kept; ls -A / | grep upload; true"), "old")
}

func TestE2BGivesCommandsTheImagesSettings(t *testing.T) {
	var bashLayer bytes.Buffer
	c := bash(`tar -chP --transform 's,^/,,' /bin/bash $(ldd /bin/bash | grep -o '/[^ ]*')`)
	c.Stdout = &bashLayer
	must(sandbox(t).Exec(t.Context(), c))(t)
	importImage(t, "with-env", map[string]any{"Env": []string{"A=image", "B=image", "PATH=/opt/tool:/bin"}, "WorkingDir": "/app"}, bashLayer.Bytes(),
		layerOf(t, "etc/profile", "PATH=/usr/bin:/bin\nfor i in /etc/profile.d/*.sh; do . $i; done\n"))
	equal(t, shared.sdk(t, `
		const sbx = await Sandbox.create('with-env', { envs: { B: 'sandbox' } })
		console.log((await sbx.commands.run('echo -n $A $B $PATH $PWD')).stdout, (await sbx.files.write('f', '')).path)
		await sbx.kill()`), "image sandbox /opt/tool:/bin /app /root/f")
}

func TestE2BTokensAndRefusalsOutliveTheServer(t *testing.T) {
	r := serve(t, "--pool-size=0")
	headers := r.envdHeaders(t, r.create(t, client.CreateOptions{}).ID)
	refusal := r.e2b(t, "POST", "/v2/sandboxes", `{"templateID": "later"}`, "Idempotency-Key", "k")
	r.server.Stop(syscall.SIGKILL)
	check(t, r.start())
	send(t, "GET", r.server.URL+"/files?path=/etc/hostname", nil, headers...).is(t, 200, "sandbox")
	r.cli(t, "template", "import", "later", saveImage(t, nil, toolsLayer(t))).ok(t)
	r.e2b(t, "POST", "/v2/sandboxes", `{"templateID": "later"}`, "Idempotency-Key", "k").is(t, 404, refusal.body)
}

func TestE2BCreateOnAFullMachine(t *testing.T) {
	r := serve(t, "--max-sandboxes=1", "--max-queue=1", "--queue-timeout=5m", "--pool-size=0")
	create := func(key string) reply {
		return r.e2b(t, "POST", "/v2/sandboxes", `{"templateID": "base"}`, "Idempotency-Key", key)
	}
	first := r.create(t, client.CreateOptions{})
	var waiting sync.WaitGroup
	var queued reply
	waiting.Go(func() { queued = create("waits") })
	r.awaitStatus(t, func(s client.Status) bool { return s.Queued == 1 })
	create("waits").is(t, 409, "idempotency_in_progress")
	busy := create("comes-back")
	busy.is(t, 429, `"code":429`)
	equal(t, busy.Header.Get("Retry-After"), "2")

	check(t, first.Delete(t.Context()))
	waiting.Wait()
	queued.is(t, 201)
	create("waits").is(t, 201, queued.body)
	r.cli(t, "rm", r.cli(t, "ls", "-q").ok(t)).ok(t)
	create("comes-back").is(t, 201)
}

func TestE2BCreateStartsTheBuildOfBase(t *testing.T) {
	r := newRig(t)
	check(t, os.Remove(filepath.Join(r.Dir, "forkpen.db")))
	check(t, r.start())
	contains(t, r.sdk(t, `await Sandbox.create({ retries: 0 }).catch((e) => console.log(e.name, e.message))`), "ServiceBusyError", "being built", "forkpen template build base")
}

// hangUp sends the start of a request and nothing more. It returns what the
// server has said by the time it closes the connection, which it must.
func (r *rig) hangUp(t *testing.T, request string, headers []string, body string, beforeReading func()) string {
	t.Helper()
	conn := must(net.Dial("tcp", strings.TrimPrefix(r.server.URL, "http://")))(t)
	defer conn.Close()
	for pair := range slices.Chunk(headers, 2) {
		request += "\r\n" + pair[0] + ": " + pair[1]
	}
	must(io.WriteString(conn, request+"\r\nHost: localhost\r\n\r\n"+body))(t)
	beforeReading()
	check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	said, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%.40s: the server still holds the connection", request)
	}
	return string(said)
}

func frame(message string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))) + message
}

func TestE2BClientThatStalls(t *testing.T) {
	r := serve(t, "--pool-size=0", "--stall-timeout=2s")
	sb := r.create(t, client.CreateOptions{})
	sh(t, sb, "echo old > kept; head -c 64M /dev/zero > large")
	brief := must(sb.Spawn(t.Context(), bash("until test -e stop; do sleep 0.1; done")))(t)
	endless := must(sb.Spawn(t.Context(), bash("sleep 600")))(t)
	envd := slices.Clip(append(r.envdHeaders(t, sb.ID), "X-API-Key", r.key))
	long := func(kind string) []string { return append(envd, "Content-Length", "1000", "Content-Type", kind) }
	start := frame(`{"process": {"cmd": "/bin/bash", "args": ["-c", "head -c 64M /dev/zero; touch drained"]}}`)

	var all sync.WaitGroup
	for _, c := range []struct {
		request    string
		headers    []string
		body, want string
		meanwhile  string // a script to wait for before reading
	}{
		{request: "POST /v2/sandboxes", headers: long("application/json")[4:], body: "{", want: " 400 "},
		{request: "POST /v2/sandboxes", headers: long("application/json")[6:], body: "{", want: " 401 "},
		{request: "POST //sandboxes", headers: long("application/json")[6:], want: " 307 "},
		{request: "GET /health", headers: long("application/json")[6:], want: " 200 "},
		{request: "GET /process.Process/List", headers: long("application/json"), want: " 405 "},
		{
			request: "POST /process.Process/StreamInput", headers: append(long("application/connect+json"), "Connect-Timeout-Ms", "500"),
			body: frame(fmt.Sprintf(`{"start": {"process": {"pid": %d}}}`, endless.PID)), want: "deadline_exceeded",
		},
		{request: "POST /files?path=kept", headers: long("application/octet-stream"), body: "new", want: " 400 "},
		{request: "POST /process.Process/List", headers: long("application/json"), body: "{", want: "sent nothing"},
		{request: "POST /process.Process/StreamInput", headers: long("application/connect+json"), want: `"error"`},
		{
			request: "POST /process.Process/StreamInput", headers: long("application/connect+json"), want: `"error"`,
			body: frame(fmt.Sprintf(`{"start": {"process": {"pid": %d}}}`, brief.PID)), meanwhile: "touch stop",
		},
		// A reader that stalls is dropped, and its command goes on.
		{
			request: "POST /process.Process/Start", headers: append(envd, "Content-Length", fmt.Sprint(len(start)), "Content-Type", "application/connect+json"),
			body: start, want: `"start"`, meanwhile: "test -e drained",
		},
		{request: "GET /files?path=large", headers: envd, want: " 200 ", meanwhile: "test -e drained && ! sudo ls -l /proc/1/fd | grep large"},
	} {
		all.Go(func() {
			contains(t, r.hangUp(t, c.request+" HTTP/1.1", c.headers, c.body, func() { until(t, sb, c.meanwhile) }), c.want)
		})
	}
	all.Wait()
	equal(t, read(t, sb, "kept"), "old\n")
}
