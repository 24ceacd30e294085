//go:build cluster

package cluster

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/e2e/cluster/kube"
)

// testDrain evicts a node's pod with `kubectl drain`. The one machine is then cordoned, so no pod takes its place.
func testDrain(t *testing.T, r *release) {
	from, to := nodePods[0], nodePods[1]
	var scratch, durable, sleeper marked
	r.on(from, func() {
		scratch, durable, sleeper = mark(t, r.create("")), mark(t, r.create(workspace)), mark(t, r.create(""))
	})
	check(t, sleeper.Pause(t.Context()))
	equal(t, r.guests(from), 2)

	t.Cleanup(func() { r.Kubectl("uncordon", kube.Node) })
	r.Kubectl("label", "pod", from, "drain="+r.Name)
	r.Kubectl("drain", kube.Node, "--pod-selector=drain="+r.Name, "--delete-emptydir-data", "--timeout="+kube.Patience.String())
	for _, sb := range []marked{scratch, durable} {
		equal(t, r.await(sb.Sandbox, client.Running).Node, r.node(to).ID)
	}
	equal(t, r.get(sleeper.Sandbox).State, client.Paused)
	for _, sb := range []marked{scratch, durable, sleeper} {
		sb.intact(t)
	}
	equal(t, r.guests(to), 3)

	// The budget keeps the last one.
	eviction := filepath.Join(t.TempDir(), "eviction.json")
	writeFile(t, eviction, []byte(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "`+to+`"}}`))
	_, err := r.Try("create", "--raw="+strings.Join([]string{"/api/v1/namespaces", r.Name, "pods", to, "eviction"}, "/"), "--filename="+eviction)
	refused(t, err, "disruption budget")

	r.Kubectl("uncordon", kube.Node)
	r.awaitRollout()
}

// testAbandon scales the replicas down first, and takes the way out that the manual gives.
func testAbandon(t *testing.T, r *release) {
	pod := nodePods[0]
	r.on(pod, func() { must(r.api.Create(t.Context(), client.CreateOptions{}))(t) })
	await := func(pods ...string) {
		r.Kubectl(append([]string{"wait", "--for=delete", "--timeout=" + kube.Patience.String(), "pod"}, pods...)...)
	}
	r.Kubectl("scale", "statefulset", "forkpen", "--replicas=0")
	await(replicaPods...)
	r.Kubectl("scale", "statefulset", "forkpen-node", "--replicas=0")
	kube.Eventually(t, func() error {
		if !strings.Contains(r.Kubectl("logs", pod), "leaving, once") {
			return errors.New("it has not been told to end")
		}
		return nil
	})
	_, _ = r.Try("exec", pod, "--", "sh", "-c", "kill -QUIT 1") // which may end this shell too
	await(pod)
}
