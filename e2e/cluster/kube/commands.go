package kube

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait.
const Patience = 2 * time.Minute

// output returns what a command prints, without the space around it. Its error has the complaints too.
func output(stdin io.Reader, args ...string) (string, error) {
	var complaints bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stderr = stdin, &complaints
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%.300s: %w\n%s%s", strings.Join(args, " "), err, out, &complaints)
	}
	return strings.TrimSpace(string(out)), err
}

func apply(manifest string, flags ...string) error {
	_, err := output(strings.NewReader(manifest), append([]string{"kubectl", "apply", "--server-side", "--filename=-"}, flags...)...)
	return err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Try runs kubectl in the namespace, and returns what it prints.
func (n *Namespace) Try(args ...string) (string, error) {
	return output(nil, append([]string{"kubectl", "--namespace=" + n.Name}, args...)...)
}

// Kubectl is Try for a command that must succeed.
func (n *Namespace) Kubectl(args ...string) string {
	n.t.Helper()
	out, err := n.Try(args...)
	must(n.t, err)
	return out
}

// TryHelm runs helm in the namespace, and returns what it prints.
func (n *Namespace) TryHelm(args ...string) (string, error) {
	return output(nil, append([]string{"helm", "--namespace=" + n.Name}, args...)...)
}

// Helm is TryHelm for a command that must succeed.
func (n *Namespace) Helm(args ...string) string {
	n.t.Helper()
	out, err := n.TryHelm(args...)
	must(n.t, err)
	return out
}

// Apply makes or changes the objects of a manifest.
func (n *Namespace) Apply(manifest string) {
	n.t.Helper()
	must(n.t, apply(manifest, "--namespace="+n.Name))
}

// Exec runs a command in a pod's first container, where it must succeed.
func (n *Namespace) Exec(pod string, command ...string) string {
	n.t.Helper()
	return n.Kubectl(append([]string{"exec", pod, "--"}, command...)...)
}

// Get returns a field of an object, as in Get("pod/a", "{.status.podIP}").
func (n *Namespace) Get(object, jsonPath string) string {
	n.t.Helper()
	return n.Kubectl("get", object, "--output=jsonpath="+jsonPath)
}

// Wait waits for an object to exist, and then for what `kubectl wait --for` takes, as in Wait("pod/a", "condition=Ready").
func (n *Namespace) Wait(object, condition string) {
	n.t.Helper()
	if condition != "delete" {
		n.Kubectl("wait", object, "--for=create", "--timeout="+Patience.String())
	}
	n.Kubectl("wait", object, "--for="+condition, "--timeout="+Patience.String())
}

// Eventually is testenv's, at a pace that suits a check that runs kubectl.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(250 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("still, after %v: %v", Patience, err)
		}
	}
}
