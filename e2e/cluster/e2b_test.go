//go:build cluster

package cluster

import (
	"bytes"
	"flag"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/internal/testenv"
)

var withDesktop = flag.Bool("desktop", false, "run E2B's desktop suite too, whose template `make fixtures-long` builds")

// TestE2BClients runs the suites of e2e/sdk in turn, at the Service's address. Each is alone in a tenant.
func TestE2BClients(t *testing.T) {
	suites := must(filepath.Glob(testenv.Path("e2e", "sdk", "*.test.js")))(t)
	if len(suites) == 0 {
		t.Fatal("found no suites")
	}
	templates := []string{"code-interpreter-v1"}
	if *withDesktop {
		templates = append(templates, "desktop")
	}
	r := newRelease(t)
	timed(t, "import", func() { r.seed(templates...) })
	r.install("nodes.memory=6Gi", "nodes.settings.pool-size=2")
	serveTools(t, r)

	for _, path := range suites {
		suite := strings.TrimSuffix(filepath.Base(path), ".test.js")
		t.Run(suite, func(t *testing.T) {
			if suite == "desktop" && !*withDesktop {
				t.Skip("-desktop runs this")
			}
			r, tenant := r.of(t), suite
			if suite == "templates" { // which names its tenant
				tenant = "default"
			} else {
				r.forkpen("tenant", "create", tenant)
			}
			env := strings.Fields(r.forkpen("--tenant="+tenant, "env", "--plain", "--url="+r.url))
			out, err := testenv.Node(env, "--test", "--test-reporter=spec", "--test-timeout=240000", "--test-force-exit", path).CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			_, counts, _ := strings.Cut(string(out), "ℹ pass")
			t.Log("passed:", strings.Fields(counts)[0])
		})
	}

	for _, pod := range replicaPods {
		if served := r.metric(pod, `forkpen_request_duration_seconds_count{api="e2b"`); served < 100 {
			t.Errorf("%s has served %v of the requests", pod, served)
		}
	}
	r.checkLogs()
}

// serveTools gives the templates' suite its private registry, with an image that has a shell and little else.
func serveTools(t *testing.T, r *release) {
	var layer bytes.Buffer
	c := bash(`set /bin/sh /bin/cat /bin/ln /bin/mkdir /bin/rm /bin/sleep /bin/stat /bin/truncate
		tar -chP --transform 's,^/,,' $@ $(ldd $@ | grep '^\s' | grep -o '/[^ ]*' | sort -u)`)
	c.Stdout = &layer
	equal(t, must(r.create("").Exec(t.Context(), c))(t).Success(), true)
	registry := registryOf(t, "registry.test/tools:1", []string{"FROM_IMAGE=yes"}, layer.Bytes())
	serveSite(t, "registry.test", func(w http.ResponseWriter, req *http.Request) {
		if user, password, _ := req.BasicAuth(); user == "reader" && password == "open sesame" {
			registry.ServeHTTP(w, req)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
}
