//go:build cluster

package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/e2e/cluster/kube"
	leases "github.com/forkpen/forkpen/internal/kube"
	"github.com/forkpen/forkpen/internal/testenv"
	"github.com/forkpen/forkpen/proto/forkpen/node/v1/nodev1connect"
)

func testRoles(t *testing.T, r *release) {
	replica, node := replicaPods[0], nodePods[0]
	keys := func(pod string) string {
		return strings.Join(strings.Fields(r.Exec(pod, "ls", "/etc/forkpen/keys")), " ")
	}
	equal(t, keys(replica), "cluster-ca.crt gateway-ca.pem receipt.key replica.pem secret.key token.key")
	equal(t, keys(node), "archive.key cluster-ca.crt gateway-ca.pem node.pem")
	equal(t, strings.Contains(r.Exec(replica, "env"), r.database), true)
	equal(t, strings.Contains(r.Exec(node, "env"), "postgres"), false)
	equal(t, r.Exec(node, "find", "/var/lib/forkpen", "-name", "*.key"), "")

	contains(t, r.Exec(replica, "cat", "/proc/1/status"), "Uid:\t65532", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
	for _, pod := range []string{replica, node} {
		contains(t, r.Exec(pod, "findmnt", "--noheadings", "--output=OPTIONS", "/"), "ro,")
	}

	// The service account may do no more than any other, but for leases.
	allowed := func(account string) (rules []string) {
		for line := range strings.Lines(r.Kubectl("auth", "can-i", "--list", "--as=system:serviceaccount:"+r.Name+":"+account)) {
			rules = append(rules, strings.Join(strings.Fields(line), " "))
		}
		return rules
	}
	anyone := allowed("default")
	own := slices.DeleteFunc(allowed("forkpen"), func(rule string) bool { return slices.Contains(anyone, rule) })
	equal(t, strings.Join(own, "\n"), "leases.coordination.k8s.io [] [] [list create patch delete]")
}

func testPeers(t *testing.T, r *release) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(r.keyDir, "cluster-ca.crt")))(t))
	url := fmt.Sprintf("https://%s/%s%s", r.address(nodePods[0], "7412"), r.node(nodePods[0]).ID, nodev1connect.NodeServiceGetStatusProcedure)
	call := func(identity string) (string, error) {
		config := &tls.Config{RootCAs: roots, ServerName: "node.forkpen.internal"}
		if path := filepath.Join(r.keyDir, identity); identity != "" {
			config.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(path, path))(t)}
		}
		transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
		defer transport.CloseIdleConnections()
		response, err := (&http.Client{Transport: transport}).Post(url, "application/json", strings.NewReader("{}"))
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return response.Status + " " + string(body), err
	}
	contains(t, must(call("replica.pem"))(t), "200 OK", `"admitted"`)
	contains(t, must(call("node.pem"))(t), "403 Forbidden", "role")
	_, err := call("")
	refused(t, err)
	kube.Eventually(t, func() error { // the caller may see only that the connection has ended
		if log := r.Kubectl("logs", nodePods[0]); !strings.Contains(log, "didn't provide a certificate") {
			return fmt.Errorf("the node has not said why: %s", log)
		}
		return nil
	})
}

// testLeases holds the real API server, under the chart's Role, to what the stand-in for it does.
func testLeases(t *testing.T, r *release) {
	account := t.TempDir()
	for _, file := range []string{"token", "namespace", "ca.crt"} {
		writeFile(t, filepath.Join(account, file), []byte(r.Exec(nodePods[0], "cat", leases.DefaultAccount+"/"+file)))
	}
	for _, name := range []string{"KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"} {
		t.Setenv(name, r.Exec(nodePods[0], "printenv", name))
	}
	testenv.CheckLeases(t, must(leases.Open(account))(t))
}
