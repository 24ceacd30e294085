//go:build cluster

package cluster

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/forkpen/forkpen/internal/image/debian"
	"github.com/forkpen/forkpen/internal/testenv"
)

// serveDebian stands in for Debian's image with the root of forkpen's own, and for a mirror with one empty package that provides all of base's.
func serveDebian(t *testing.T, mirror string) {
	root := must(exec.Command(testenv.Path("scripts", "image-root.sh"), runtime.GOARCH).Output())(t)
	var settings bytes.Buffer
	w := tar.NewWriter(&settings)
	for name, text := range map[string]string{
		"etc/apt/apt.conf.d/unsigned": "Acquire::AllowInsecureRepositories true; APT::Get::AllowUnauthenticated true;\n",
		"etc/apt/sources.list":        "deb http://debian.test/debian trixie main\ndeb http://debian.test/debian-security trixie-security main\n",
	} {
		check(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}))
		must(w.Write([]byte(text)))(t)
	}
	check(t, w.Close())
	const hub = "index.docker.io"
	must(internet())(t).Move(hub, testenv.Public)
	serveSite(t, hub, registryOf(t, debian.Image, []string{"PATH=/usr/sbin:/usr/bin"}, must(os.ReadFile(strings.TrimSpace(string(root))))(t), settings.Bytes()).ServeHTTP)

	const beforePackages = 8
	control := "Package: stand-in\nVersion: 1\nArchitecture: all\nMaintainer: tests\nDescription: nothing\nProvides: " +
		strings.Join(debian.InstallCommand([]string{"", ""})[beforePackages:], ", ") + "\n"
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "package", "DEBIAN", "control"), []byte(control))
	must(exec.Command("dpkg-deb", "--build", filepath.Join(dir, "package")).Output())(t)
	deb := must(os.ReadFile(filepath.Join(dir, "package.deb")))(t)
	index := fmt.Appendf(nil, "%sFilename: stand-in.deb\nSize: %d\nSHA256: %x\n", control, len(deb), sha256.Sum256(deb))
	serveSite(t, mirror, func(w http.ResponseWriter, r *http.Request) {
		if file, ok := map[string][]byte{"Packages": index, "stand-in.deb": deb}[path.Base(r.URL.Path)]; ok {
			_, _ = w.Write(file)
		} else {
			http.NotFound(w, r)
		}
	})
}
