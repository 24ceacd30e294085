package contract

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func mustParse(t *testing.T, text string) Contract {
	t.Helper()
	c, err := Parse("", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func showDifference(d Difference) string {
	var lines []string
	for i, changes := range [][]Change{d.Wider, d.Narrower, d.Changed} {
		for _, c := range changes {
			lines = append(lines, fmt.Sprintf("%c %s", "+-~"[i], c))
		}
	}
	return strings.Join(lines, "; ")
}

func TestCompare(t *testing.T) {
	for _, c := range [][3]string{
		{"{}", "{version: 1, template: 'base:default', resources: {memory: 1024MiB}, network: {mode: closed}}", ""},
		{"resources: {cpu: 1}", "{}", "+ resources.cpu: 1 -> 2"},
		{"resources: {cpu: 4}", "{}", "- resources.cpu: 4 -> 2"},
		{"{}", "resources: {gpus: 1}", "+ resources.gpus: 0 -> 1"},
		{"resources: {gpus: 0}", "{}", ""},
		{"{template: big, resources: {gpus: 0}}", "template: big", "+ resources.gpus: 0 -> the template's own"},
		{"{template: big, resources: {memory: 1536MiB}}", "template: big", "+ resources.memory: 1536MiB -> the template's own"},
		{"{}", "template: 'base:v2'", "+ template: base -> base:v2"},
		{"template: a", "template: b", "+ template: a -> b"},
		{"budget: {time: 1m, forks: 0}", "budget: {forks: 1, cost: 2}", "+ budget.time: 1m -> not limited; + budget.forks: 0 -> 1; - budget.cost: not limited -> 2"},
		{"network: {allow: [pip]}", "network: {allow: [npm]}", "+ network.allow: without npm -> with npm; - network.allow: with pip -> without pip"},
		{"network: {allow: ['*.a.test']}", "network: {allow: ['GET b.a.test']}", "- network.allow: with *.a.test -> without *.a.test"},
		{"network: {mode: open, deny: [a.test]}", "network: {mode: open}", "+ network.deny: with a.test -> without a.test"},
		{"network: {mode: ask}", "{}", "- network.mode: ask -> closed"},
		{"network: {mode: open}", "network: {mode: learn}", "~ network.mode: open -> learn"},
		{"network: {mode: open, hold: [a.test]}", "network: {mode: open}", "+ network.hold: with approval for a.test -> without approval for a.test"},
		{"network: {mode: open, proxy: {url: 'http://p.test:1'}}", "network: {mode: open}", "+ network.proxy: http://p.test:1 -> not given"},
		{"secrets: [{name: a, hosts: [a.test]}]", "secrets: [a]", "+ secrets.hosts: [a.test] -> any of a's own"},
		{"mounts: [{volume: a, path: /a, read_only: true}]", "mounts: [{volume: a, path: /a}]", "+ mounts: without a, for writing -> with a, for writing"},
		{"mounts: [{host: /a, path: /a, protect: .git}]", "mounts: [{host: /a, path: /a}]", "+ mounts: without /a, for writing -> with /a, for writing"},
		{"mounts: [{host: /a, path: /a, protect: .git}]", "mounts: [{host: /a/.git/hooks, path: /a}]", "+ mounts: without /a/.git/hooks, for writing -> with /a/.git/hooks, for writing; " +
			"- mounts: with /a, for writing but for .git -> without /a, for writing but for .git"},
		{"{}", "git: {push: [{repo: a.test/b, refs: refs/a}]}", "+ git.push: without a.test/b refs/a -> with a.test/b refs/a"},
		{"git: {push: [{repo: a.test/b, refs: refs/*}]}", "git: {push: [{repo: a.test/b.git, refs: refs/*, delete: true}]}", "+ git.push: without a.test/b.git refs/*, also to delete -> with a.test/b.git refs/*, also to delete"},
		{"{network: {allow: [a.test]}, git: {push: []}}", "network: {allow: [a.test]}", "+ git.push: limited -> not limited"},
		{"{network: {allow: [a.test]}, git: {push: [{repo: a.test/b, refs: []}]}}", "{network: {allow: [a.test]}, git: {push: []}}", "+ git.push: with a check of pushes to a.test -> without a check of pushes to a.test"},
		{"evidence: {diff: true}", "ingress: {access: public}", "+ ingress.access: private -> public; + evidence.diff: true -> false"},
		{"services: [{name: a, command: b}]", "services: [{name: a, command: b}, {name: c, command: d > e}]", `~ services: [] -> [{"command":"d > e","name":"c"}]`},
		{
			"network: {headers: [{host: a.test, name: A, value: hunter2}]}", "network: {headers: [{host: a.test, name: A, value: hunter3}]}",
			`~ network.headers: [{"host":"a.test","name":"A","value":"[redacted]"}] -> [{"host":"a.test","name":"A","value":"[redacted]"}]`,
		},
	} {
		if got := showDifference(Compare(mustParse(t, c[0]), mustParse(t, c[1]))); got != c[2] {
			t.Errorf("from %s to %s:\ngot  %s\nwant %s", c[0], c[1], got, c[2])
		}
	}
	if got := showDifference(CompareCeilings(mustParse(t, "resources: {cpu: 4}"), Contract{})); got != "+ resources.cpu: 4 -> not limited" {
		t.Errorf("as ceilings: got %s", got)
	}
}

func TestNoMountUndoesAnothersProtection(t *testing.T) {
	for other, ok := range map[string]bool{
		"host: /": false, "host: /a": false, "host: /a/b/": false, "host: /a/b/.git/hooks": false, "host: /a, protect: c": false,
		"host: /a/b, protect: .git": true, "host: /a/b/.github": true, "host: /a, read_only: true": true,
	} {
		if _, err := Parse("", []byte("mounts: [{host: /a/b, path: /x, protect: .git}, {path: /y, "+other+"}]")); (err == nil) != ok {
			t.Errorf("%s: %v", other, err)
		}
	}
}

func TestCompareMissesNoKey(t *testing.T) {
	d := CompareCeilings(Contract{}, sample)
	for _, k := range keys {
		if treeOf(sample).at(k.path) != nil && !strings.Contains(showDifference(d), " "+k.path) && !strings.HasPrefix(k.path, "network.proxy.") {
			t.Errorf("%s is not in %s", k.path, showDifference(d))
		}
	}
	if got := showDifference(Compare(sample, sample)); got != "" {
		t.Errorf("the sample differs from itself: %s", got)
	}
}

func TestFullYAMLReadsBack(t *testing.T) {
	readsBack := func(t rapid.TB, c Contract) {
		text, err := c.FullYAML()
		if got, parseErr := Parse("", text); err != nil || parseErr != nil || !same(got, c) {
			t.Fatalf("%s gave %+v, %v, %v", text, got, err, parseErr)
		}
	}
	for _, c := range []Contract{{}, sample, sample.WithDefaults(), {Mounts: []Mount{}}, {Git: Git{[]Push{}}}, {Git: Git{[]Push{{Repo: "a.test/b", Refs: []string{}}}}}, {Budget: Budget{Cost: 0.000001}}, {Budget: Budget{Cost: 1e9}}} {
		readsBack(t, c)
	}
	rapid.Check(t, func(t *rapid.T) { readsBack(t, drawContract(t)) })
}
