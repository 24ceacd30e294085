//go:build cluster

package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/e2e/cluster/kube"
	"github.com/forkpen/forkpen/internal/testenv"
)

const chart = "../../deploy/helm/forkpen"

var (
	replicaPods = []string{"forkpen-0", "forkpen-1"}
	nodePods    = []string{"forkpen-node-0", "forkpen-node-1"}
)

// A release is the chart under the name forkpen, in a namespace with a database and a bucket of its own.
type release struct {
	*kube.Namespace
	t *testing.T

	s3               *testenv.S3
	database, bucket string
	// values are helm's flags.
	values []string
	// keyDir has the keys, after an import.
	keyDir string

	// url is the Service's, which api uses with the key.
	url, key string
	api      *client.Client
}

// newRelease makes all that the chart asks for, and does not install it.
func newRelease(t *testing.T) *release {
	t.Helper()
	postgres, s3, in := kube.Postgres(t), kube.S3(t), must(internet())(t)
	r := &release{Namespace: kube.NewNamespace(t), t: t, s3: s3, database: must(postgres.NewDatabase())(t), bucket: must(s3.NewBucket())(t)}
	r.Kubectl("create", "secret", "generic", "database", "--from-literal=url="+r.database)
	r.Kubectl("create", "secret", "generic", "bucket", "--from-literal="+s3.Env()[0], "--from-literal="+s3.Env()[1])
	r.Kubectl("create", "configmap", "internet", "--from-literal=ca.pem="+string(in.CA.PEM))
	r.values = []string{"--values=testdata/values.yaml", "--set=bucket.url=" + r.bucket, "--set=settings.dns=" + in.NameServer}
	return r
}

// seed imports a single machine that has the template base, and these other built-in ones.
func (r *release) seed(templates ...string) {
	t := r.t
	t.Helper()
	home := must(testenv.NewHome(filepath.Join(t.TempDir(), "home")))(t)
	server := must(home.Serve("--pool-size=0"))(t)
	t.Cleanup(func() { check(t, home.Shutdown()) })
	for _, template := range must(server.Client.Templates(t.Context()))(t) {
		if template.Digest != "" && template.Name != "base" && !slices.Contains(templates, template.Name) {
			check(t, server.Client.DeleteTemplate(t.Context(), template.Name))
		}
	}
	check(t, server.Client.PruneTemplates(t.Context()))
	r.keyDir = filepath.Join(t.TempDir(), "keys")
	check(t, home.ExportTo(r.database, r.bucket, r.keyDir, r.s3))
	r.Kubectl("create", "secret", "generic", "imported", "--from-file="+r.keyDir)
	r.values = append(r.values, "--set=keys.existingSecret=imported")
}

// helm installs or upgrades, with the values so far and these, and does not wait for the pods.
func (r *release) helm(verb string, values ...string) string {
	r.t.Helper()
	for _, value := range values {
		r.values = append(r.values, "--set="+value)
	}
	return r.Helm(append([]string{verb, "forkpen", chart}, r.values...)...)
}

// install returns once the Service answers, and every node takes sandboxes.
func (r *release) install(values ...string) {
	t := r.t
	t.Helper()
	r.helm("install", values...)
	r.awaitRollout()
	var key client.Key
	r.operate(&key, "key", "create", "--role=admin")
	r.url, r.key = "http://"+r.Get("service/forkpen", "{.spec.clusterIP}:{.spec.ports[0].port}"), key.Secret
	r.api = r.clientOf(r.url)
	kube.Eventually(t, func() error { _, err := r.api.Status(t.Context()); return err })
}

func (r *release) awaitRollout() {
	r.t.Helper()
	for _, set := range []string{"statefulset/forkpen", "statefulset/forkpen-node"} {
		r.Kubectl("rollout", "status", set, "--timeout="+(2*kube.Patience).String())
	}
	r.awaitNodes(len(strings.Fields(r.Kubectl("get", "pods", "--selector=app.kubernetes.io/component=node", "--output=name"))))
}

// part runs a subtest on the release, and ends the test if that fails.
func (r *release) part(name string, test func(*testing.T, *release)) {
	if !r.t.Run(name, func(t *testing.T) { test(t, r.of(t)) }) {
		r.t.FailNow()
	}
}

// of returns the release as a subtest's.
func (r release) of(t *testing.T) *release {
	r.Namespace, r.t = r.For(t), t
	return &r
}

func (r *release) clientOf(url string) *client.Client {
	return must(client.New(client.Options{URL: url, APIKey: r.key}))(r.t)
}

func (r *release) address(pod, port string) string {
	return r.Get("pod/"+pod, "{.status.podIP}") + ":" + port
}

// forkpen runs the command line in a replica, and so as the operator.
func (r *release) forkpen(args ...string) string {
	r.t.Helper()
	return r.Exec(replicaPods[0], append([]string{"forkpen"}, args...)...)
}

// operate is forkpen for a command that prints JSON.
func (r *release) operate(result any, args ...string) {
	r.t.Helper()
	check(r.t, json.Unmarshal([]byte(r.forkpen(append(args, "--json")...)), result))
}

// remotely runs the command line here, with the key.
func (r *release) remotely(url string, args ...string) {
	r.t.Helper()
	cmd := exec.Command(testenv.Bin("forkpen"), args...)
	cmd.Env = []string{"HOME=" + r.t.TempDir(), "FORKPEN_URL=" + url, "FORKPEN_API_KEY=" + r.key}
	if out, err := cmd.CombinedOutput(); err != nil {
		r.t.Fatalf("forkpen %s: %v\n%s", args, err, out)
	}
}

// awaitNodes waits until each replica has so many ready.
func (r *release) awaitNodes(want int) {
	r.t.Helper()
	for _, pod := range replicaPods {
		kube.Eventually(r.t, func() error {
			var nodes []client.Node
			out, err := r.Try("exec", pod, "--", "forkpen", "node", "ls", "--json")
			if err == nil {
				err = json.Unmarshal([]byte(out), &nodes)
			}
			if err == nil && len(slices.DeleteFunc(nodes, func(n client.Node) bool { return n.State != client.NodeReady })) != want {
				err = fmt.Errorf("%s does not have %d nodes ready: %s", pod, want, out)
			}
			return err
		})
	}
}

func (r *release) node(pod string) client.Node {
	r.t.Helper()
	var nodes []client.Node
	r.operate(&nodes, "node", "ls")
	i := slices.IndexFunc(nodes, func(n client.Node) bool { return n.Name == pod })
	if i < 0 {
		r.t.Fatalf("%s is not among %+v", pod, nodes)
	}
	return nodes[i]
}

// on runs work while only one of the two nodes takes sandboxes. The other must have none.
func (r *release) on(pod string, work func()) {
	r.t.Helper()
	other := nodePods[1-slices.Index(nodePods, pod)]
	r.forkpen("node", "drain", other)
	r.awaitNodes(1)
	work()
	r.forkpen("node", "undrain", other)
	r.awaitNodes(2)
}

// guests counts the sandboxes that have a process in a pod.
func (r *release) guests(pod string) int { return len(r.Processes(pod, "runsc-sandbox")) }

// checkLogs fails if a pod has logged a fault, or has been restarted.
func (r *release) checkLogs() {
	r.t.Helper()
	for _, pod := range slices.Concat(replicaPods, nodePods) {
		for line := range strings.Lines(r.Kubectl("logs", pod)) {
			if strings.Contains(line, "level=ERROR") || strings.Contains(line, "panic") {
				r.t.Errorf("%s logged %s", pod, line)
			}
		}
		equal(r.t, r.Get("pod/"+pod, "{.status.containerStatuses[0].restartCount}"), "0")
	}
}

func writeFile(t *testing.T, path string, content []byte) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, content, 0o755))
}

// timed logs how long a step took.
func timed(t *testing.T, what string, step func()) {
	t.Helper()
	began := time.Now()
	step()
	t.Logf("%s: %v", what, time.Since(began).Round(100*time.Millisecond))
}
