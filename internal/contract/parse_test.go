package contract

import (
	"encoding/binary"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/forkpen/forkpen/internal/fault"
)

const sampleYAML = `# Résumé of the sales
version: 1
name: csv-report
template: code-interpreter-v1
isolation: gvisor   # the default
resources:
  cpu: 1.5
  memory: 2 GiB
  disk: "5GB"
  processes: 512
  gpus: 1
budget: {time: 10m, cpu_time: 2m, egress: 100MiB, forks: 0, cost: $2.50}
evidence: {artifacts: ["/out/**"], diff: true, executions: true, model_hosts: [api.example.com]}
functions:
  - {name: files, mcp: {command: serve, tools: read}}
  - {name: item, description: An item., url: "https://api.example.com/v1/{id}", method: post, input: {type: object, required: [id], "a: b": null}, output: {maximum: 1.5}}
ingress: {access: public, host: "localhost:${PORT}", https_ports: 8443}
network:
  mode: open
  hold: [pay.example.com]
  allow:
    - pip
    - host: API.example.com.
      ports: [443, 8000-8999]
      methods: get
      paths: ["/v1/*"]
  deny: [203.0.113.0/24]
  headers:
    - {host: "*.example.com", name: X-Key, value: "${secrets.key}"}
  proxy: {url: "socks5://u@proxy.example.com:1080", password: p, ca: "-----BEGIN CERTIFICATE-----\n-----END CERTIFICATE-----", server_name: other}
  limits: {connections: 5, connection_rate: 6, bandwidth: 1MiB, bytes: 1GiB, approval_wait: 1m}
secrets:
  - {name: key, env: KEY, hosts: [api.example.com]}
git:
  push:
    - {repo: github.com/acme/app, refs: "refs/heads/a/*", delete: true}
state:
  disk: durable
  idle: {after: 30s, then: stop}
  on_timeout: pause
  wake: paused
  on_wake: date
  keep: 7d
mounts:
  - {volume: data, path: /data}
  - host: /srv
    path: /mnt
    read_only: true
services:
  - {name: web, command: serve, dir: /app, user: root}
`

const sampleJSON = `{
  "version": 1,
  "name": "csv\u002dreport",
  "template": "code-interpreter-v1",
  "isolation": "gvisor",
  "resources": {
    "cpu": 15e-1, "memory": "2 GiB", "disk": "5GB", "processes": 512.0, "gpus": 1
  },
  "budget": {"time": "10m", "cpu_time": "2m", "egress": "100MiB", "forks": 0, "cost": 2.5},
  "evidence": {"artifacts": "/out/**", "diff": true, "executions": true, "model_hosts": "api.example.com"}, "ingress": {"access": "public", "host": "localhost:${PORT}", "https_ports": [8443]},
  "functions": [{"name": "files", "mcp": {"command": "serve", "tools": ["read"]}}, {"name": "item", "description": "An item.", "url": "https://api.example.com/v1/{id}", "method": "POST",
    "input": {"type": "object", "required": ["id"], "a: b": null}, "output": {"maximum": 1.5}}],
  "network": {
    "mode": "open", "allow": [{"preset": "pip"}, "GET api.example.com:443,8000-8999/v1/*"], "deny": [{"host": "203.0.113.0/24"}],
    "headers": [{"host": "*.example.com", "name": "X-Key", "value": "${secrets.key}"}],
    "proxy": {"url": "socks5://u@proxy.example.com:1080", "password": "p", "ca": "-----BEGIN CERTIFICATE-----\n-----END CERTIFICATE-----", "server_name": "other"},
    "limits": {"connections": 5, "connection_rate": 6, "bandwidth": "1MiB", "bytes": "1GiB", "approval_wait": "1m"}, "hold": ["pay.example.com"]
  },
  "secrets": [{"name": "key", "env": "KEY", "hosts": "api.example.com"}],
  "git": {"push": [{"repo": "github.com/acme/app", "refs": ["refs/heads/a/*"], "delete": true}]},
  "state": {"disk": "durable", "idle": {"after": "30s", "then": "stop"}, "on_timeout": "pause", "wake": "paused", "on_wake": "date", "keep": "7d"},
  "mounts": [{"volume": "data", "path": "/data"}, {"host": "/srv", "path": "/mnt", "read_only": true}],
  "services": [{"name": "web", "command": "serve", "dir": "/app", "user": "root"}]
}
`

var sample = Contract{
	Version:   1,
	Name:      "csv-report",
	Template:  "code-interpreter-v1",
	Isolation: "gvisor",
	Resources: Resources{CPU: 1.5, Memory: 2 * GiB, Disk: 5e9, Processes: 512, GPUs: 1},
	Ingress:   Ingress{Public, "localhost:${PORT}", []int{8443}},
	Network: Network{
		Mode: Open, Allow: []Rule{{Preset: "pip"}, {"", "api.example.com", []Ports{"443", "8000-8999"}, []string{"GET"}, []string{"/v1/*"}, ""}}, Deny: []Rule{{Host: "203.0.113.0/24"}},
		Headers: []Header{{"*.example.com", "X-Key", "${secrets.key}"}},
		Proxy:   Proxy{"socks5://u@proxy.example.com:1080", "p", "-----BEGIN CERTIFICATE-----\n-----END CERTIFICATE-----", "other"},
		Limits:  NetworkLimits{5, 6, MiB, GiB, Duration(time.Minute)}, Hold: []Rule{{Host: "pay.example.com"}},
	},
	Secrets:  []Secret{{"key", "KEY", []string{"api.example.com"}}},
	Git:      Git{[]Push{{"github.com/acme/app", []string{"refs/heads/a/*"}, true}}},
	State:    State{Durable, Idle{Duration(30 * time.Second), Stop}, Pause, WakePaused, "date", 7 * day},
	Mounts:   []Mount{{Volume: "data", Path: "/data"}, {Host: "/srv", Path: "/mnt", ReadOnly: true}},
	Services: []Service{{"web", "serve", "/app", "root"}},
	Budget:   Budget{Duration(10 * time.Minute), Duration(2 * time.Minute), 100 * MiB, None, 2.5},
	Evidence: Evidence{[]string{"/out/**"}, true, true, []string{"api.example.com"}},
	Functions: []Function{
		{Name: "files", MCP: MCP{Command: "serve", Tools: []string{"read"}}},
		{"item", "An item.", "https://api.example.com/v1/{id}", "POST", `{"a: b":null,"required":["id"],"type":"object"}`, `{"maximum":1.5}`, MCP{}},
	},
}

func wantError(t *testing.T, err error, class fault.Class, text string) {
	t.Helper()
	if !class.Has(err) || !strings.Contains(err.Error(), text) || !isPrintable(err.Error()) {
		t.Errorf("got %q (%s), want a printable %s error with %q", err, fault.ClassOf(err), class, text)
	}
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestParseFilesAsPeopleSaveThem(t *testing.T) {
	for format, text := range map[string]string{"YAML": sampleYAML, "JSON": sampleJSON} {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		for name, saved := range map[string]string{
			"clean":               text,
			"byte order mark":     "\ufeff" + text,
			"CRLF":                crlf,
			"CR":                  strings.ReplaceAll(text, "\n", "\r"),
			"UTF-16LE":            inUTF16(binary.LittleEndian, "\ufeff"+crlf),
			"UTF-16BE":            inUTF16(binary.BigEndian, "\ufeff"+text),
			"UTF-16 with no mark": inUTF16(binary.LittleEndian, text),
			"trailing blanks":     strings.ReplaceAll(text, "\n", " \t \n"),
			"blank lines":         "\n" + strings.ReplaceAll(text, "\n", "\n\t\n"),
			"no final newline":    strings.TrimSpace(text),
			"non-breaking spaces": strings.ReplaceAll(text, " ", "\u00a0"),
			"tabs after colons":   strings.ReplaceAll(text, ": ", ":\t"),
			"all indented":        "  " + strings.ReplaceAll(text, "\n", "\n  "),
			"document markers":    "---\n" + text + "...\n",
			"final separator":     text + "---\n",
			"final comment":       text + "\t# the end",
		} {
			if got, err := Parse("", []byte(saved)); err != nil || !same(got, sample) {
				t.Errorf("%s, %s: got %+v, %v", format, name, got, err)
			}
		}
	}
}

func TestParseAccepts(t *testing.T) {
	for text, want := range map[string]Contract{
		"{}":            {},
		"resources: {}": {},
		strings.ReplaceAll(sampleJSON, "  ", "\t"):   sample,
		"{\n\t\"name\": \"a\",\n}":                   {Name: "a"},
		"{name: a, version: 1}":                      {Name: "a", Version: 1},
		"name: >-\n  two\n  words":                   {Name: "two words"},
		"name: 'it''s #1'":                           {Name: "it's #1"},
		"template: no":                               {Template: "no"},
		"template: '007'":                            {Template: "007"},
		"resources: {cpu: .1, processes: 1e3}":       {Resources: Resources{CPU: 0.1, Processes: 1000}},
		"resources: {memory: 64MiB, disk: 64TiB}":    {Resources: Resources{Memory: 64 * MiB, Disk: 64 * TiB}},
		"resources: {cpu: 1.001, processes: +32768}": {Resources: Resources{CPU: 1.001, Processes: 32768}},
	} {
		if got, err := Parse("", []byte(text)); err != nil || !same(got, want) {
			t.Errorf("%q: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

var invalidContracts = []struct{ text, want string }{
	{"templte: base", `1:1: unknown key "templte"; did you mean "template"?`},
	{"Template: base", `did you mean "template"?`},
	{"image: base", `did you mean "template"?`},
	{"resources:\n  cpu: 1\n  memroy: 1GiB", `3:3: unknown key "memroy" in resources; did you mean "memory"?`},
	{"resources: {disk: '1GiB', cpus: 1}", `1:27: unknown key "cpus" in resources; did you mean "cpu"?`},
	{"{\"name\": \"é\",\n\t\"budget\": {\"é\": 1}}", `2:13: unknown key "é" in budget`},
	{"memory: 1GiB", `did you mean "memory" under resources?`},
	{"resources.memory: 1GiB", `did you mean "memory" under resources?`},
	{"budget:\n  name: a", `did you mean "name" at the top level?`},
	{"budget: {cpu-time: 1m}", `did you mean "cpu_time"?`},
	{"resources: {gpuz: 1}", `did you mean "gpus"?`},
	{"resources: {gpus: 65}", "use 0 to 64"},
	{"resources: {gpus: 0.5}", "needs a whole number"},
	{"budget: {forks: -1}", "-1 is out of range"},
	{"budget: {cost: 2 euros}", "write US dollars"},
	{"budget: {cost: 0}", "out of range"},
	{"evidence: {artifacts: [out/*]}", "absolute paths"},
	{"network: {deny: [{host: a.test, approval: required}]}", `unknown key "approval"`},
	{"network: {allow: [{host: a.test, approval: true}]}", "use required"},
	{"budget: {zzzzzz: 1}", `the nearest is "time" (valid here: time, cpu_time, egress, forks, cost)`},
	{`"\e[2J": 1`, `unknown key "\x1b[2J"`},
	{"name\u200b: a", `unknown key "name\u200b"; did you mean "name"?`},

	{"name: a\nversion: 1\nname: b", "3:1: name is given twice, first on line 1"},
	{`{"budget":{"time":"1m","time":"2m"}}`, "1:24: budget.time is given twice"},
	{"name: a\n---\nname: b", "3:1: a second document"},
	{"---\n---\nname: a\n...\nversion: 1", "5:1: a second document"},
	{"{}\n{}", "2:1: a second document"},

	{"", "1:1: the contract is empty"},
	{"# only this\n---\n", "1:1: the contract is empty"},
	{"- name: a", `1:1: a contract must hold "key: value" pairs`},
	{"null", "not nothing"},
	{"name:", "1:1: name has no value"},
	{"name: ~\nversion: 1", "name has no value"},
	{`{"resources":{"cpu":null}}`, "resources.cpu has no value"},
	{"resources:\ncpu: 1", "1:1: resources is empty; indent its keys"},
	{"resources:\n  cpu:2", `2:3: resources must hold "key: value" pairs (cpu, memory, disk, processes, gpus), not "cpu:2"`},

	{"version: 2", "1:10: version: 2 is not a known version"},
	{"version: 0", "not a known version"},
	{`version: "1"`, "remove the quotes"},
	{"name: 12", `needs text, not a number; write it in quotes, as "12"`},
	{"name: [a]", "needs text, not a list"},
	{"name: ''", "not a contract name"},
	{`name: "a\nb"`, "not a contract name"},
	{"template: ''", "not a template name"},
	{"template: “base”", "not a template name"},
	{"isolation: none", `use "gvisor"`},
	{"resources: {cpu: 0}", "1:18: resources.cpu: 0 is out of range; use 0.1 to 1024"},
	{"resources: {cpu: -1}", "out of range"},
	{"resources: {cpu: 1.0005}", "steps of 0.001"},
	{"resources: {cpu: .nan}", `not ".nan"`},
	{"resources: {cpu: -.inf}", `not "-.inf"`},
	{"resources: {cpu: 1e999}", "far out of range"},
	{"resources: {cpu: 500m}", "such as 2 or 0.5"},
	{"resources:\n  cpu: 1,5", "such as 2 or 0.5"},
	{"resources: {cpu: true}", "not true or false"},
	{"resources: {processes: 0100}", "plain decimal digits"},
	{"resources: {processes: 20.5}", "needs a whole number"},
	{"resources: {processes: 18446744073709551716}", "far out of range"},
	{"resources: {processes: 15}", "use 16 to 32768"},
	{"resources: {memory: 512}", "has no unit"},
	{"resources: {memory: 0MiB}", "more than zero"},
	{"resources: {memory: 64MB}", "64MB is out of range; use 64MiB to 4TiB"},
	{"resources: {disk: 65TiB}", "use 16MiB to 64TiB"},
	{"resources: {disk: {size: 1GiB}}", "needs a size such as 512MiB, not a mapping"},
	{"budget: {time: 60}", "has no unit"},
	{"budget: {time: [1m]}", "not a list"},
	{"budget: {time: 999ms}", "use 1s to 365d"},

	{"resources:\n\tcpu: 1", "2:1: YAML cannot be indented with tabs"},
	{"{\n  // why\n}", `2:3: a comment starts with "#", not "//"`},
	{"```yaml\nname: a\n```", "1:1: this line is a Markdown fence"},
	{"name: &a x\ntemplate: *a", "1:7: YAML anchors and aliases"},
	{"resources:\n  <<: {cpu: 1}", "2:3: YAML anchors and aliases"},
	{"name: !!binary YQ==", "YAML tags"},
	{"? name\n: a", "YAML complex keys"},
	{"%TAG ! x\n---\nname: a", "YAML directives"},
	{`{"name": "a"`, "not valid YAML or JSON"},
	{`{"name": "a"} x`, "not valid YAML or JSON"},
	{"name: 'a", "not valid YAML or JSON"},
	{"name: a\n  version: 1", "not valid YAML or JSON"},
	{"name: a\n# caf\xe9", "2:6: byte 0xE9 is not UTF-8"},
	{"name: a\x1b", "1:8: the control character U+001B"},
	{"# a\u2028name: b", "U+2028"},
}

func TestParseRefuses(t *testing.T) {
	for _, c := range invalidContracts {
		t.Run(c.text, func(t *testing.T) {
			_, err := Parse("", []byte(c.text))
			wantError(t, err, fault.Invalid, c.want)
		})
	}
}

func TestParseNamesTheFile(t *testing.T) {
	for filename, want := range map[string]string{"": "contract:1:1: ", "a b.yaml": "a b.yaml:1:1: ", "a\nb": `"a\nb":1:1: `} {
		if _, err := Parse(filename, []byte("x: 1")); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want it to start with %q", err, want)
		}
	}
}

func TestParseBoundsItsWork(t *testing.T) {
	fill := func(unit string) string { return strings.Repeat(unit, (MaxSize-100)/len(unit)) }
	many := func(unit string) string { return strings.Repeat(unit, maxTokens) }
	var stairs strings.Builder
	for i := range 500 {
		stairs.WriteString(strings.Repeat(" ", i) + "a:\n")
	}
	for name, c := range map[string]struct{ text, want string }{
		"brackets":      {many("["), "levels deep"},
		"braces":        {many("{a: "), "levels deep"},
		"JSON":          {fill(`{"a":`), "levels deep"},
		"dashes":        {many("- "), "levels deep"},
		"stairs":        {stairs.String(), "levels deep"},
		"keys":          {many("a:\n"), "too many"},
		"marks":         {fill("["), "too many"},
		"blank lines":   {"name: |\n a" + fill("\n") + "b", "blank lines"},
		"JSON items":    {`{"a":[` + fill("1,") + "1]}", "too many"},
		"long key":      {strings.Repeat("k", MaxSize/2) + ": [" + strings.Repeat("1,", 4000) + "]", "unknown key"},
		"long JSON key": {`{"` + fill("k") + `":1}`, "unknown key"},
		"long number":   {"resources: {memory: " + fill("9") + "GiB}", "not a size"},
		"alias bomb":    {"a: &a [x, x]\n" + strings.Repeat("b: &a [*a, *a]\n", 1000), "anchors and aliases"},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := Parse("", []byte(c.text))
			runtime.ReadMemStats(&after)
			wantError(t, err, fault.Invalid, c.want)
			if got := Size(after.TotalAlloc - before.TotalAlloc); got > 32*MiB || len(err.Error()) > 300 {
				t.Errorf("allocated %v, for a message of %d bytes", got, len(err.Error()))
			}
		})
	}

	full := "name: a" + strings.Repeat("\n", MaxSize-len("name: a"))
	if got, err := Parse("", []byte(full)); err != nil || got.Name != "a" {
		t.Errorf("at the limit: got %+v, %v", got, err)
	}
	_, err := Parse("", []byte(full+"\n"))
	wantError(t, err, fault.TooLarge, "256KiB")
}

func BenchmarkParse(b *testing.B) {
	for name, data := range map[string][]byte{"stored": sample.JSON(), "YAML": []byte(sampleYAML)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Parse("", data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestListsAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		"mounts: {volume: a, path: /a}":                               "1:9: mounts must be a list",
		"mounts: [{volume: a}]":                                       "needs a path",
		"mounts: [{volume: a, host: /a, path: /a}]":                   "either a volume or a host",
		"mounts: [{volume: a, path: a}]":                              "not an absolute path",
		"mounts: [{volume: a, path: /x/../proc/1}]":                   "the sandbox's own",
		"mounts: [{volume: a, path: /a, read_only: yes}]":             "true or false",
		"mounts:\n- {volume: a, path: /a/b}\n- {host: /b, path: /a/}": "3:3: mounts: \"/a/b\" and \"/a/\" overlap",
		"services: [{name: a, cmd: b}]":                               `did you mean "command"`,
		"services: [{name: a, command: b}, {name: a, command: c}]":    "two have the name",
		"state: {idle: {then: sleep}}":                                "use pause, stop, delete, stay",
	} {
		_, err := Parse("", []byte(text))
		wantError(t, err, fault.Invalid, want)
	}
	wantError(t, Contract{Mounts: []Mount{{Volume: "a/b", Path: "/a"}, {Volume: "b", Path: "/b"}}}.Validate(), fault.Invalid, "mounts.volume")
}
