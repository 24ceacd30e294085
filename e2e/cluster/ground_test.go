//go:build cluster

package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/forkpen/forkpen/e2e/cluster/kube"
)

// TestGround checks the cluster itself, so that no other test's failure is its fault.
func TestGround(t *testing.T) {
	n := kube.NewNamespace(t)
	n.Helm("install", "web", "testdata/web", "--set=image="+kube.Toolbox, "--wait")
	fetch := func(pod, address string) (string, error) {
		return n.Try("exec", pod, "--", "timeout", "2", "wget", "-qO-", address)
	}
	reaches := func(pod, address, want string) {
		t.Helper()
		kube.Eventually(t, func() error {
			if page, err := fetch(pod, address); err != nil || page != want {
				return fmt.Errorf("%s has %q from %s: %w", pod, page, address, err)
			}
			return nil
		})
	}

	// A Service leads to each of its pods, from one of them too, and a headless one names them.
	reaches("web-0", "http://web", "web-0")
	reaches("web-0", "http://web", "web-1")
	reaches("web-0", "http://web-1.each", "web-1")
	_, page := get(t, nil, "http://web."+n.Name+".svc.cluster.local", "")
	contains(t, page, "web-")

	// A pod's token is its service account's, which may do what it is granted.
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(n.Exec("web-0", "cat", account+"ca.crt")))
	api := n.Exec("web-0", "sh", "-c", "nc $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT -e true && echo $KUBERNETES_SERVICE_HOST")
	pods, token := "https://"+api+"/api/v1/namespaces/"+n.Name+"/pods", n.Exec("web-0", "cat", account+"token")
	status, page := get(t, roots, pods, token)
	equal(t, status, http.StatusForbidden)
	contains(t, page, "system:serviceaccount:"+n.Name+":default")
	n.Kubectl("create", "rolebinding", "view", "--clusterrole=view", "--serviceaccount="+n.Name+":default")
	kube.Eventually(t, func() error {
		if status, page := get(t, roots, pods, token); status != http.StatusOK {
			return fmt.Errorf("%d: %s", status, page)
		}
		return nil
	})

	// Pods reach the servers while those run.
	postgres, s3 := kube.Postgres(t), kube.S3(t)
	database, err := postgres.NewDatabase()
	check(t, err)
	parsed, err := url.Parse(database)
	check(t, err)
	connect := func(pod string, to *url.URL) error {
		_, err := n.Try("exec", pod, "--", "nc", "-w", "1", to.Hostname(), to.Port(), "-e", "true")
		return err
	}
	postgres.Stop()
	s3.Stop()
	refused(t, connect("web-0", parsed), "refused")
	refused(t, connect("web-0", s3.Client.EndpointURL()), "refused")
	check(t, postgres.Start())
	check(t, s3.Start())
	check(t, connect("web-0", parsed))
	check(t, connect("web-0", s3.Client.EndpointURL()))

	// A pod that is cut off reaches nothing, and only its node reaches it.
	cutOff := &url.URL{Scheme: "http", Host: n.Get("pod/web-0", "{.status.podIP}") + ":80"}
	join := n.Cut("web-0")
	refused(t, connect("web-0", parsed), "timed out")
	refused(t, connect("web-0", &url.URL{Host: api + ":443"}), "timed out")
	refused(t, connect("web-1", cutOff), "timed out")
	check(t, connect("web-1", parsed))
	_, page = get(t, nil, cutOff.String(), "")
	equal(t, page, "web-0")
	join()
	check(t, connect("web-0", parsed))
	check(t, connect("web-1", cutOff))

	// A volume outlives its pod.
	n.Kubectl("delete", "pod", "web-1")
	reaches("web-0", "http://web-1.each", "web-1\nweb-1")
	saved, err := os.ReadFile(filepath.Join(n.Volume("data-web-1"), "index.html"))
	check(t, err)
	equal(t, string(saved), "web-1\nweb-1\n")
}

func TestGroundIsClosed(t *testing.T) {
	routes, err := os.ReadFile("/proc/net/route")
	check(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(routes)), "\n")[1:] {
		if fields := strings.Fields(line); fields[0] != "pods" || fields[1] == "00000000" {
			t.Errorf("a route may lead out: %s", line)
		}
	}
	const writable = 2
	for _, setting := range []string{"/proc/sys/vm/swappiness", "/proc/sys/kernel/panic", "/proc/sys/fs/file-max", "/sys/module"} {
		equal(t, syscall.Access(setting, writable), error(syscall.EROFS))
	}
}

func get(t *testing.T, roots *x509.CertPool, address, token string) (status int, page string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	check(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	response, err := client.Do(request)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, strings.TrimSpace(string(body))
}
