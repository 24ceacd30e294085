//go:build cluster

package cluster

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/e2e/cluster/kube"
)

// TestAutoscaling has Kubernetes's own autoscaler size a fleet whose nodes hold one sandbox each.
func TestAutoscaling(t *testing.T) {
	r := newRelease(t)
	r.seed()
	r.install("nodes.settings.max-sandboxes=1", "replicas.settings.queue-timeout=3m",
		"autoscaling.enabled=true,autoscaling.minNodes=1,autoscaling.maxNodes=2,autoscaling.sandboxesPerNode=1",
		"autoscaling.behavior.scaleDown.stabilizationWindowSeconds=0")
	serveExternalMetrics(t, r)
	// settles waits until the autoscaler has acted on these readings: creates that wait, and sandboxes for each node.
	settles := func(readings, nodes string) {
		t.Helper()
		kube.Eventually(t, func() error {
			if have := r.Get("horizontalpodautoscaler/forkpen-node", "{.status.currentMetrics[0].external.current.value} {.status.currentMetrics[1].external.current.averageValue}"); have != readings {
				return fmt.Errorf("the autoscaler has read %q", have)
			}
			return nil
		})
		equal(t, r.Get("statefulset/forkpen-node", "{.spec.replicas}"), nodes)
	}

	check(t, r.create("").Pause(t.Context())) // which takes no place
	first := r.create("")
	settles("0 1", "1")
	var second marked
	timed(t, "a create that waits for a new node", func() { second = mark(t, r.create("")) })
	equal(t, second.Node, r.node(nodePods[1]).ID)
	settles("0 1", "2")

	// The node that goes is the last, whose sandbox moves to the first.
	check(t, first.Delete(t.Context()))
	r.Wait("pod/"+nodePods[1], "delete")
	equal(t, r.await(second.Sandbox, client.Running).Node, first.Node)
	second.intact(t)
	r.awaitNodes(1)
}

// serveExternalMetrics stands in for Prometheus and its adapter, with the two rules that the chart's values give.
func serveExternalMetrics(t *testing.T, r *release) {
	const group = "external.metrics.k8s.io"
	var replicas []string
	for _, pod := range replicaPods {
		replicas = append(replicas, "http://"+r.address(pod, "7411")+"/metrics")
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/apis/"+group+"/v1beta1", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "`+group+`/v1beta1", "resources": [
			{"name": "forkpen_creates_queued", "namespaced": true, "kind": "ExternalMetricValueList", "verbs": ["get"]}]}`)
	})
	mux.HandleFunc("/apis/"+group+"/v1beta1/namespaces/"+r.Name+"/", func(w http.ResponseWriter, req *http.Request) {
		name := path.Base(req.URL.Path)
		_, leftOut, _ := strings.Cut(strings.TrimSuffix(req.FormValue("labelSelector"), ")"), "state notin (")
		var value float64
		for _, url := range replicas {
			page, err := scrape(url, r.key)
			if err != nil || !strings.Contains(page, "\n"+name) {
				http.Error(w, fmt.Sprint("a replica does not have ", name, err), http.StatusServiceUnavailable)
				return
			}
			own := total(page, name+" ") + total(page, name+"{")
			for state := range strings.SplitSeq(leftOut, ",") {
				own -= total(page, fmt.Sprintf("%s{state=%q}", name, state))
			}
			if name == "forkpen_sandboxes" {
				value = max(value, own)
			} else {
				value += own
			}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{
			"kind": "ExternalMetricValueList", "apiVersion": group + "/v1beta1",
			"items": []any{map[string]any{"metricName": name, "timestamp": time.Now().UTC().Format(time.RFC3339), "value": fmt.Sprint(value)}},
		})
	})
	server := &httptest.Server{Listener: must(net.Listen("tcp", kube.ServerAddress+":0"))(t), Config: &http.Server{Handler: mux}}
	server.StartTLS()
	t.Cleanup(server.Close)
	r.Apply(fmt.Sprintf(`---
{apiVersion: v1, kind: Service, metadata: {name: metrics}, spec: {type: ExternalName, externalName: %s}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.%s}
spec: {group: %[2]s, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: %s, name: metrics, port: %d}}
`, kube.ServerAddress, group, r.Name, server.Listener.Addr().(*net.TCPAddr).Port))
	t.Cleanup(func() { r.Kubectl("delete", "apiservice", "v1beta1."+group) })
	r.Wait("apiservice/v1beta1."+group, "condition=Available")
}
