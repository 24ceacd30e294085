//go:build cluster

package cluster

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/e2e/cluster/kube"
)

// TestFreshInstall starts from an empty database and no keys, with the options that the other tests leave off.
func TestFreshInstall(t *testing.T) {
	r, in := newRelease(t), must(internet())(t)
	domain := "forkpen." + r.Name + ".svc.cluster.local"
	leaf := must(in.CA.Leaf(domain))(t)
	r.Kubectl("create", "secret", "generic", "tls", "--type=kubernetes.io/tls",
		"--from-literal=tls.crt="+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Certificate[0]})),
		"--from-literal=tls.key="+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(leaf.PrivateKey))(t)})))
	serveDebian(t, "mirror.test")
	notes := r.helm("install", "domain="+domain, "tls.existingSecret=tls", "nodes.count=1", "nodes.memory=3Gi", "nodes.privileged=true", "nodes.persistence.enabled=false",
		"settings.debian-mirror=http://mirror.test http://mirror.test")
	r.awaitRollout()
	equal(t, r.Kubectl("get", "jobs,roles,rolebindings,serviceaccounts", "--field-selector=metadata.name=forkpen-keys", "--output=name"), "")

	// The commands in the notes work as they stand. A replica cannot run mmdebstrap, so base is made on a node, from Debian's image.
	var printed []string
	for line := range strings.Lines(notes) {
		if strings.Contains(line, " -- forkpen ") {
			printed = append(printed, r.Kubectl(strings.Fields(line)[1:]...))
		}
	}
	equal(t, len(printed), 3)
	contains(t, printed[1], nodePods[0], "ready")
	r.api = must(client.New(client.Options{URL: "https://" + domain + ":7411", APIKey: printed[0], CA: in.CA.PEM}))(t)
	contains(t, r.forkpen("template", "logs", must(r.api.Template(t.Context(), "base"))(t).Build), "Starting from Debian's own image")
	status, _ := get(t, nil, "http://"+domain+":7411/health", "")
	equal(t, status, http.StatusBadRequest)

	// A privileged node's quotas are hard.
	sb := mark(t, r.create("state: {disk: durable}\nresources: {disk: 64MiB}"))
	_, err := try(t.Context(), sb.Sandbox, "trap 'rm big' EXIT; head -c 100M /dev/zero >big")
	refused(t, err, "No space left")

	// What is in the bucket outlives the release, since its keys do.
	check(t, sb.Pause(t.Context()))
	r.forkpen("node", "drain", nodePods[0])
	keys := r.Get("secret/forkpen-keys", "{.data}")
	r.Helm("uninstall", "forkpen")
	r.Kubectl("wait", "pods", "--all", "--for=delete", "--timeout="+kube.Patience.String())
	r.helm("install")
	r.awaitRollout()
	equal(t, r.Get("secret/forkpen-keys", "{.data}"), keys)
	kube.Eventually(t, func() error { _, err := r.api.Status(t.Context()); return err })
	sb.intact(t)
}
