package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

// A reply is an HTTP response, read.
type reply struct {
	*http.Response
	body string
}

func send(t *testing.T, method, url string, body io.Reader, headers ...string) reply {
	t.Helper()
	req := must(http.NewRequestWithContext(t.Context(), method, url, body))(t)
	for pair := range slices.Chunk(headers, 2) {
		if req.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			req.Host = pair[1]
		}
	}
	res, err := http.DefaultClient.Do(req)
	check(t, err)
	defer res.Body.Close()
	return reply{res, string(must(io.ReadAll(res.Body))(t))}
}

// post calls the native API as curl would.
func (r *rig) post(t *testing.T, procedure, body string) reply {
	t.Helper()
	return send(t, "POST", r.server.URL+"/forkpen.v1."+procedure, strings.NewReader(body), "Content-Type", "application/json", "Authorization", "Bearer "+r.key)
}

func (r reply) is(t *testing.T, status int, parts ...string) {
	t.Helper()
	equal(t, r.StatusCode, status)
	contains(t, r.body, parts...)
}

func TestKeys(t *testing.T) {
	with := func(key string) *client.Client {
		return must(client.New(client.Options{URL: shared.server.URL, APIKey: key}))(t)
	}
	refused(t, second(with("").Status(t.Context())), client.Unauthenticated, "no API key", "forkpen env")
	refused(t, second(with("e2b_00").Create(t.Context(), client.CreateOptions{})), client.Unauthenticated, "does not know")
	refused(t, second(with("").BuildTemplate(t.Context(), "base", client.BuildOptions{})), client.Unauthenticated)
	send(t, "POST", shared.server.URL+"/forkpen.v1.SandboxService/ListSandboxes", strings.NewReader("{}"), "Content-Type", "application/json").is(t, 401)
	send(t, "GET", shared.server.URL+"/health", nil).is(t, 200, `"status"`)

	var key client.Key
	check(t, json.Unmarshal([]byte(shared.cli(t, "key", "create", "--json", "ci").ok(t)), &key))
	c := with(key.Secret)
	must(c.Status(t.Context()))(t)
	refused(t, second(c.CreateKey(t.Context(), client.KeyOptions{Role: client.RoleAdmin})), client.Denied)
	refused(t, second(c.Shutdown(t.Context(), client.ShutdownOptions{})), client.Denied)
	refused(t, second(c.BuildTemplate(t.Context(), "base", client.BuildOptions{Force: true})), client.Denied)
	refused(t, c.DeleteTemplate(t.Context(), "base"), client.Denied)

	stored := shared.written(t)
	equal(t, strings.Contains(stored, key.ID), true)
	equal(t, strings.Contains(stored+readFile(t, shared.Dir, "server.log"), key.Secret[4:]), false)
	contains(t, shared.cli(t, "key", "ls").ok(t), key.ID+"  ci")
	equal(t, json.Valid([]byte(shared.cli(t, "key", "ls", "--json").ok(t))), true)
	shared.cli(t, "key", "rm", key.ID).ok(t)
	refused(t, second(c.Status(t.Context())), client.Unauthenticated)
}

// atOnce makes n creates race, and returns the IDs that they got and how many made one.
func atOnce(t *testing.T, n int, o client.CreateOptions) (ids []string, made int) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {
			sb, err := shared.api.Create(t.Context(), o)
			mu.Lock()
			defer mu.Unlock()
			if err != nil || sb.State != client.Running {
				t.Errorf("got %+v, %v", sb, err)
			} else if ids = append(ids, sb.ID); !sb.Existed {
				made++
			}
		})
	}
	wg.Wait()
	return slices.Compact(ids), made
}

func TestCreateOnce(t *testing.T) {
	for _, o := range []client.CreateOptions{
		{Name: "once", GetOrCreate: true},
		{IdempotencyKey: "first"},
		{IdempotencyKey: "second", Name: "once"},
	} {
		ids, made := atOnce(t, 20, o)
		equal(t, len(ids), 1)
		equal(t, made, 1)
		shared.cli(t, "rm", ids[0]).ok(t)
	}
	// A key goes on naming its sandbox, and no other request.
	equal(t, must(shared.api.Create(t.Context(), client.CreateOptions{IdempotencyKey: "first"}))(t).Cause, client.Deleted)
	refused(t, second(shared.api.Create(t.Context(), client.CreateOptions{IdempotencyKey: "first", Name: "other"})), client.KeyReused)

	sb := shared.create(t, client.CreateOptions{Name: "once"})
	equal(t, must(shared.api.Get(t.Context(), "once"))(t).ID, sb.ID)
	refused(t, second(shared.api.Create(t.Context(), client.CreateOptions{Name: "once"})), client.Exists, sb.ID)
}

func TestLabelsAndPaging(t *testing.T) {
	var made []string
	for i := range 7 {
		sb := shared.create(t, client.CreateOptions{Labels: map[string]string{"test": "paging", "odd": fmt.Sprint(i%2 == 1), "a'b\"%_": "ü"}})
		made = slices.Insert(made, 0, sb.ID)
	}
	shared.cli(t, "rm", made[1]).ok(t)
	list := func(o client.ListOptions) string {
		var ids []string
		for sb, err := range shared.api.List(t.Context(), o) {
			check(t, err)
			ids = append(ids, sb.ID)
		}
		return strings.Join(ids, " ")
	}
	for _, size := range []int{1, 3, 7, 0} {
		equal(t, list(client.ListOptions{Labels: map[string]string{"a'b\"%_": "ü"}, IncludeEnded: true, PageSize: size}), strings.Join(made, " "))
		equal(t, list(client.ListOptions{Labels: map[string]string{"test": "paging", "odd": "true"}, PageSize: size}), made[3]+" "+made[5])
	}
	equal(t, list(client.ListOptions{Labels: map[string]string{"test": "%"}}), "")
	shared.post(t, "SandboxService/ListSandboxes", `{"pageToken": "junk"}`).is(t, 400, "page token")
}

func TestEvents(t *testing.T) {
	sb := sandbox(t)
	run(t, sb, bash("exit 3"))
	must(sb.Spawn(t.Context(), client.Command{Args: []string{"echo", "\x1b[2J"}}))(t)
	story := func() string {
		var lines []string
		for e, err := range sb.Events(t.Context(), 0) {
			check(t, err)
			lines = append(lines, strings.TrimSpace(fmt.Sprint(e.Seq, " ", e.Type, " ", e.Fields["args"], e.Fields["cause"])))
		}
		return strings.Join(lines, "\n")
	}
	testenv.Eventually(t, func() error {
		if !strings.Contains(story(), "8 command.ended") {
			return fmt.Errorf("no end of the detached command in %s", story())
		}
		return nil
	})
	check(t, sb.Delete(t.Context()))
	equal(t, story(), "1 sandbox.created\n2 sandbox.started\n3 command.requested bash -c \"exit 3\"\n4 command.started\n5 command.ended exited\n"+
		"6 command.requested echo \x1b[2J\n7 command.started\n8 command.ended exited\n9 sandbox.ending deleted\n10 sandbox.ended deleted")
}

func TestBadCreatesLeaveNothing(t *testing.T) {
	r := serve(t, "--pool-size=0")
	many := func(n, size int) map[string]string {
		m := map[string]string{}
		for i := range n {
			m[fmt.Sprint("K", i)] = strings.Repeat("v", size)
		}
		return m
	}
	for _, c := range []struct {
		options client.CreateOptions
		reason  client.Reason
		text    []string
	}{
		{client.CreateOptions{Template: "nope"}, client.NotFound, []string{`no template "nope"`, "template ls"}},
		{client.CreateOptions{Template: "../base"}, client.Invalid, nil},
		{client.CreateOptions{Contract: "version: 1\nresources:\n  memroy: 1GiB\n"}, client.Invalid, []string{":3:3:", "memroy", "memory"}},
		{client.CreateOptions{Contract: "resources: {gpus: 1}"}, client.NoGPU, []string{"--gpus"}},
		{client.CreateOptions{Contract: "isolation: vm"}, client.Unsupported, []string{"vm"}},
		{client.CreateOptions{Resources: client.Resources{CPU: -1}}, client.Invalid, []string{"cpu"}},
		{client.CreateOptions{Resources: client.Resources{Memory: 4 << 40}}, client.Unsupported, []string{"ask for less"}},
		{client.CreateOptions{Name: "a b"}, client.Invalid, []string{"letters"}},
		{client.CreateOptions{Name: strings.Repeat("a", 20)}, client.Invalid, []string{"could be an ID"}},
		{client.CreateOptions{Name: strings.Repeat("a", 129)}, client.TooLarge, []string{"128"}},
		{client.CreateOptions{GetOrCreate: true}, client.Invalid, []string{"name"}},
		{client.CreateOptions{Labels: many(65, 1)}, client.TooLarge, []string{"64"}},
		{client.CreateOptions{Labels: many(1, 16385)}, client.TooLarge, []string{"16384"}},
		{client.CreateOptions{Env: many(1025, 1)}, client.TooLarge, []string{"1024"}},
		{client.CreateOptions{Env: many(5, 120<<10)}, client.TooLarge, []string{"524288"}},
		{client.CreateOptions{Env: many(50, 100<<10)}, client.TooLarge, []string{"4194304"}},
		{client.CreateOptions{Env: map[string]string{"A=B": "c"}}, client.Invalid, []string{"'='"}},
		{client.CreateOptions{Timeout: -1}, client.Invalid, []string{"timeout"}},
	} {
		refused(t, second(r.api.Create(t.Context(), c.options)), c.reason, c.text...)
	}
	const create = "SandboxService/CreateSandbox"
	r.post(t, create, `{"template": "nope"}`).is(t, 404, "not_found")
	r.post(t, create, `{"contract": "nope: 1"}`).is(t, 400, "invalid_argument")
	r.post(t, create, `{"resources": {"memory": 1}}`).is(t, 400, "unknown field", "memory")
	r.post(t, create, `{`).is(t, 400)
	equal(t, r.cli(t, "ls", "--all", "--quiet").ok(t), "")
	check(t, r.Holds(0))

	// Right at the limits is fine.
	sb := r.create(t, client.CreateOptions{Name: strings.Repeat("a", 128), Labels: many(64, 16384), Env: many(1024, 500)})
	equal(t, sh(t, sb, "echo ${#K1023}"), "500")
}

func TestDamagedTemplate(t *testing.T) {
	r := serve(t, "--pool-size=0")
	r.cli(t, "template", "import", "tools", saveImage(t, nil, toolsLayer(t))).ok(t)
	blob := filepath.Join(r.Dir, "blobs", "sha256", strings.TrimPrefix(must(r.api.Template(t.Context(), "tools"))(t).Digest, "sha256:"))
	check(t, os.Chmod(blob, 0o600))
	check(t, os.WriteFile(blob, make([]byte, 1<<20), 0o600))
	r.cli(t, "run", "--template", "tools", "--", "true").fails(t, 125, "damaged", "import it again")
	check(t, r.Holds(0))

	r.cli(t, "template", "import", "tools", saveImage(t, nil, toolsLayer(t))).ok(t)
	r.cli(t, "run", "--template", "tools", "--", "sh", "-c", ":").ok(t)
}
