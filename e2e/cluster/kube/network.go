package kube

import (
	"os"
	"sync"
	"testing"

	"github.com/forkpen/forkpen/internal/testenv"
)

// Cut drops every packet from or to a pod without a word, until join is called or the test ends. As when its machine
// is cut off, it still reaches NodeAddress: probes pass, and kubectl exec and the test's own connections work.
func (n *Namespace) Cut(pod string) (join func()) {
	n.t.Helper()
	address := n.Get("pod/"+pod, "{.status.podIP}")
	change := func(verb string) {
		_, err := output(nil, "nft", verb+" element bridge tests cut { "+address+" }")
		must(n.t, err)
	}
	change("add")
	join = sync.OnceFunc(func() { change("delete") })
	n.t.Cleanup(join)
	return join
}

// Postgres starts a server that pods can reach, and that ends with the test.
func Postgres(t testing.TB) *testenv.Postgres {
	t.Helper()
	dir, err := os.MkdirTemp("", "postgres") // a test's own may be too long for its socket
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	server, err := testenv.StartPostgresOn(dir, ServerAddress)
	must(t, err)
	t.Cleanup(server.Stop)
	return server
}

// S3 starts a server that pods can reach, and that ends with the test.
func S3(t testing.TB) *testenv.S3 {
	t.Helper()
	server, err := testenv.StartS3On(t.TempDir(), ServerAddress)
	must(t, err)
	t.Cleanup(server.Stop)
	return server
}
