package e2e

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/api/e2b"
	"github.com/forkpen/forkpen/internal/ident"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
)

// An estate is one thing of each kind that a tenant can have, by ID or name.
type estate map[string]string

// furnish gives a tenant one thing of each kind. All that has a name has mark in it.
func (r *rig) furnish(t *testing.T, h holder, mark string) estate {
	t.Helper()
	ctx, c := t.Context(), h.Client
	var secret struct{ SecretID string } // with no hosts, so that it is one key's own
	made := route{method: "POST", path: "/secrets", body: `{"name": "` + mark + `-secret", "value": "value"}`}.call(t, r, h.Secret, nil)
	check(t, json.Unmarshal([]byte(made[4:]), &secret))
	sb := must(c.Create(ctx, client.CreateOptions{Name: mark + "-box", Labels: map[string]string{"of": mark}, Contract: heldBy("routes.test")}))(t)
	ended := must(c.Create(ctx, client.CreateOptions{Contract: "evidence: {artifacts: [/home/user/kept]}"}))(t)
	sh(t, ended, "echo content of "+mark+" > kept")
	check(t, ended.Delete(ctx))
	sh(t, sb, "echo content of "+mark+" > file")
	e := estate{
		"sandbox": sb.ID, "sandbox name": sb.Name, "ended": ended.ID, "tenant": must(c.Tenant(ctx, ""))(t).Name,
		"snapshot":    must(sb.Snapshot(ctx, client.SnapshotOptions{Name: mark + "-snap", FilesOnly: true}))(t).ID,
		"volume":      must(c.CreateVolume(ctx, mark+"-volume", client.VolumeOptions{Size: 32 << 20}))(t).ID,
		"secret":      secret.SecretID,
		"secret name": mark + "-secret",
		"contract":    must(c.SaveContract(ctx, mark+"-contract", "{}"))(t).Name,
		"key":         must(c.CreateKey(ctx, client.KeyOptions{Name: mark}))(t).ID,
		"halt":        must(c.Halt(ctx, client.ScopeLabel, "none="+mark, ""))(t).ID,
		"webhook":     must(c.CreateWebhook(ctx, "https://hook.test/"+mark, "none"))(t).ID,
		"template":    mark + "-template",
	}
	e["build"] = must(c.BuildTemplate(ctx, e["template"], client.BuildOptions{Dockerfile: []byte("FROM base\nENV OF=" + mark)}))(t).Build
	e["job"] = must(c.CreateJob(ctx, &client.JobSettings{Name: mark + "-job", Attempts: 1}, func(w *client.JobWriter) error {
		verifier := &pb.Phase{Command: &pb.CommandSpec{Args: []string{"true"}}}
		return w.AddTask(&client.Task{Name: mark, Environment: &pb.Environment{From: &pb.Environment_Template{Template: "base"}}, Steps: []*pb.Step{{Verifier: verifier}}})
	}))(t).Job.Id
	e["job name"] = awaitJob(t, c, e["job"], func(j *client.Job) bool { return j.State == "done" }).Settings.Name
	e["episode"] = must(c.Reset(ctx, e["job"], "", 0))(t).ID
	must(sb.Spawn(ctx, bash("curl -s http://routes.test/"+mark)))(t)
	e["approval"] = awaitApproval(t, c, sb).ID
	return e
}

// nowhere returns the like of e, with things that nobody has.
func (e estate) nowhere() estate {
	none := estate{}
	for kind, id := range e {
		none[kind] = regexp.MustCompile(`[a-f0-9]`).ReplaceAllLiteralString(id, "a")
		if prefix, rest, ok := strings.Cut(id, "_"); ok && ident.Valid(rest) {
			none[kind] = prefix + "_" + ident.New()
		} else if ident.Valid(id) {
			none[kind] = ident.New()
		}
	}
	return none
}

// A route is one call of either API. Its text has <KIND> wherever it names a thing.
type route struct {
	name, method, path, body string
	stream                   bool
}

var slot = regexp.MustCompile(`<([a-z ]+)>`)

// fields has, by name, what a request needs to get as far as its look-ups. A service or a call may come before a name.
var fields = map[string]string{
	"sandbox": `"<sandbox>"`, "snapshot": `"<snapshot>"`, "volume": `"<volume>"`, "secret": `"<secret>"`, "key": `"<key>"`, "template": `"<template>"`,
	"build": `"<build>"`, "contract_name": `"<contract>"`, "location": `{"sandbox": "<sandbox>", "path": "file"}`,
	"program": `{"sandbox": "<sandbox>", "code": "1"}`, "job": `"<job>"`, "episode": `"<episode>"`, "trial": `1`,
	"KeyService.id": `"<key>"`, "HaltService.id": `"<halt>"`, "ApprovalService.id": `"<approval>"`, "WebhookService.id": `"<webhook>"`,
	"TenantService.name": `"<tenant>"`, "ContractService.name": `"<contract>"`, "TemplateService.name": `"<template>"`,
	"GetReceipt.sandbox": `"<ended>"`, "ListArtifacts.sandbox": `"<ended>"`, "ReadArtifact.sandbox": `"<ended>"`, "DeleteArtifacts.sandbox": `"<ended>"`,
	"Halt.value": `"<sandbox>"`, "SaveContract.name": `"new"`, "StartBuild.template": `"new"`, "SetSecret.secret": `"new"`,
	"CreateSandbox.snapshot": "", "CreateSandbox.contract_name": "", "CreateSandbox.template": "",

	"spec": `{"args": ["true"]}`, "command": `1`, "signal": `9`, "port": `80`, "MoveFile.to": `"moved"`, "path": `"/home/user/kept"`, "code": `"1"`, "context": `"c"`,
	"decision": `"once"`, "DecideApproval.path": "", "scope": `"sandbox"`, "tags": `["tag"]`, "service": `{"name": "s", "command": "true"}`, "timeout": `"60s"`,
	"ResizeTerminal.size": `{"cols": 80, "rows": 24}`, "SupervisorService.name": `"s"`, "CreateVolume.name": `"new"`, "SetSecret.value": `"value"`,
	"SetSecret.hosts": `["routes.test"]`, "url": `"https://hook.test"`, "SaveContract.contract": `"{}"`, "CheckContract.contract": `"{}"`, "ExplainContract.contract": `"{}"`,
	"SetBudget.contract": `"budget: {forks: 1}"`, "UpdateNetwork.allow": `["routes.test"]`, "dockerfile": `{"text": "RlJPTSBiYXNl"}`,
	"digest": `"sha256:` + strings.Repeat("0", 64) + `"`, "digests": `["sha256:` + strings.Repeat("0", 64) + `"]`,
}

func nativeRoutes() (routes []route) {
	protoregistry.GlobalFiles.RangeFilesByPackage("forkpen.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for i := range service.Methods().Len() {
				m := service.Methods().Get(i)
				var body []string
				for i := range m.Input().Fields().Len() {
					name := string(m.Input().Fields().Get(i).Name())
					for _, key := range []string{string(m.Name()) + "." + name, string(service.Name()) + "." + name, name} {
						if value, ok := fields[key]; ok {
							if value != "" {
								body = append(body, fmt.Sprintf("%q: %s", name, value))
							}
							break
						}
					}
				}
				r := route{string(m.Name()), "POST", fmt.Sprintf("/%s/%s", service.FullName(), m.Name()), "{" + strings.Join(body, ", ") + "}", m.IsStreamingClient() || m.IsStreamingServer()}
				routes = append(routes, r)
				add := func(body string) { routes = append(routes, route{r.name, r.method, r.path, body, r.stream}) }
				switch {
				case service.Name() == "FileService" && r.name != "WatchFiles":
					add(strings.ReplaceAll(r.body, "sandbox", "volume"))
				case r.name == "GetSandbox":
					add(`{"sandbox": "<sandbox name>"}`)
				case r.name == "GetJob":
					add(`{"job": "<job name>"}`)
				case r.name == "Halt":
					add(`{"scope": "key", "value": "<key>"}`)
				case r.name == "CreateSandbox":
					for _, body := range []string{
						`{"snapshot": "<snapshot>"}`, `{"contract_name": "<contract>"}`, `{"template": "<template>"}`,
						`{"contract": "mounts: [{volume: <volume>, path: /v}]"}`, `{"contract": "secrets: [{name: <secret name>, env: S, hosts: [routes.test]}]"}`,
					} {
						add(body)
					}
				}
			}
		}
		return true
	})
	return routes
}

func e2bRoutes() (routes []route) {
	bodies := map[string][]string{
		"POST /sandboxes": {`{"templateID": "<template>"}`, `{"templateID": "<snapshot>"}`}, "POST /v2/sandboxes": {`{"templateID": "<template>"}`},
		"POST /templates/tags": {`{"target": "<template>", "tags": ["tag"]}`}, "DELETE /templates/tags": {`{"name": "<template>", "tags": ["tag"]}`},
		"POST /v3/templates": {`{"name": "new"}`}, "POST /volumes": {`{"name": "new"}`}, "POST /secrets": {`{"name": "new", "value": "value"}`},
		"POST /secrets/{secret}": {`{"value": "value"}`}, "PUT /sandboxes/{id}/network": {`{}`}, "POST /sandboxes/{id}/pause": {`{}`},
		"PATCH /templates/{template}": {`{"public": false}`}, "PATCH /v2/templates/{template}": {`{"public": false}`},
		"POST /v2/templates/{template}/builds/{build}": {`{"fromTemplate": "base"}`},
	}
	// A build is found by its ID alone, and an upload by its hash.
	slots := strings.NewReplacer("{id}", "<sandbox>", "{what}", "tags", "{hash}", strings.Repeat("0", 64), "{template}/files", "unread/files", "{template}/builds", "unread/builds", "{", "<", "}", ">", "/sandboxes/metrics", "/sandboxes/metrics?sandbox_ids=<sandbox>")
	for _, pattern := range e2b.Routes() {
		method, path, _ := strings.Cut(pattern, " ")
		if bodies[pattern] == nil {
			bodies[pattern] = []string{map[bool]string{true: `{"timeout": 60}`}[method == "POST"]}
		}
		for _, body := range bodies[pattern] {
			routes = append(routes, route{name: pattern, method: method, path: slots.Replace(path), body: body})
		}
	}
	return routes
}

var cleartextHTTP2 = func() *http.Transport {
	t := &http.Transport{Protocols: &http.Protocols{}}
	t.Protocols.SetUnencryptedHTTP2(true)
	return t
}()

// call returns the status and the body of a reply, as one text.
func (c route) call(t *testing.T, r *rig, key string, things estate) string {
	t.Helper()
	fill := func(text string) string {
		return slot.ReplaceAllStringFunc(text, func(s string) string { return things[s[1:len(s)-1]] })
	}
	body, kind := []byte(fill(c.body)), "application/json"
	if c.stream {
		body, kind = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))), body...), "application/connect+json"
	}
	req := must(http.NewRequestWithContext(t.Context(), c.method, r.server.URL+fill(c.path), bytes.NewReader(body)))(t)
	req.Header = http.Header{"Content-Type": {kind}, "Authorization": {"Bearer " + key}, "X-Api-Key": {key}}
	res, err := cleartextHTTP2.RoundTrip(req)
	check(t, err)
	defer res.Body.Close()
	text := fmt.Sprint(res.StatusCode, " ")
	if c.name == "SignIn" && res.StatusCode == http.StatusOK { // its stream stays open until the link is used
		head := must(io.ReadAll(io.LimitReader(res.Body, 5)))(t)
		return text + string(must(io.ReadAll(io.LimitReader(res.Body, int64(binary.BigEndian.Uint32(head[1:])))))(t))
	}
	data := must(io.ReadAll(res.Body))(t)
	for c.stream && len(data) >= 5 && res.StatusCode == http.StatusOK {
		end := 5 + binary.BigEndian.Uint32(data[1:])
		text, data = text+string(data[5:end]), data[end:]
	}
	return text + string(data)
}

func isDenied(reply string) bool {
	return strings.HasPrefix(reply, "403 ") || strings.Contains(reply, `"permission_denied"`)
}

func isMissing(reply string) bool {
	return strings.HasPrefix(reply, "404 ") || strings.Contains(reply, `"not_found"`) || strings.Contains(reply, "there is no secret")
}

// least returns the roles that may make a call. A call that is not named here takes the role run, so a new one fails until it is placed.
func (c route) least() []client.Role {
	among := func(names string) bool { return slices.Contains(strings.Fields(names), c.name) }
	switch {
	case among("SetTenant ListTenants EraseTenant Shutdown GetDiskUse Collect Backup ListNodes DrainNode ForgetNode"):
		return nil
	case among("SaveContract DeleteContract CreateWebhook ListWebhooks DeleteWebhook LiftHalt GetKey RotateKey DeleteKey GrantSecret DeleteSecret"):
		return []client.Role{client.RoleAdmin}
	case c.name == "POST /secrets/{secret}" || c.name == "DELETE /secrets/{secret}" || c.name == "Halt" && strings.Contains(c.body, "<key>"):
		return []client.Role{client.RoleAdmin} // for what another key has made
	case among("GetApproval DecideApproval"):
		return []client.Role{client.RoleAdmin, client.RoleApprove}
	case c.method == "GET" && !strings.Contains(c.name, "/files/"), among(`GetSandbox ListSandboxes ListEvents ListLoads GetSnapshot ListSnapshots GetVolume ListVolumes
		ListServices ListDecisions LearnContract ListSecrets GetTemplate ListTemplates FollowBuild ListBuilds GetStatus GetTenant ListKeys ListHalts GetContract ListContracts
		CheckContract ListApprovals StreamEvents GetReceipt GetPublicKey ListArtifacts ReadArtifact GetUsage GetJob ListJobs FollowJob GetTrial ReadTrial
		ListTrials GetRewards ListSamples ExplainContract VerifyReceipt SignIn`):
		return []client.Role{client.RoleAdmin, client.RoleRun, client.RoleRead, client.RoleApprove}
	}
	return []client.Role{client.RoleAdmin, client.RoleRun}
}

// account returns all that a tenant's admin can see of its things, but for what time alone changes.
func account(t *testing.T, c *client.Client, e estate) string {
	t.Helper()
	ctx := t.Context()
	sb, ended := must(c.Get(ctx, e["sandbox"]))(t), must(c.Get(ctx, e["ended"]))(t)
	return string(must(json.Marshal([]any{
		sb, eventsOf(t, sb), must(ended.Artifacts(ctx))(t), must(c.Snapshot(ctx, e["snapshot"]))(t), must(c.Volumes(ctx))(t), must(c.Secrets(ctx))(t), must(c.Contracts(ctx))(t),
		must(c.Keys(ctx))(t), must(c.Halts(ctx))(t), len(must(c.Webhooks(ctx))(t)), must(c.Templates(ctx))(t), must(c.Approvals(ctx, client.ApprovalOptions{}))(t),
		must(c.Jobs(ctx))(t),
	}))(t))
}

func TestEveryRoute(t *testing.T) {
	r := online(t, "--pool-size=0")
	owner, stranger := r.tenant(t, "theirs", client.TenantOptions{}), r.tenant(t, "other", client.TenantOptions{})
	theirs, own := r.furnish(t, owner, "theirs"), r.furnish(t, stranger, "other")
	keys := map[client.Role]string{}
	for _, role := range []client.Role{client.RoleRun, client.RoleRead, client.RoleApprove} {
		keys[role] = r.below(t, owner, client.KeyOptions{Role: role}).Secret
	}
	confined := r.below(t, owner, client.KeyOptions{Quota: client.Holdings{Sandboxes: 1}})
	routes, none, before := append(nativeRoutes(), e2bRoutes()...), theirs.nowhere(), account(t, owner.Client, theirs)
	if len(routes) < 150 {
		t.Fatalf("only %d routes were found", len(routes))
	}

	// hides puts each of a route's things in turn among those of base, and wants the reply that a missing one gets.
	hides := func(t *testing.T, c route, key string, base estate, kinds ...string) {
		for _, m := range slot.FindAllStringSubmatch(c.path+c.body, -1) {
			kind, with := m[1], maps.Clone(base)
			if len(kinds) > 0 && !slices.Contains(kinds, kind) {
				continue
			}
			with[kind] = theirs[kind]
			got := c.call(t, r, key, with)
			with[kind] = none[kind]
			want := c.call(t, r, key, with)
			if got = strings.ReplaceAll(got, theirs[kind], none[kind]); got != want {
				t.Errorf("%s %s: their %s gives %s\nand a missing one %s", c.name, c.body, kind, got, want)
			}
			// Or else the request may have been turned away before any look-up.
			if empty := regexp.MustCompile(`^200 (\{\}|\{"sandboxes":\{\}\})\s*$`); !isMissing(want) && !empty.MatchString(want) && c.least() != nil {
				t.Errorf("%s %s: a missing %s gives %s", c.name, c.body, kind, want)
			}
		}
	}
	t.Run("another tenant", func(t *testing.T) {
		for _, c := range routes {
			if hides(t, c, stranger.Secret, own); slot.MatchString(c.path + c.body) {
				if !strings.HasPrefix(c.name, "List") && c.name != "GetUsage" {
					continue
				}
				c.body = "{}"
			} else if !slices.Contains(c.least(), client.RoleRead) && c.name != "ListWebhooks" {
				continue
			}
			got := c.call(t, r, stranger.Secret, own)
			for kind, id := range theirs {
				if strings.Contains(got, id) {
					t.Errorf("%s shows their %s: %s", c.name, kind, got)
				}
			}
		}
	})
	t.Run("a confined key", func(t *testing.T) {
		for _, c := range routes {
			if slices.Contains(c.least(), client.RoleRun) {
				hides(t, c, confined.Secret, theirs, "sandbox", "sandbox name", "ended", "job", "job name", "episode")
			}
		}
	})
	t.Run("lesser roles", func(t *testing.T) {
		var tokens struct{ EnvdAccessToken, Token string }
		for _, path := range []string{"/sandboxes/<sandbox>", "/volumes/<volume>"} {
			check(t, json.Unmarshal([]byte(route{method: "GET", path: path}.call(t, r, owner.Secret, theirs)[4:]), &tokens))
		}
		if tokens.EnvdAccessToken == "" || tokens.Token == "" {
			t.Fatalf("an admin gets the tokens %+v", tokens)
		}
		for _, c := range routes {
			may := c.least()
			if got := c.call(t, r, "e2b_"+strings.Repeat("0", 40), theirs); !strings.HasPrefix(got, "401 ") && !strings.Contains(got, `"unauthenticated"`) {
				t.Errorf("%s takes a wrong key: %s", c.name, got)
			} else if may == nil && !isDenied(c.call(t, r, owner.Secret, theirs)) {
				t.Errorf("%s takes an admin key", c.name)
			}
			for role, key := range keys {
				if !slices.Contains(may, role) {
					// Keys that a caller does not manage are hidden from it.
					if got := c.call(t, r, key, theirs); !isDenied(got) && (!isMissing(got) || !strings.Contains(c.body, "<key>")) {
						t.Errorf("%s %s takes the role %s: %s", c.name, c.body, role, got)
					}
				} else if role != client.RoleRun && len(may) == 4 {
					if got := c.call(t, r, key, theirs); !strings.HasPrefix(got, "200 ") || isDenied(got) || strings.Contains(got, tokens.EnvdAccessToken) || strings.Contains(got, tokens.Token) || strings.Contains(got, `Token":"`) {
						t.Errorf("%s gives the role %s %s", c.name, role, got)
					}
				}
			}
		}
	})
	t.Run("ports", func(t *testing.T) {
		open := func(key, id string) string {
			res := send(t, "GET", r.server.URL+"/", nil, "E2b-Sandbox-Id", id, "E2b-Sandbox-Port", "8000", "Authorization", "Bearer "+key, "X-Api-Key", key)
			return fmt.Sprint(res.StatusCode, strings.ReplaceAll(res.body, id, ""))
		}
		for _, key := range []string{stranger.Secret, confined.Secret, keys[client.RoleRead], keys[client.RoleApprove]} {
			equal(t, open(key, theirs["sandbox"]), open("", theirs["sandbox"]))
		}
	})
	equal(t, account(t, owner.Client, theirs), before)
}
