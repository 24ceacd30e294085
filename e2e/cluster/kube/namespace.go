package kube

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/internal/ident"
)

// A Namespace is one test's part of the cluster. Its methods fail that test, unless they return an error.
type Namespace struct {
	Name string
	t    testing.TB
}

// NewNamespace makes one that ends with the test. If that has failed, it first logs the pods' state and output.
func NewNamespace(t testing.TB) *Namespace {
	t.Helper()
	n := &Namespace{Name: "test-" + ident.New()[:8], t: t}
	manifest := "{apiVersion: v1, kind: Namespace, metadata: {name: " + n.Name + "}}\n"
	for range spareVolumes {
		volume, _ := n.volume("null")
		manifest += volume
	}
	t.Cleanup(n.remove)
	must(t, apply("---\n"+manifest))
	n.Kubectl("wait", "--for=create", "serviceaccount/default", "--timeout="+Patience.String())
	return n
}

// For returns the same namespace, with methods that fail a subtest.
func (n *Namespace) For(t testing.TB) *Namespace { return &Namespace{n.Name, t} }

// Report logs the pods, the events, and the end of what each container has printed, in earlier lives too.
func (n *Namespace) Report() {
	n.t.Helper()
	for _, line := range []string{"get pods,persistentvolumeclaims,endpointslices --output=wide", "events"} {
		out, _ := n.Try(strings.Fields(line)...)
		n.t.Logf("kubectl %s\n%s", line, out)
	}
	logs, _ := filepath.Glob(filepath.Join(logDir, "pods", n.Name+"_*", "*", "*.log"))
	for _, log := range logs {
		n.t.Logf("%s\n%s", log, tail(log, 8000))
	}
}

// remove returns once the pods have ended. The rest goes in the background, which takes Kubernetes some seconds.
func (n *Namespace) remove() {
	if n.t.Failed() {
		n.Report()
	}
	n.Kubectl("delete", "namespace", n.Name, "--wait=false")
	n.Kubectl("delete", "pods", "--all", "--grace-period=1", "--timeout="+Patience.String())
	for line := range strings.Lines(n.Kubectl("get", "persistentvolumes", `--output=jsonpath={range .items[*]}{.spec.claimRef.namespace}/{.metadata.name}{"\n"}{end}`)) {
		if volume, ok := strings.CutPrefix(strings.TrimSpace(line), n.Name+"/"); ok {
			n.Kubectl("delete", "persistentvolume", volume, "--wait=false")
			must(n.t, os.RemoveAll(filepath.Join(volumeDir, volume)))
		}
	}
}
