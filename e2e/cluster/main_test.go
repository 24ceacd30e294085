//go:build cluster

// Package cluster tests forkpen on a real Kubernetes cluster. `make test-cluster` runs it.
package cluster

import (
	"strings"
	"testing"

	"github.com/forkpen/forkpen/e2e/cluster/kube"
)

func TestMain(m *testing.M) { kube.Main(m.Run) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("have %v, want %v", got, want)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

// refused checks that a command failed, and how.
func refused(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("it succeeded, and should have said %q", parts)
	}
	contains(t, err.Error(), parts...)
}
