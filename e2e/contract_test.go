package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/contract"
	"github.com/forkpen/forkpen/internal/contract/shapes"
	"github.com/forkpen/forkpen/internal/testenv"
)

func contractFile(t *testing.T, text string) string {
	t.Helper()
	return writeFile(t, filepath.Join(t.TempDir(), "contract.yaml"), text)
}

// cliIn is cli in another working directory.
func (r *rig) cliIn(t *testing.T, dir string, args ...string) outcome {
	t.Helper()
	cmd := r.Command(args...)
	cmd.Dir = dir
	return finish(t, cmd)
}

// termsOf returns a sandbox's contract as it is now, and its revision.
func (r *rig) termsOf(t *testing.T, id string) (contract.Contract, int64) {
	t.Helper()
	sb := must(r.api.Get(t.Context(), id))(t)
	return must(contract.Parse("", sb.Contract))(t), sb.ContractRevision
}

// saysNo checks the answer of check or diff that fails a CI job.
func (o outcome) saysNo(t *testing.T, parts ...string) {
	t.Helper()
	equal(t, o.status, 1)
	contains(t, o.stdout+o.stderr, parts...)
}

func TestContractFilesNeedNoServer(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	command := func(args ...string) outcome { return r.cliIn(t, dir, append([]string{"contract"}, args...)...) }
	equal(t, command("init").ok(t), "contract.yaml")
	first, _, _ := strings.Cut(readFile(t, dir, "contract.yaml"), "\n")
	schema := strings.TrimPrefix(first, "# yaml-language-server: $schema=")
	equal(t, readFile(t, dir, schema), command("schema").stdout)

	writeFile(t, filepath.Join(dir, schema), "mine")
	command("init", "eval").fails(t, 125, "contract.yaml is there already", "--out")
	command("init", "pr-validation", "--out", "ci.yaml").fails(t, 0, "is not this version's schema")
	equal(t, readFile(t, dir, schema), "mine")
	contains(t, readFile(t, dir, "contract.yaml"), "name: script")
	command("init", "evil").fails(t, 125, "no shape", "coding-agent")

	contains(t, command("explain", "ci.yaml").ok(t), "What it can reach", "the preset pip, with GET or HEAD", "deleted 20m after")
	contains(t, command("explain", "--json", contractFile(t, "network: {mode: open}")).ok(t), `"topic":"stops"`, `"risk":"open_network","keys":["network.mode"]`)
	command("explain", contractFile(t, "budget: {tim: 1m}")).fails(t, 125, "contract.yaml:1:10", `"time"`)

	command("diff", "contract.yaml", "ci.yaml").saysNo(t, "wider     budget.time: 5m -> 20m", "with GET,HEAD pip", "narrower  evidence.executions", "changed   name")
	equal(t, command("diff", "--json", "ci.yaml", "ci.yaml").ok(t), `{"wider":[],"narrower":[],"changed":[]}`)
	four, none := contractFile(t, "resources: {cpu: 4}"), contractFile(t, "{}")
	equal(t, command("diff", four, none).ok(t), "narrower  resources.cpu: 4 -> 2")
	command("diff", "--ceilings", four, none).saysNo(t, "4 -> not limited")
	command("diff", four, "missing.yaml").fails(t, 125, "missing.yaml")
	piped := r.Command("contract", "diff", "-", filepath.Join(dir, "ci.yaml"))
	piped.Stdin = strings.NewReader(command("init", "pr-validation", "--out", "-").stdout)
	equal(t, finish(t, piped).ok(t), "")

	equal(t, r.Log(), "")
}

func TestSavedContracts(t *testing.T) {
	r, dir := serve(t, "--pool-size=0"), t.TempDir()
	file := contractFile(t, "{resources: {cpu: 2, memory: 256MiB}, network: {allow: [a.test]}, evidence: {artifacts: [/a], diff: true}}")
	equal(t, r.cli(t, "contract", "save", "ci", contractFile(t, "{}")).ok(t), "ci@1")
	equal(t, r.cli(t, "contract", "save", "ci", file).ok(t), "ci@2")
	r.cli(t, "contract", "save", file, "ci").fails(t, 125, "give the NAME first")
	refused(t, second(r.server.Client.SaveContract(t.Context(), "bad", "budget: {tim: 1m}")), client.Invalid, `"tim"`)
	refused(t, second(r.server.Client.SaveContract(t.Context(), "bad", "network: {proxy: {url: 'http://p.test:1', password: p}}")), client.Invalid, "password")
	r.server.Stop(syscall.SIGKILL)
	check(t, r.start("--pool-size=0"))
	equal(t, strings.Join(strings.Fields(r.cli(t, "contract", "ls").ok(t))[4:6], " "), "ci 2")
	equal(t, r.cli(t, "contract", "diff", "--ceilings", file, contractFile(t, r.cli(t, "contract", "get", "ci").ok(t))).ok(t), "")
	contains(t, r.cli(t, "__complete", "run", "--contract", "c").ok(t), "ci\n")
	contains(t, r.cli(t, "__complete", "run", "--net", "").ok(t), "ask\n")

	// A file of the same name is not read, and flags add to a saved contract as they do to a file.
	writeFile(t, filepath.Join(dir, "ci"), "network: {mode: open}")
	id := r.cliIn(t, dir, "create", "--name", "work", "--contract", "ci", "--allow", "b.test", "--artifact", "/b/**", "--diff=false", "--executions",
		"--cpu-time", "1m", "--egress", "1MiB", "--forks", "0", "--cost", "$1.50").ok(t)
	terms, _ := r.termsOf(t, id)
	contains(t, string(terms.JSON()), `"memory":"256MiB"`, `"mode":"closed","allow":[{"host":"a.test"},{"host":"b.test"}]`,
		`"budget":{"cpu_time":"1m","egress":"1MiB","forks":0,"cost":1.5},"evidence":{"artifacts":["/a","/b/**"],"executions":true}`)
	r.cli(t, "contract", "diff", "ci", "sandbox:work").saysNo(t, "with b.test")
	r.cli(t, "contract", "explain", "work").fails(t, 125, "write sandbox:work")
	r.cli(t, "create", "--forks", "-1").fails(t, 125, "--forks", "0 to")
	r.cli(t, "create", "--artifact", "out/*").fails(t, 125, "absolute")

	sb := r.create(t, client.CreateOptions{ContractName: "ci", Contract: "resources: {cpu: 1}"})
	equal(t, sb.Resources, client.Resources{CPU: 1, Memory: 256 << 20, Disk: 5 << 30, Processes: 1024})
	equal(t, sb.Creator, must(r.api.Keys(t.Context()))(t)[0].ID)

	r.cli(t, "contract", "rm", "ci").ok(t)
	r.cli(t, "contract", "rm", "ci").fails(t, 125, `no saved contract "ci"`)
	r.cliIn(t, dir, "run", "--contract", "ci", "true").fails(t, 125, "no saved contract", "write ./ci")
	refused(t, second(r.api.Create(t.Context(), client.CreateOptions{ContractName: "ci"})), client.NotFound)
	contains(t, r.cli(t, "contract", "explain", "sandbox:"+sb.ID).ok(t), "a.test")
	equal(t, r.cli(t, "contract", "ls", "--json").ok(t), "[]")
}

func TestBuildTakesASavedContract(t *testing.T) {
	r := online(t, "--pool-size=0")
	must(r.server.Client.SaveContract(t.Context(), "builds", "network: {allow: [a.test]}"))(t)
	r.build(t, "app", "FROM base\nRUN curl -sf http://a.test && ! curl -sf http://b.test\n", "--contract", "builds").ok(t)
}

func TestEveryShapeRuns(t *testing.T) {
	t.Parallel()
	r := serve(t, "--pool-size=0", "--preset=pip=https://pip.test/simple")
	production := contractFile(t, must(shapes.Find("production"))(t).Text)
	r.cli(t, "contract", "check", production).saysNo(t, "would be refused", `"api"`)
	must(r.api.SetSecret(t.Context(), "api", "a-secret-value", "api.example.com"))(t)
	must(r.api.SetSecret(t.Context(), "anthropic", "a-secret-value", "api.anthropic.com"))(t)
	for _, s := range shapes.All() {
		file := contractFile(t, s.Text)
		contains(t, r.cli(t, "contract", "check", file).ok(t), "would honour it")
		equal(t, r.cli(t, "run", "--contract", file, "echo", s.Name).ok(t), s.Name)
	}
}

func TestCheckNamesEveryProblem(t *testing.T) {
	checked := func(text string, flags ...string) outcome {
		return shared.cli(t, append([]string{"contract", "check", contractFile(t, text)}, flags...)...)
	}
	checked("{template: missing, resources: {memory: 4TiB}, mounts: [{volume: absent, path: /a}, {host: /etc, path: /b}], secrets: [unset]}").
		saysNo(t, `"missing"`, "resources.memory", `"absent"`, "/etc", `"unset"`)
	checked("isolation: vm", "--json").saysNo(t, `"ok":false`, "isolation: vm needs")
	contains(t, checked("{}", "--json").ok(t), `"ok":true`, `"effective":{"version":1,"template":"base"`)
	shared.cli(t, "contract", "check", "missing.yaml").fails(t, 125, "missing.yaml")
}

func TestTheServersCeilingBindsEveryWayIn(t *testing.T) {
	r := online(t, "--pool-size=0")
	large := r.create(t, client.CreateOptions{Resources: client.Resources{CPU: 2}})
	must(large.Snapshot(t.Context(), client.SnapshotOptions{Name: "large"}))(t)
	open := r.create(t, client.CreateOptions{Contract: "{resources: {cpu: 1}, network: {mode: open}}"})
	must(open.Snapshot(t.Context(), client.SnapshotOptions{Name: "open"}))(t)
	r.server.Stop(syscall.SIGTERM)
	check(t, r.startOnline("--pool-size=0", "--ceiling="+contractFile(t, `
resources: {cpu: 1}
network: {allow: [inside.test]}
budget: {time: 1h, forks: 2}
evidence: {diff: true}`)))
	const ceiling = "ceiling of the server"

	for key, text := range map[string]string{
		"resources.cpu": "resources: {cpu: 2}", "network.mode": "network: {mode: ask}", "network.allow": "network: {allow: [outside.test]}",
		"budget.time": "budget: {time: 2h}", "budget.forks": "budget: {forks: 3}", "ingress.access": "ingress: {access: public}",
	} {
		r.cli(t, "contract", "check", contractFile(t, text)).saysNo(t, key, ceiling)
		refused(t, second(r.api.Create(t.Context(), client.CreateOptions{Contract: text})), client.Denied, key, ceiling)
	}

	// What check promises is what a create gets.
	const modest = "network: {allow: [GET inside.test]}"
	contains(t, r.cli(t, "contract", "check", contractFile(t, modest)).ok(t), "of the server", "resources.cpu: 2 -> 1", "budget.time: not limited -> 1h", "evidence.diff: false -> true")
	sb := r.create(t, client.CreateOptions{Contract: modest})
	equal(t, string(sb.Contract), string(must(r.api.CheckContract(t.Context(), modest))(t).Effective))
	r.cli(t, "budget", sb.ID, "--time", "2h").fails(t, 125, "budget.time", ceiling)
	r.cli(t, "net", "allow", sb.ID, "outside.test").fails(t, 125, "network.allow", ceiling)

	// Code for E2B gets what the ceiling allows, and is refused what it asks for by name.
	contains(t, r.sdk(t, `
		const sbx = await Sandbox.create('base')
		const status = async host => (await sbx.commands.run('curl -s -o /dev/null -w %{http_code} http://' + host + '; true')).stdout
		console.log(await status('inside.test'), await status('outside.test'), (await sbx.getInfo()).cpuCount)
		await Sandbox.create('base', { network: { allowOut: ['outside.test'], denyOut: ['0.0.0.0/0'] } }).catch(e => console.log(e.message))`),
		"200 403 1\n", "network.allow", ceiling)

	// What was made before the ceiling is no way round it.
	refused(t, second(large.Fork(t.Context(), client.ForkOptions{})), client.Denied, "resources.cpu", ceiling)
	refused(t, second(r.api.Create(t.Context(), client.CreateOptions{Snapshot: "large"})), client.Denied, "resources.cpu", ceiling)
	refused(t, large.Rollback(t.Context(), client.RollbackOptions{Snapshot: "large"}), client.Denied, "resources.cpu", ceiling)
	refused(t, second(r.api.Create(t.Context(), client.CreateOptions{Snapshot: "open"})), client.Denied, "network.mode", ceiling)
	check(t, open.Rollback(t.Context(), client.RollbackOptions{Snapshot: "open"}))
	contains(t, curl(t, open, "http://outside.test"), "policy refused")
	contains(t, curl(t, open, "http://inside.test"), "GET inside.test")
	untouched(t, "outside.test")
}

// burn has the rig's only guest use so much CPU time, by the host's count. The guest's own includes its waits for a core.
func (r *rig) burn(t *testing.T, sb *client.Sandbox, seconds float64) {
	t.Helper()
	used := func() float64 { return must(r.Cgroup().CPU())(t).Seconds() }
	for goal := used() + seconds; seconds > 0; seconds = goal - used() {
		sh(t, sb, fmt.Sprintf("python -c 'import time\nwhile time.process_time() < %v: sum(range(10**5))'", seconds))
	}
}

func sendOut(size string) string {
	return "head -c " + size + " /dev/zero | curl -sSf --data-binary @- http://budget.test/sum"
}

func TestBudgetsStopASandbox(t *testing.T) {
	shared.cli(t, "run", "--cpu-time", "1s", "sh", "-c", "while :; do :; done").fails(t, 137, "budget.cpu_time of 1s")
	shared.cli(t, "run", "--time", "1s", "sleep", "60").fails(t, 124, "time budget of 1s")

	costly := shared.create(t, client.CreateOptions{Contract: "budget: {cost: 0.00003}"})
	contains(t, shared.awaitEnd(t, costly.ID, client.BudgetSpent).CauseDetail, "budget.cost of $0.00003")
	refused(t, second(costly.SetBudget(t.Context(), client.BudgetChange{Cost: 1})), client.SandboxEnded)

	// What it receives does not count, and it cannot send past the limit while it waits to be ended.
	loud := shared.create(t, client.CreateOptions{Contract: "{budget: {egress: 1MiB}, network: {allow: [budget.test]}}"})
	sh(t, loud, "curl -sSf -o /dev/null http://budget.test/bytes/5000000")
	equal(t, run(t, loud, bash(sendOut("50M")+"; sleep 60")).Cause, client.BudgetSpent)
	contains(t, shared.awaitEnd(t, loud.ID, client.BudgetSpent).CauseDetail, "budget.egress of 1MiB")
	sent, _, err := loud.Traffic(t.Context())
	check(t, err)
	equal(t, sent, 1<<20)
}

func TestForksAreCountedForTheWholeFamily(t *testing.T) {
	fork := func(sb *client.Sandbox, count int) ([]*client.Sandbox, error) {
		return sb.Fork(t.Context(), client.ForkOptions{Count: count})
	}
	sb := shared.create(t, client.CreateOptions{Contract: "budget: {forks: 0}"})
	refused(t, second(fork(sb, 1)), client.OverBudget, "budget.forks is 0")
	shared.cli(t, "budget", sb.ID, "--forks", "2").ok(t)
	refused(t, second(fork(sb, 3)), client.OverBudget, "budget.forks is 2")
	child := must(fork(sb, 1))(t)[0]
	check(t, must(fork(child, 1))(t)[0].Delete(t.Context()))
	refused(t, second(fork(child, 1)), client.OverBudget)
	check(t, child.Delete(t.Context()))
	refused(t, second(fork(sb, 1)), client.OverBudget)
}

func TestALiveBudgetIsANewRevision(t *testing.T) {
	sb := shared.create(t, client.CreateOptions{Contract: "{state: {disk: durable}, network: {allow: [budget.test]}}"})
	equal(t, sb.ContractRevision, 1)
	contains(t, strings.Join(strings.Fields(shared.cli(t, "budget", sb.ID, "--time", "1h", "--cost", "2").ok(t)), " "), "time 1h", "egress - 0 B", "cost $2.00 $0.0")
	contains(t, shared.cli(t, "budget", sb.ID, "--json").ok(t), `{"sandbox":"`+sb.ID+`","contract_revision":2,"budget":{"time":"1h","cost":2},"used":{`, `"creations":1`)
	refused(t, second(sb.SetBudget(t.Context(), client.BudgetChange{})), client.Invalid)
	refused(t, second(sb.SetBudget(t.Context(), client.BudgetChange{Egress: 1})), client.Invalid, "budget.egress")
	hour := must(shared.api.Get(t.Context(), sb.ID))(t).Deadline
	equal(t, must(sb.SetBudget(t.Context(), client.BudgetChange{Time: 2 * time.Hour}))(t).Deadline.Sub(hour), time.Hour)

	// A workspace is stopped, keeps its files, and wakes only once its budget is raised.
	sh(t, sb, "echo kept > file; "+sendOut("100K"))
	equal(t, must(sb.SetBudget(t.Context(), client.BudgetChange{Egress: 50 << 10}))(t).ContractRevision, 4)
	shared.awaitState(t, sb, client.Stopped)
	refused(t, second(sb.Run(t.Context(), bash("true"))), client.OverBudget, "budget.egress")
	shared.cli(t, "budget", sb.ID, "--egress", "1MiB").ok(t)
	sh(t, sb, "grep kept file && "+sendOut("100K"))
	contains(t, events(t, sb), "budget.changed", "revision:5", "cause:over_budget")

	shared.cli(t, "budget", sb.ID, "--time", "1s").ok(t)
	shared.awaitEnd(t, sb.ID, client.TimedOut)
}

func TestSpentBudgetsAreNeverRewound(t *testing.T) {
	r := online(t, "--pool-size=0")
	restart := func() {
		r.server.Stop(syscall.SIGTERM)
		check(t, r.startOnline("--pool-size=0"))
	}
	// disturb uses some of a budget before each thing that might lose the count.
	disturb := func(text string, use func(*client.Sandbox)) *client.Sandbox {
		sb := r.create(t, client.CreateOptions{Contract: text})
		must(sb.Snapshot(t.Context(), client.SnapshotOptions{}))(t)
		use(sb)
		check(t, sb.Pause(t.Context()))
		check(t, sb.Resume(t.Context(), client.ResumeOptions{}))
		use(sb)
		check(t, sb.Rollback(t.Context(), client.RollbackOptions{}))
		use(sb)
		restart()
		return sb
	}

	sb := disturb("{budget: {egress: 1000KiB, forks: 3, time: 1h}, network: {allow: [budget.test]}}", func(sb *client.Sandbox) {
		sh(t, sb, sendOut("300K"))
		check(t, must(sb.Fork(t.Context(), client.ForkOptions{}))(t)[0].Delete(t.Context()))
	})
	now := must(r.api.Get(t.Context(), sb.ID))(t)
	equal(t, now.Deadline, sb.Deadline)
	equal(t, now.ContractRevision, 1)
	refused(t, second(sb.Fork(t.Context(), client.ForkOptions{})), client.OverBudget, "budget.forks")
	equal(t, run(t, sb, bash(sendOut("300K")+"; sleep 60")).Cause, client.BudgetSpent)

	// It had no budget while it ran, and has only idled since.
	sb = disturb("{}", func(sb *client.Sandbox) { r.burn(t, sb, 1.5) })
	must(sb.SetBudget(t.Context(), client.BudgetChange{CPUTime: 4400 * time.Millisecond}))(t)
	changed := time.Now()
	contains(t, r.awaitEnd(t, sb.ID, client.BudgetSpent).CauseDetail, "budget.cpu_time")
	equal(t, time.Since(changed) < 20*time.Second, true)

	// A budget that was changed after the snapshot stays, and a pause does not reset what has been spent of it.
	sb = disturb("{}", func(sb *client.Sandbox) {
		must(sb.SetBudget(t.Context(), client.BudgetChange{Cost: 1}))(t)
	})
	terms, revision := r.termsOf(t, sb.ID)
	equal(t, terms.Budget.Cost, 1)
	equal(t, revision, 2)
	check(t, sb.Pause(t.Context()))
	must(sb.SetBudget(t.Context(), client.BudgetChange{Cost: 0.000001}))(t)
	refused(t, sb.Resume(t.Context(), client.ResumeOptions{}), client.OverBudget, "budget.cost")
}

func TestContractManuals(t *testing.T) {
	choosing, reference := readFile(t, testenv.Path("docs", "choosing.md")), readFile(t, testenv.Path("docs", "contracts.md"))
	shown := map[string]bool{}
	for _, block := range fence.FindAllStringSubmatch(choosing+reference, -1) {
		if block[1] == "yaml" {
			shown[string(must(contract.Parse("", []byte(block[2])))(t).JSON())] = true
		}
	}
	for _, s := range shapes.All() {
		if !shown[string(must(contract.Parse("", []byte(s.Text)))(t).JSON())] {
			t.Errorf("choosing.md does not have the shape %s as it is", s.Name)
		}
	}
	var schema struct {
		Properties map[string]struct{ Properties map[string]any }
	}
	check(t, json.Unmarshal([]byte(contract.Schema), &schema))
	for section, below := range schema.Properties {
		contains(t, reference, "`"+section)
		for key := range below.Properties {
			contains(t, reference, "`"+section+"."+key)
		}
	}
}
