//go:build cluster

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/e2e/cluster/kube"
)

// TestChart checks what the chart makes of its values, with no pod.
func TestChart(t *testing.T) {
	n := kube.NewNamespace(t)
	required := []string{"image.repository=example.test/forkpen", "database.existingSecret=database", "bucket.url=s3://bucket"}
	set := func(values ...string) string { return "--set=" + strings.Join(values, ",") }
	with := func(values ...string) string { return set(slices.Concat(required, values)...) }

	for i, value := range required {
		name, _, _ := strings.Cut(value, "=")
		_, err := n.TryHelm("install", "forkpen", chart, set(slices.Delete(slices.Clone(required), i, i+1)...))
		refused(t, err, name+" is required")
	}
	for value, words := range map[string]string{
		"ingress.enabled=true":                  "domain is required",
		"settings.database=postgres://db":       "cannot have database",
		"nodes.settings.key-dir=/keys":          "cannot have key-dir",
		"bucket.url=https://bucket.example.com": "/bucket/url",
		"nodeLease=40":                          "/nodeLease",
		"nodes.memory=2GiB":                     "/nodes/memory",
		"nodes.replicas=3":                      "'replicas' not allowed",
	} {
		_, err := n.TryHelm("install", "forkpen", chart, with(value))
		refused(t, err, words)
	}

	// With every option on, the API server takes each object. Nothing here enforces a NetworkPolicy or serves an Ingress.
	all := with("nodes.count=1", "saveInterval=0", "domain=sandboxes.example.com", "ingress.enabled=true", "ingress.className=any", "ingress.tlsSecret=public", "tls.existingSecret=tls",
		"autoscaling.enabled=true", "autoscaling.matchLabels.service=forkpen", "nodes.persistence.storageClassName=fast", "nodes.priorityClassName=high",
		"nodes.nodeSelector.pool=none", "nodes.tolerations[0].operator=Exists", "replicas.nodeSelector.pool=none", "replicas.maxUnavailable=50%",
		"networkPolicy.apiFrom[0].ipBlock.cidr=192.0.2.0/24", "networkPolicy.metricsFrom[0].podSelector.matchLabels.app=prometheus",
		"keys.existingSecret=keys", "image.pullSecrets[0].name=registry", "extraEnv[0].name=A", "extraEnv[0].value=b",
		"settings.max-queue=1000000", "settings.pool-size=4", "nodes.settings.pool-size=0", "settings.allow-private={a:1,b:2}")
	for _, values := range []string{with(), all} {
		n.Helm("lint", "--strict", chart, values)
	}
	n.Helm("install", "forkpen", chart, all)
	setting := func(set, name string) string {
		return n.Get("statefulset/"+set, `{.spec.template.spec.containers[0].env[?(@.name=="FORKPEN_`+name+`")].value}`)
	}
	equal(t, fmt.Sprintln(setting("forkpen", "DOMAIN"), setting("forkpen", "MAX_QUEUE"), setting("forkpen", "POOL_SIZE"), setting("forkpen-node", "POOL_SIZE"), setting("forkpen-node", "ALLOW_PRIVATE")),
		"sandboxes.example.com:443 1000000 4 0 a:1,b:2\n")
	equal(t, setting("forkpen", "SAVE_INTERVAL"), "0")
	equal(t, n.Get("statefulset/forkpen-node", "{..containers[0].resources..memory}"), "8Gi 8Gi")
	equal(t, n.Get("ingress/forkpen", "{.spec.rules[*].host}"), "sandboxes.example.com *.sandboxes.example.com")
	admitted := func(role string) string {
		return n.Get("networkpolicy/forkpen-"+role, `{range .spec.ingress[*]}{.ports[*].port}:{.from..app\.kubernetes\.io/component}{.from..app}{.from..cidr};{end}`)
	}
	equal(t, admitted("replica"), "7412:replica node;7411:192.0.2.0/24;")
	equal(t, admitted("node"), "7412:replica;7411:prometheus;")
}
