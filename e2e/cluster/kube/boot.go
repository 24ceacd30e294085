package kube

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// boot starts the daemons, and returns once a pod can run, and reach a Service by its name.
func boot() error {
	if err := errors.Join(os.Setenv(roleVar, roleInside), writeConfig()); err != nil {
		return err
	}
	api, err := newAPI()
	if err != nil {
		return err
	}
	runtime := make(chan error, 1)
	var g errgroup.Group
	g.Go(func() error {
		err := startRuntime()
		if runtime <- err; err != nil {
			return err
		}
		return LoadForkpen()
	})
	if err := errors.Join(startControlPlane(api), <-runtime); err != nil {
		return err
	}
	g.Go(func() error { return startNode(api) })
	g.Go(func() error { return apply(storageClass) })
	return g.Wait()
}

func startRuntime() error {
	daemon("containerd", "--config="+configDir+"/containerd.toml")
	if err := await("containerd", func() error { _, err := os.Stat("/run/containerd/containerd.sock"); return err }); err != nil {
		return err
	}
	return loadToolbox()
}

func startControlPlane(api api) error {
	daemon("etcd", "--data-dir=/run/etcd", "--logger=zap", "--heartbeat-interval=20", "--election-timeout=100",
		"--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379",
		"--listen-peer-urls=http://127.0.0.1:2380", "--initial-advertise-peer-urls=http://127.0.0.1:2380", "--initial-cluster=default=http://127.0.0.1:2380")
	if err := await("etcd", func() error { return dial("127.0.0.1:2379") }); err != nil {
		return err
	}
	daemon("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--bind-address="+ServerAddress, "--advertise-address="+ServerAddress,
		"--tls-cert-file="+certFile, "--tls-private-key-file="+keyFile, "--client-ca-file="+certFile, "--authorization-mode=RBAC",
		"--kubelet-client-certificate="+certFile, "--kubelet-client-key="+keyFile, "--kubelet-preferred-address-types=InternalIP",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile,
		"--service-cluster-ip-range="+serviceRange, "--allow-privileged", "--enable-priority-and-fairness=false", "--profiling=false")
	if err := api.await("/readyz", "ok"); err != nil {
		return err
	}
	alone := []string{"--kubeconfig=" + kubeconfig, "--leader-elect=false", "--secure-port=0"}
	daemon("kube-controller-manager", append(alone, "--root-ca-file="+certFile, "--service-account-private-key-file="+keyFile,
		"--flex-volume-plugin-dir=/var/lib/kubelet/flex", "--kube-api-qps=200", "--kube-api-burst=400", "--pvclaimbinder-sync-period=2s")...)
	daemon("kube-scheduler", alone...)
	daemon("coredns", "-conf", configDir+"/Corefile")
	return nil
}

func startNode(api api) error {
	daemon("kubelet", "--config="+configDir+"/kubelet.yaml", "--kubeconfig="+kubeconfig, "--node-ip="+NodeAddress, "--housekeeping-interval=1m")
	if err := api.await("/api/v1/nodes/"+Node, "KubeletReady"); err != nil {
		return err
	}
	daemon("kube-proxy", "--config="+configDir+"/proxy.yaml")
	if err := api.await("/api/v1/namespaces/default/configmaps/kube-root-ca.crt", "CERTIFICATE"); err != nil {
		return err
	}
	return await("the API server's Service", func() error { return dial("kubernetes.default.svc.cluster.local.:443") })
}

// daemon starts one that logs to a file of its name. None should end before the cluster, so its end is the program's.
func daemon(name string, args ...string) {
	path := filepath.Join(logDir, name+".log")
	go func() {
		log, err := os.Create(path)
		if err == nil {
			cmd := exec.Command(name, args...)
			cmd.Stdout, cmd.Stderr = log, log
			cmd.Env = append(os.Environ(), "GOGC=400") // memory is cheaper than CPU time
			err = cmd.Run()
		}
		Exit(fmt.Errorf("%s has ended: %v\n%s", name, err, tail(path, 4000))) //nolint:errorlint // it may be nil
	}()
}

func tail(path string, n int) []byte {
	text, _ := os.ReadFile(path)
	return text[max(0, len(text)-n):]
}

func dial(address string) error {
	conn, err := net.DialTimeout("tcp4", address, 200*time.Millisecond)
	if err != nil {
		return err
	}
	return conn.Close()
}

// await polls a step of the start. If that never comes, the error has the end of every daemon's log.
func await(what string, check func() error) (err error) {
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if err = check(); err == nil {
			return nil
		}
	}
	logs, _ := filepath.Glob(logDir + "/*.log")
	var ends string
	for _, log := range logs {
		ends += fmt.Sprintf("\n== %s\n%s", log, tail(log, 1500))
	}
	return fmt.Errorf("wait for %s: %w%s", what, err, ends)
}

// api asks the API server, which costs much less than a run of kubectl.
type api struct{ client *http.Client }

func newAPI() (api, error) {
	cert, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return api{}, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{cert}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(cert.Leaf)
	return api{&http.Client{Transport: &http.Transport{TLSClientConfig: config}, Timeout: 10 * time.Second}}, nil
}

// await waits until a path is served, and has this text.
func (a api) await(path, text string) error {
	return await(path, func() error {
		response, err := a.client.Get("https://" + ServerAddress + ":6443" + path)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && (response.StatusCode != http.StatusOK || !strings.Contains(string(body), text)) {
			err = fmt.Errorf("%s: %s", response.Status, body)
		}
		return err
	})
}
