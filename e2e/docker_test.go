package e2e

import (
	"io"
	"log"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

const (
	awaitDocker = "for i in {1..300}; do test -S /run/docker.sock && exec docker version; sleep 1; done; false"
	importShell = `tar -ch /bin/bash /bin/sleep $(ldd /bin/bash | grep -o '/[^ ]*') | docker import - shell`
	// getStatuses, in a container, prints how two hosts answer.
	getStatuses = `for host in docker other; do
		exec 3<>/dev/tcp/$host.vm.test/80; printf "GET / HTTP/1.0\r\nHost: $host.vm.test\r\n\r\n" >&3; read -r _ status _ <&3; echo $host $status
	done`
)

// standInForDockerHub has Docker Hub's names on the tests' internet. As there, tokens and layers come from hosts of their own.
func standInForDockerHub(t *testing.T) *privateRegistry {
	const host, tokens, layers = "registry-1.docker.io", "auth.docker.io", "production.cloudfront.docker.com"
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	for name, handler := range map[string]http.HandlerFunc{
		layers: inner.ServeHTTP,
		tokens: func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"token": "anyone"}`) },
		host: func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer anyone" {
				w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+tokens+`/token",service="registry.docker.io"`)
				w.WriteHeader(http.StatusUnauthorized)
			} else if r.Method == http.MethodGet && path.Base(path.Dir(r.URL.Path)) == "blobs" {
				http.Redirect(w, r, "https://"+layers+r.URL.Path, http.StatusTemporaryRedirect)
			} else {
				inner.ServeHTTP(w, r)
			}
		},
	} {
		internet.Move(name, testenv.Public)
		serveSite(t, name, handler)
	}
	return &privateRegistry{host: host}
}

func TestVMRunsDocker(t *testing.T) {
	t.Parallel()
	r, ctx := serveVMs(t), t.Context()
	must(r.api.SetSecret(ctx, "registry", "open sesame", "private.vm.test"))(t)
	contract := strings.Replace(readFile(t, testenv.Path("examples", "docker.yaml")), "[dockerhub]", "[dockerhub, docker.vm.test, private.vm.test]", 1)
	sb := r.create(t, client.CreateOptions{Contract: contract + "\nsecrets: [{name: registry}]"})
	sh(t, sb, awaitDocker)
	equal(t, sh(t, sb, "docker info -f '{{.Driver}} {{.CgroupVersion}}'"), "overlay2 2")
	sh(t, sb, importShell)
	contains(t, sh(t, sb, `docker run --rm --memory 64m shell /bin/bash -c 'echo PID $$ has $(</sys/fs/cgroup/memory.max); `+getStatuses+"'"), "PID 1 has 67108864", "docker 200", "other 403")

	equal(t, sh(t, sb, `has() { grep -c ^dummy /proc/modules; }; for flag in -n -q -r; do sudo modprobe $flag dummy; has; done | xargs`), "0 1 0")

	// TLS to Docker Hub passes untouched, so Docker must trust the tests' own CA. That to a secret's host has the gateway's, which it trusts already.
	standInForDockerHub(t).push(t, "library/tools:1", makeImage(t, nil, toolsLayer(t), layerOf(t, "from", "the hub")))
	sh(t, sb, "sudo install -D /dev/stdin /etc/docker/certs.d/docker.io/ca.crt <<END\n"+string(internet.CA.PEM)+"END")
	equal(t, sh(t, sb, "docker run --rm tools:1 /bin/cat /from"), "the hub")
	private := newRegistry(t, "private.vm.test").push(t, "app:1", makeImage(t, nil, toolsLayer(t), layerOf(t, "from", "behind a password")))
	sh(t, sb, "echo $REGISTRY | docker login private.vm.test --username reader --password-stdin")
	equal(t, sh(t, sb, "echo FROM "+private+" | docker build -q -t built - >/dev/null; docker run --rm built /bin/cat /from"), "behind a password")

	// A container is the sandbox's too: it sleeps and wakes with it.
	id := sh(t, sb, "docker run -d -p 8080:80 shell /bin/sleep 1000")
	check(t, sb.Pause(ctx))
	equal(t, sh(t, sb, "docker exec "+id+" /bin/bash -c 'echo $(</proc/1/comm)'"), "sleep")
}

// TestDockerUnderGVisor holds the manual to what it says of that.
func TestDockerUnderGVisor(t *testing.T) {
	t.Parallel()
	r := serveVMs(t) // its home has the template
	sb := r.create(t, client.CreateOptions{Contract: `
template: docker
resources: {memory: 2GiB}
network: {allow: [docker.vm.test]}
services:
  - name: docker
    user: root
    command: |
      mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/devices; mount -t cgroup -o devices none /sys/fs/cgroup/devices
      dockerd --iptables=false --ip6tables=false
`})
	sh(t, sb, awaitDocker)
	equal(t, sh(t, sb, "docker info -f '{{.Driver}}'"), "vfs")
	sh(t, sb, importShell)
	sh(t, sb, `printf 'FROM shell\nRUN ["/bin/bash", "-c", "echo made > /made"]' | docker build --network none -t built -; echo mounted > /tmp/mounted`)
	equal(t, sh(t, sb, "docker run --rm -v /tmp/mounted:/mounted built /bin/bash -c 'echo $$ $(</made) $(</mounted)'"), "1 made mounted")
	contains(t, sh(t, sb, "docker run --rm --network host shell /bin/bash -c '"+getStatuses+"'"), "docker 200", "other 403")
	contains(t, sh(t, sb, "docker run --rm --memory 64m shell /bin/sleep 0 2>&1"), "discarded")

	id := sh(t, sb, "docker run -d --network host shell /bin/sleep 1000")
	check(t, sb.Pause(t.Context()))
	equal(t, sh(t, sb, "docker exec "+id+" /bin/bash -c 'echo $(</proc/1/comm)'"), "sleep")
	equal(t, endOf(t, sb).Isolation.Value.Kind, "gvisor")
}
