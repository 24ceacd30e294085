package e2e

import (
	"archive/zip"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/internal/testenv"
)

// A page's commands are run in order, in one shell, on a home of their own. testdata/manual.sh has the words that are used here.
type page struct {
	// stage makes what the page's prose takes for granted.
	stage string
	// steps say how to run the commands that start so. Any other is run as it stands, and must succeed.
	steps map[string]string
}

const (
	noRegistry = "elsewhere it needs a public registry"
	inHostTest = "elsewhere it changes the machine, and e2e/host does so in a virtual one"
	noSSH      = "elsewhere it needs another machine, which e2e/host has"
	noAgent    = "elsewhere it needs the model of a coding agent, and TestClaudeCodeFixesABug runs one against a script"
)

var pages = map[string]page{
	"README.md": {stage: "sales; program report.sh 'date > out/report'; echo 'FROM base' > Dockerfile; repository; tasks", steps: map[string]string{
		"make ":                    "elsewhere it is what runs this test",
		"forkpen run --image":      noRegistry,
		"forkpen run --copy .":     "run; test -s results/report",
		"forkpen run --receipt":    "run; forkpen receipt show r.json | grep /home/user/made",
		"forkpen code":             "run; test -s picture-1.png",
		"forkpen shell":            "run <<< exit",
		"forkpen rm":               "run; forkpen rm $(forkpen ls --quiet)",
		"cd repo":                  "run <<< ''",
		"forkpen review":           "run <<< y; git rev-parse forkpen/claude/main; cd ..",
		"forkpen job run":          "with '-k 5' '-k 1'",
		"forkpen console":          "browse",
		"forkpen login ssh":        noSSH,
		"forkpen create --name we": "run; forkpen exec web -- true",
	}},
	"docs/agents.md": {stage: "repository", steps: map[string]string{"forkpen agent": "run <<< ''", "forkpen accept": "run <<< y"}},
	"docs/api.md":    {steps: map[string]string{"call ": "run > reply; if grep '\"code\":\"' reply; then false; fi"}},
	"docs/choosing.md": {stage: "sales; echo 'print(1)' | tee generated.py report.py > agent.py; program task/solve.sh 'date > out/answer'; program environment/setup.sh true; " +
		"forkpen secret set anthropic --host api.anthropic.com <<< the-first-secret; forkpen secret set api --host api.example.com <<< the-other-secret", steps: map[string]string{
		"forkpen shell":          "run <<< exit",
		"forkpen approval watch": "terminal; behind quiet; over",
		"forkpen run --contract contract.yaml --copy . --out reports": "with 'pip install -e . ' 'pip install '; test -s reports/tests.xml",
	}},
	"docs/cluster.md": {steps: map[string]string{"": "elsewhere it needs Kubernetes, which e2e/cluster has"}},
	"docs/console.md": {stage: "forkpen create --name work", steps: map[string]string{"forkpen console": "browse"}},
	"docs/contracts.md": {stage: "cp contract.yaml report.yaml; forkpen contract init script --out old.yaml; forkpen create --name work --durable", steps: map[string]string{
		"forkpen run --contract report": "cp contract.yaml report.yaml; run",
		"forkpen contract diff":         "ends 1",
		"forkpen run --contract ci":     "with 'make test' true",
	}},
	"docs/desktop.md": {steps: map[string]string{"forkpen desktop screenshot": "run; test -s page.png", "forkpen console": "browse"}},
	"docs/e2b.md": {stage: "export FORKPEN_LISTEN=127.0.0.1:7411; ln -s \"$CHECKOUT/e2e/sdk/node_modules\" .; block js > app.mjs", steps: map[string]string{
		"node ": "run | grep -x 42",
		"curl ": "ID=$(forkpen create --contract <(echo 'ingress: {access: public}')); forkpen exec $ID --detach -- python -m http.server 3000; soon 'run | grep Directory'",
	}},
	"docs/evidence.md": {},
	"docs/install.md": {steps: map[string]string{
		"sudo ": inHostTest, "tar ": inHostTest,
		"forkpen login ssh":   noSSH,
		"forkpen login https": "key=$(forkpen key create remote); with https://boxes.example.com \"$(address)\" <<< $key",
		"docker ":             "elsewhere it needs Docker", "limactl ": "elsewhere it needs a Mac",
	}},
	"docs/isolation.md":   {steps: map[string]string{"": "elsewhere it needs QEMU and a kernel, which the tests of VMs have"}},
	"docs/gpu.md":         {steps: map[string]string{"": "elsewhere it needs a GPU, and TestGPUComputes uses one if it is there"}},
	"docs/interpreter.md": {stage: "sales", steps: map[string]string{"forkpen code -s lab": "run | grep -x 42"}},
	"docs/jobs.md": {stage: "repository; tasks; sales; echo requests > requirements.txt; echo 'import requests' > check.py; echo one > cases.txt", steps: map[string]string{
		"forkpen job run examples/tasks --agent claude": "run; run",
		"forkpen job compare":                           "with 'jobs/FIRST jobs/SECOND' \"$(ls -d jobs/*/ | head -2 | xargs)\"",
		"forkpen job run https":                         "elsewhere it needs GitHub", "forkpen job run swebench": "elsewhere it needs Harbor", "harbor ": "elsewhere it needs Harbor",
		"forkpen map --upload": "run; ls sorted/*/sorted.csv",
	}},
	"docs/mcp.md": {stage: "forkpen create --name work; echo '{network: {allow: [pip]}}' > agent.yaml", steps: map[string]string{
		"forkpen mcp":          "run < /dev/null",
		"forkpen mcp --listen": "behind 'curl -s 127.0.0.1:7412/mcp'; over",
		"claude ":              noAgent, "codex ": noAgent,
	}},
	"docs/micro.md": {steps: map[string]string{"curl ": "run | grep 42"}},
	"docs/network.md": {stage: "program job.sh 'curl -f https://site.test || true'; forkpen create --name work --net ask", steps: map[string]string{
		"forkpen run --net learn":       "run 2>&1 | grep site.test",
		"forkpen net log":               "behind quiet; over",
		"forkpen approval watch":        "terminal; behind quiet; over",
		"forkpen approval ls":           "held; with ID $id",
		"forkpen approval allow":        "held; with ID $id",
		"forkpen serve":                 "serving",
		"forkpen run --allow host.inte": "python3 -m http.server --bind 127.0.0.1 11434 & soon 'curl -s localhost:11434'; run | grep 404",
	}},
	"docs/operations.md": {stage: "forkpen template rm code-interpreter-v1; forkpen template rm browser; forkpen template rm desktop || true; forkpen template prune; forkpen create --name work --durable", steps: map[string]string{
		"forkpen restore":  "FORKPEN_HOME=$PWD/second; run; forkpen ls | grep work; forkpen shutdown; FORKPEN_HOME=$FIRST_HOME",
		"forkpen backup -": "with 'ssh new-host' \"FORKPEN_HOME=$PWD/third\"; test -s third/forkpen.db",
		"sudo ":            inHostTest,
	}},
	"docs/previews.md": {stage: "forkpen create --name work", steps: map[string]string{
		"forkpen port-forward": "forkpen exec work --user root --detach -- python -m http.server 80; behind 'curl -sf localhost:8080'; over",
		"forkpen serve --listen :443 --domain boxes.example.com --tls": "certificate; LINE=${LINE/:443/:8443}; serving",
		"forkpen serve --listen :443 --domain boxes.example.com --acm": "elsewhere \"it needs Let's Encrypt, and TestACME has another authority\"",
	}},
	"docs/secrets.md": {stage: "gh() { echo the-token-of-github; }", steps: map[string]string{"forkpen run": "run | grep auth=" + digest("Bearer the-token-of-github")}},
	"docs/ssh.md": {stage: "forkpen create --name work; mkdir src; ssh() { command ssh -F ~/.ssh/config \"$@\"; }; scp() { command scp -F ~/.ssh/config \"$@\"; }", steps: map[string]string{
		"ssh work": "run <<< exit",
		"ssh root": "with update --version",
		"ssh -N":   "forkpen exec work --detach -- python -m http.server 5432; LINE=${LINE/ssh/ssh -F ~/.ssh/config}; behind 'curl -sf localhost:5432'; over",
		"code ":    "elsewhere it needs VS Code",
	}},
	"docs/state.md": {stage: "program dataset/one true; mkdir -p srv/models/small srv/out", steps: map[string]string{
		"forkpen run --snapshot":   "run | grep http.server; forkpen rm $(forkpen ls --quiet)",
		"forkpen serve":            "LINE=${LINE//\\/srv/$PWD/srv}; serving",
		"forkpen run --mount /srv": "with /srv $PWD/srv",
	}},
	"docs/templates.md": {stage: "program serve true; printf 'FROM base\\nCOPY serve .\\n' > Dockerfile; forkpen secret set github --host github.com <<< the-token-of-github", steps: map[string]string{
		"forkpen run --image": noRegistry,
	}},
	"docs/tenants.md": {stage: "block yaml | tee acme.yaml > ci.yaml", steps: map[string]string{
		"forkpen key show":   "id=$(forkpen key ls | awk '/agent/ {print $1}'); with ID $id",
		"forkpen key rotate": "with ID $id", "forkpen key rm": "with ID $id",
		"forkpen halt lift": "with ID $(forkpen halt ls | awk '/crawler/ {print $1}')",
	}},
	"docs/usage.md": {stage: "forkpen run --label team=a -- true", steps: map[string]string{"forkpen cost --jobs": "run | grep -F 28.40"}},
	"skills/forkpen/SKILL.md": {stage: `sales; echo 'print(1)' > report.py; program dist/a true; touch notes.txt; echo '{}' > package.json; echo '{"lockfileVersion": 3, "packages": {}}' > package-lock.json`, steps: map[string]string{
		"forkpen run --image":       noRegistry,
		"forkpen exec job --detach": "forkpen create --name job; number=$(run)",
		"forkpen logs":              "with 2 $number", "forkpen kill": "with 2 $number",
		"forkpen snapshot create": "id=$(run)", "forkpen snapshot rm": "with SNAPSHOT $id",
	}},
	"examples/micro/README.md":        {stage: "cd examples/micro"},
	"examples/wordcount/README.md":    {},
	"examples/trl/README.md":          {stage: "tasks; mkdir examples/tasks/cron-schedule; cp -r examples/tasks/version-ranges/. examples/tasks/cron-schedule; cd examples/trl"},
	"examples/document-job/README.md": {stage: "cd \"$CHECKOUT/examples/document-job\"", steps: map[string]string{"go run": "elsewhere TestDocumentJob runs it"}},
	"examples/temporal/README.md":     {steps: map[string]string{"": "elsewhere TestTemporalExample runs it"}},
}

var fence = regexp.MustCompile("(?ms)^ *```(sh|yaml)\n(.*?)^ *```")

// script returns a page as a shell runs it, and the commands that it has.
func (p page) script(t *testing.T, text string) (script string, commands []string) {
	used, contracts := map[string]bool{}, ""
	for _, block := range fence.FindAllStringSubmatch(text, -1) {
		if block[1] == "yaml" { // the commands below a contract mean that one
			script, contracts = script+"printf %s "+shellQuote(block[2])+" > contract.yaml\n", cmp.Or(contracts, block[2])
			continue
		}
		for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", "")) {
			if line = regexp.MustCompile(`\s+# .*`).ReplaceAllString(strings.TrimSpace(line), ""); line == "" {
				continue
			}
			start, step := "", "run"
			for prefix, how := range p.steps {
				if strings.HasPrefix(line, prefix) && len(prefix) >= len(start) {
					start, step = prefix, how
				}
			}
			used[start], commands = true, append(commands, line)
			script += fmt.Sprintf("next %s\n%s\n", shellQuote(line), step)
		}
	}
	for prefix := range p.steps {
		if !used[prefix] {
			t.Errorf("no command starts with %q", prefix)
		}
	}
	return fmt.Sprintf(". \"$CHECKOUT/e2e/testdata/manual.sh\"\nprintf %%s %s > contract.yaml\n%s\n%s", shellQuote(contracts), p.stage, script), commands
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// manual returns every text that has commands, by its path.
func manual(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/*.md", "skills/*/*.md"} {
		for _, name := range must(fs.Glob(os.DirFS(testenv.Path()), pattern))(t) {
			if text := readFile(t, testenv.Path(name)); strings.Contains(text, "```sh\n") {
				texts[name] = text
			}
		}
	}
	return texts
}

// This also holds for the commands that cannot be run here.
func TestManualNamesRealCommandsAndFlags(t *testing.T) {
	texts := manual(t)
	equal(t, len(texts), len(pages))
	for name, text := range texts {
		p, known := pages[name]
		if !known {
			t.Errorf("%s has commands, and no test of them", name)
		}
		_, commands := p.script(t, text)
		for _, call := range regexp.MustCompile(`(?m)(?:^|[|;&(] *|-- |sudo )forkpen ((?:'[^']*'|[^|;&<>)'\n])+)`).FindAllStringSubmatch(strings.Join(commands, "\n"), -1) {
			line, _, _ := strings.Cut(call[1], " -- ")
			help := shared.cli(t, append(regexp.MustCompile(`'[^']*'|\S+`).FindAllString(line, -1), "--help")...).ok(t)
			if !regexp.MustCompile(`Usage:\n  forkpen \w`).MatchString(help) || strings.Contains(help, "Available Commands:") && !strings.Contains(line, " -") {
				t.Errorf("%s: `forkpen %s` is no command", name, line)
			}
		}
	}
}

func TestManual(t *testing.T) {
	serveSite(t, "index.test", http.HandlerFunc(packageIndex))
	internet.Move("api.github.com", testenv.Public)
	defer internet.Move("api.github.com")
	for name, text := range manual(t) {
		t.Run(strings.ReplaceAll(name, "/", "-"), func(t *testing.T) {
			if name != "docs/evidence.md" {
				long(t)
			}
			r, dir := newRig(t), t.TempDir()
			check(t, os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(testenv.Path("examples"))))
			check(t, os.Rename(saveImage(t, nil, toolsLayer(t)), filepath.Join(dir, "app.tar")))
			script, _ := pages[name].script(t, text)
			cmd := r.shell(script)
			cmd.Dir, cmd.Env = dir, append(cmd.Env, "CHECKOUT="+testenv.Path(), "PAGE="+testenv.Path(name), "HOME="+t.TempDir(), "PIP_INDEX_URL=https://index.test/simple")
			for _, flag := range internet.Flags {
				key, value, _ := strings.Cut(flag[2:], "=")
				cmd.Env = append(cmd.Env, "FORKPEN_"+strings.ToUpper(strings.ReplaceAll(key, "-", "_"))+"="+value)
			}
			// A file, since a server that is started in the background would hold a pipe open.
			log := must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
			defer log.Close()
			cmd.Stdout, cmd.Stderr = log, log
			err := cmd.Run()
			t.Log(readFile(t, log.Name()))
			check(t, err)
		})
	}
}

// packageIndex has a package of every name. Run as a module, each makes the file that its last argument names.
func packageIndex(w http.ResponseWriter, r *http.Request) {
	name, _, _ := strings.Cut(path.Base(r.URL.Path), "-")
	if !strings.HasSuffix(r.URL.Path, ".whl") {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, `<a href="/simple/%s-1.0-py3-none-any.whl">wheel</a>`, name)
		return
	}
	wheel, about := zip.NewWriter(w), name+"-1.0.dist-info/"
	defer wheel.Close()
	for file, text := range map[string]string{
		name + ".py":       "import sys\nif __name__ == '__main__': open(sys.argv[-1], 'w').write('done')\n",
		about + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0\n",
		about + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		about + "RECORD":   "",
	} {
		if f, err := wheel.Create(file); err == nil {
			_, _ = io.WriteString(f, text)
		}
	}
}
