// Package internal holds only the test of how its packages may import each other.
package internal

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/forkpen/forkpen/"

// layers are in order from the top. A package, with those under its
// directory, may import its own layer and any below.
var layers = [][]string{
	{"internal/server", "internal/cli", "internal/setup"},
	{"internal/api"},
	{"internal/build", "internal/interpreter", "internal/backup", "internal/erase", "internal/webhook", "internal/job", "internal/micro", "internal/desktop", "internal/errand"},
	{"internal/sandbox"},
	{"internal/template", "internal/volume", "internal/collect", "internal/secret", "internal/preset", "internal/usage", "internal/evidence", "internal/approval", "internal/diskcopy"},
	{"internal/fleet"},
	{"internal/tenant"},
	{"internal/store"},
	{"internal/cluster"},
	{"internal/node"},
	{
		"internal/keeper", "internal/cgroup", "internal/driver", "internal/gateway", "internal/guestclient", "internal/guest",
		"internal/disk", "internal/steward", "internal/capture", "internal/archive", "internal/engine", "internal/gpu",
		"internal/vminit", "internal/vmkernel", "internal/vmm",
	},
	{"client", "internal/mcp", "internal/sshd", "internal/pilot", "internal/handoff", "internal/agent", "internal/workspace", "internal/harbor", "internal/results"},
	{
		"internal/contract", "internal/image", "internal/blob", "internal/tree", "internal/wire", "internal/fault",
		"internal/home", "internal/hostfs", "internal/ident", "internal/headtail", "internal/plain", "internal/subid",
		"internal/dialer", "internal/dockerfile", "internal/authority", "internal/version", "proto",
		"internal/remedy", "internal/telemetry", "internal/acme", "internal/tunnel", "internal/rates", "internal/receipt", "internal/redact", "internal/chunk",
		"internal/bucket", "internal/kube", "internal/flight", "internal/tcp",
	},
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(dirs []string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(pkg+"/", module+dir+"/") })
	})
}

func list(t *testing.T, format string, patterns ...string) (lines [][]string) {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list", "-f", format}, patterns...)...)
	cmd.Dir = ".."
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		lines = append(lines, strings.Fields(line))
	}
	return lines
}

func TestImportsPointDown(t *testing.T) {
	for _, line := range list(t, `{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, "./internal/...", "./client") {
		pkg := line[0]
		if strings.HasSuffix(pkg, "/testenv") || strings.HasSuffix(pkg, "/drivertest") {
			continue
		}
		if layerOf(pkg) < 0 {
			t.Errorf("%s is in no layer", pkg)
		}
		for _, imported := range line[1:] {
			if strings.HasPrefix(imported, module) && layerOf(imported) < layerOf(pkg) {
				t.Errorf("%s imports %s, which is above it", pkg, imported)
			}
		}
	}
}

func TestWhatEachPartMayLink(t *testing.T) {
	ground := len(layers) - 1
	for pattern, allowed := range map[string]func(string) bool{
		// The CLI reaches a server only through the client.
		"./internal/cli": func(dep string) bool { return !strings.HasPrefix(dep, module) || layerOf(dep) >= ground-1 },
		// The agent is small, and holds nothing of the server.
		"./cmd/forkpen-guest": func(dep string) bool {
			return dep != "net/http" && (!strings.HasPrefix(dep, module) || layerOf(dep) == ground || slices.Contains([]string{"guest", "steward", "vminit", "vmm"}, strings.TrimPrefix(dep, module+"internal/")))
		},
		// No engine is ever in the server's process, and a worker holds nothing of the server.
		"./cmd/forkpen": func(dep string) bool {
			return !strings.Contains(dep, "quickjs") && !strings.Contains(dep, "wazero") && !strings.Contains(dep, "esbuild")
		},
		"./cmd/forkpen-micro": func(dep string) bool {
			return !strings.HasPrefix(dep, module) || layerOf(dep) == ground || dep == module+"internal/engine"
		},
		// The sentry is gVisor and nothing else, but for the format of its trace.
		"./cmd/forkpen-runtime": func(dep string) bool {
			return !strings.HasPrefix(dep, module) || dep == module+"internal/driver/gvisor/exectrace"
		},
	} {
		for _, dep := range list(t, `{{join .Deps " "}}`, pattern)[0] {
			if !allowed(dep) {
				t.Errorf("%s depends on %s", pattern, dep)
			}
		}
	}
}
