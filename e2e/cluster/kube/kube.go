// Package kube gives tests a real Kubernetes cluster with one node. It needs root and cgroup v1.
//
// The cluster and the tests run in namespaces of their own, with no route out, and in children of the caller's
// cgroups. No setting of the machine changes, and nothing is left when the tests end or are killed.
//
// The program runs itself in three more roles. A warden stays outside, and clears up when its caller has gone. Below
// that is the first process of the namespaces, which reaps, and whose end is the end of all in them. Its child starts
// the daemons, and runs the tests.
package kube

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// Node is the name of the one node.
	Node = "node"
	// NodeAddress is where the kubelet's probes come from, and the tests' own connections.
	NodeAddress = "10.244.0.1"
	// ServerAddress stands for other machines. The API server and DNS are there, and the servers that tests start.
	ServerAddress = "10.244.0.2"

	podRange     = "10.244.0.0/16"
	serviceRange = "10.96.0.0/16"
	apiService   = "10.96.0.1"
	bridge       = "pods"
)

// These are in the cluster's own mounts.
const (
	configDir  = "/run/cluster"
	kubeconfig = configDir + "/kubeconfig"
	logDir     = "/var/log"
	volumeDir  = "/var/lib/volumes"
)

const (
	roleVar = "FORKPEN_CLUSTER_ROLE"
	// rootVar is the checkout, as testenv knows it.
	rootVar = "FORKPEN_TEST_ROOT"
	// readyVar is set by `make test-cluster`, which has made the fixtures already.
	readyVar = "FORKPEN_TEST_READY"
)

const (
	roleWarden = "warden"
	roleInit   = "init"
	roleBoot   = "boot"
	roleInside = "inside"
)

// Main is the body of a TestMain, in place of testenv.Main. It calls run in a new cluster that has the images, or in
// the one that the program was started in.
func Main(run func() int) {
	var err error
	switch os.Getenv(roleVar) {
	case "":
		err = startWarden()
	case roleWarden:
		err = ward()
	case roleInit:
		err = reap()
	case roleBoot:
		if err = boot(); err == nil {
			os.Exit(run())
		}
	case roleInside:
		os.Exit(run())
	}
	Exit(err)
}

// Exit ends the program with the status of the command that gave err, or else says what err is.
func Exit(err error) {
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // a wrapped one has more to say
		os.Exit(exit.ExitCode())
	} else if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// checkout returns the directory that has go.mod.
func checkout() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("run this in forkpen's checkout")
}

// environment is ours, for use inside: with the cluster's programs, and no proxy or other cluster.
func environment(root string) []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(v), "=")
		return strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "KUBE") || strings.HasPrefix(name, "HELM_") || strings.HasPrefix(name, "CONTAINERD_")
	})
	var path string
	for _, dir := range []string{"cluster/bin", "coredns/bin", "cluster/debian/usr/bin", "cluster/debian/usr/sbin"} {
		path += filepath.Join(root, ".cache", dir) + ":"
	}
	return append(env, rootVar+"="+root, "PATH="+path+os.Getenv("PATH")+":/usr/sbin:/sbin", "TMPDIR=/var/lib/tmp",
		"KUBECONFIG="+kubeconfig, "KUBECACHEDIR="+configDir+"/cache", "KUBERC=off", "CONTAINERD_NAMESPACE=k8s.io",
		"HELM_CACHE_HOME="+configDir+"/helm", "HELM_CONFIG_HOME="+configDir+"/helm", "HELM_DATA_HOME="+configDir+"/helm")
}

// command returns one that has our standard files.
func command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}

// again returns this program in another role.
func again(role string, env []string) *exec.Cmd {
	cmd := command(append([]string{"/proc/self/exe"}, os.Args[1:]...)...)
	cmd.Args[0], cmd.Env = os.Args[0], append(env, roleVar+"="+role)
	return cmd
}

// Inside reports whether this process is in a cluster.
func Inside() bool { return os.Getenv(roleVar) == roleInside }
