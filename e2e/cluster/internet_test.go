//go:build cluster

package cluster

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/forkpen/forkpen/e2e/cluster/kube"
	"github.com/forkpen/forkpen/internal/testenv"
)

// sites has a handler for each host that a test serves. Any other answers with a digest of its Authorization header.
var sites sync.Map

// internet is all that the pods can reach beyond the cluster.
var internet = sync.OnceValues(func() (*testenv.Internet, error) {
	dir, err := os.MkdirTemp("", "internet")
	if err != nil {
		return nil, err
	}
	return testenv.StartInternetOn(dir, kube.ServerAddress, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if site, ok := sites.Load(r.Host); ok {
			site.(http.Handler).ServeHTTP(w, r)
		} else {
			fmt.Fprintf(w, "auth=%.8x", sha256.Sum256([]byte(r.Header.Get("Authorization"))))
		}
	}))
})

func serveSite(t *testing.T, host string, handler http.HandlerFunc) {
	sites.Store(host, handler)
	t.Cleanup(func() { sites.Delete(host) })
}

// direct hands requests to a handler, with no network.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	w, served := httptest.NewRecorder(), r.Clone(r.Context())
	if served.Body == nil {
		served.Body = io.NopCloser(new(bytes.Reader))
	}
	d.ServeHTTP(w, served)
	response := w.Result()
	response.Request = r
	return response, nil
}

// registryOf returns one that has a single image, of layers that are plain tar archives.
func registryOf(t *testing.T, ref string, env []string, layers ...[]byte) http.Handler {
	t.Helper()
	image := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Env: env}}))(t)
	for _, layer := range layers {
		image = must(mutate.AppendLayers(image, static.NewLayer(layer, types.DockerUncompressedLayer)))(t)
	}
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	check(t, remote.Write(must(name.ParseReference(ref))(t), image, remote.WithTransport(direct{handler})))
	return handler
}
