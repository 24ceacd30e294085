package kube

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/forkpen/forkpen/internal/testenv"
)

// One certificate is the authority, every server's and the administrator's. Its key signs service accounts' tokens too.
const (
	certFile = configDir + "/cert.pem"
	keyFile  = configDir + "/key.pem"
)

func credentials() (cert, key []byte, _ error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true,
		KeyUsage:    x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames:    []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"},
		IPAddresses: []net.IP{net.ParseIP(NodeAddress), net.ParseIP(ServerAddress), net.ParseIP(apiService)},
	}
	cert, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	key, keyErr := x509.MarshalECPrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key}), errors.Join(err, keyErr)
}

func writeConfig() error {
	cert, key, err := credentials()
	for name, text := range map[string]string{
		"cert.pem": string(cert), "key.pem": string(key), "kubeconfig": clientConfig,
		"containerd.toml": containerdConfig + `bin_dir = "` + testenv.Path(".cache/cluster/debian/usr/lib/cni") + `"`,
		"pods.conflist":   networkConfig, "kubelet.yaml": kubeletConfig, "proxy.yaml": proxyConfig, "Corefile": dnsConfig,
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(configDir, name), []byte(text), 0o600))
	}
	return err
}

const clientConfig = `
apiVersion: v1
kind: Config
clusters: [{name: tests, cluster: {server: "https://` + ServerAddress + `:6443", certificate-authority: ` + certFile + `}}]
users: [{name: admin, user: {client-certificate: ` + certFile + `, client-key: ` + keyFile + `}}]
contexts: [{name: tests, context: {cluster: tests, user: admin}}]
current-context: tests
`

const containerdConfig = `
version = 2
disabled_plugins = [
	"io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
	"io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + Toolbox + `"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
conf_dir = "` + configDir + `"
`

const networkConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
	"type": "bridge", "bridge": "` + bridge + `", "hairpinMode": true,
	"ipam": {
		"type": "host-local", "routes": [{"dst": "0.0.0.0/0", "gw": "` + NodeAddress + `"}],
		"ranges": [[{"subnet": "` + podRange + `", "rangeStart": "10.244.1.1", "gateway": "` + NodeAddress + `"}]]
	}
}]}`

const kubeletConfig = `
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: ` + NodeAddress + `
tlsCertFile: ` + certFile + `
tlsPrivateKeyFile: ` + keyFile + `
authentication: {x509: {clientCAFile: ` + certFile + `}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/kubelet/flex
clusterDNS: [` + ServerAddress + `]
clusterDomain: cluster.local
resolvConf: ""
# The disk is the machine's, and an image that is collected cannot be pulled again.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: true
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
`

// Zeros leave the machine's connection tracking as it is.
const proxyConfig = `
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: ` + kubeconfig + `}
mode: nftables
nftables: {minSyncPeriod: 100ms}
clusterCIDR: ` + podRange + `
oomScoreAdj: 0
conntrack: {maxPerCore: 0, min: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
`

const dnsConfig = `
. {
	bind ` + ServerAddress + `
	errors
	kubernetes cluster.local in-addr.arpa {
		kubeconfig ` + kubeconfig + ` tests
	}
}
`
