package e2e

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/testenv"
)

var tools struct {
	sync.Once
	layer []byte
}

// toolsLayer has a shell, a few tools and their libraries: no /etc, /tmp or home.
func toolsLayer(t *testing.T) []byte {
	tools.Do(func() {
		var out bytes.Buffer
		c := bash(`set /bin/sh /bin/cat /bin/ln /bin/mkdir /bin/rm /bin/sleep /bin/stat /bin/truncate
			tar -chP --transform 's,^/,,' $@ $(ldd $@ | grep '^\s' | grep -o '/[^ ]*' | sort -u)`)
		c.Stdout = &out
		equal(t, must(sandbox(t).Exec(t.Context(), c))(t).Success(), true)
		tools.layer = out.Bytes()
	})
	return tools.layer
}

// layerOf takes names and contents in turn.
func layerOf(t *testing.T, files ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for i := 0; i < len(files); i += 2 {
		check(t, w.WriteHeader(&tar.Header{Name: files[i], Mode: 0o644, Size: int64(len(files[i+1]))}))
		must(io.WriteString(w, files[i+1]))(t)
	}
	check(t, w.Close())
	return out.Bytes()
}

func opener(data []byte) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

func makeImage(t *testing.T, config map[string]any, layers ...[]byte) v1.Image {
	file := &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}}
	check(t, json.Unmarshal(must(json.Marshal(config))(t), &file.Config))
	image := must(mutate.ConfigFile(empty.Image, file))(t)
	for _, layer := range layers {
		image = must(mutate.AppendLayers(image, must(tarball.LayerFromOpener(opener(layer)))(t)))(t)
	}
	return image
}

// saveImage writes what `docker save` would.
func saveImage(t *testing.T, config map[string]any, layers ...[]byte) string {
	path := filepath.Join(t.TempDir(), "image.tar")
	check(t, tarball.WriteToFile(path, must(name.NewTag("example.test/app:1"))(t), makeImage(t, config, layers...)))
	return path
}

func importImage(t *testing.T, template string, config map[string]any, layers ...[]byte) string {
	shared.cli(t, "template", "import", template, saveImage(t, config, layers...)).ok(t)
	return template
}

func TestImageSources(t *testing.T) {
	config := func(source string) map[string]any {
		return map[string]any{"User": "1234", "WorkingDir": "/app/made", "Env": []string{"SOURCE=" + source}}
	}
	layers := [][]byte{toolsLayer(t), layerOf(t, "etc/gone", "x", "etc/motd", "old"), layerOf(t, "etc/.wh.gone", "", "etc/motd", "new")}

	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	pushed := strings.TrimPrefix(server.URL, "http://") + "/team/app:1"
	check(t, remote.Write(must(name.ParseReference(pushed))(t), makeImage(t, config("registry"), layers...)))
	dir := t.TempDir()
	check(t, must(layout.Write(dir, empty.Index))(t).AppendImage(makeImage(t, config("layout"), layers...)))

	const script = `echo $SOURCE $PWD $(cat /etc/motd); [ ! -e /etc/gone ] && [ ! -w /etc/motd ] && : > file && : > /tmp/file`
	for source, ref := range map[string]string{"registry": pushed, "layout": dir, "archive": saveImage(t, config("archive"), layers...)} {
		first := shared.cli(t, "run", "--image", ref, "--", "sh", "-c", script)
		equal(t, first.ok(t), source+" /app/made new")
		contains(t, first.stderr, "importing")
		equal(t, shared.cli(t, "run", "--image", ref, "--", "sh", "-c", script), outcome{stdout: first.stdout})
	}
	shared.cli(t, "run", "--image", pushed+"0", "--", "true").fails(t, 125, "app:10")
	shared.cli(t, "run", "--image", "./none.tar", "--", "true").fails(t, 125, "none.tar")
}

func TestCorruptImages(t *testing.T) {
	r := serve(t, "--pool-size=0")
	before, templates := len(r.glob("blobs/sha256/*")), len(must(r.api.Templates(t.Context()))(t))
	good := layerOf(t, "file", strings.Repeat("data", 10_000))
	config := must(makeImage(t, nil, good).RawConfigFile())(t)
	for text, layer := range map[string][]byte{
		"corrupt":      bytes.Replace(good, []byte("data"), []byte("evil"), 1),
		"layer 1 of 1": good[:20_000],
		"layer 1":      []byte(strings.Repeat("junk", 1000)),
	} {
		_, err := r.api.ImportImage(t.Context(), "bad", client.Image{Config: config, Layers: []func() (io.ReadCloser, error){opener(layer)}})
		refused(t, err, client.Invalid, text)
	}
	refused(t, second(r.api.ImportImage(t.Context(), "bad", client.Image{Config: config})), client.Invalid, "has not been sent")
	refused(t, second(r.api.ImportImage(t.Context(), "bad", client.Image{Config: []byte("{")})), client.Invalid)
	refused(t, second(r.api.ImportImage(t.Context(), "base", client.Image{Config: config})), client.Invalid, "built-in")

	archive := saveImage(t, nil, toolsLayer(t))
	check(t, os.Truncate(archive, 50_000))
	r.cli(t, "run", "--image", archive, "--", "true").fails(t, 125, "image.tar")
	equal(t, len(must(r.api.Templates(t.Context()))(t)), templates)
	testenv.Eventually(t, func() error {
		if now := len(r.glob("blobs/sha256/*")); now != before {
			return fmt.Errorf("there are %d blobs, and were %d", now, before)
		}
		return nil
	})

	r.cli(t, "run", "--image", saveImage(t, map[string]any{"User": "ghost"}, toolsLayer(t)), "--", "true").fails(t, 125, `no user "ghost"`)
	check(t, r.Holds(0))
}

func TestDeletedTemplate(t *testing.T) {
	sb := shared.create(t, client.CreateOptions{Template: importImage(t, "brief", nil, toolsLayer(t), layerOf(t, "brief", "here"))})
	contains(t, shared.cli(t, "template", "ls").ok(t), "\nbase ", "\ndocker ", "\nbrief ")
	image := "blobs/sha256/" + strings.TrimPrefix(must(shared.api.Template(t.Context(), "brief"))(t).Digest, "sha256:")
	shared.cli(t, "template", "rm", "brief").ok(t)
	equal(t, read(t, sb, "/brief"), "here")
	refused(t, second(shared.api.Create(t.Context(), client.CreateOptions{Template: "brief"})), client.NotFound)

	equal(t, len(shared.glob(image)), 1)
	check(t, sb.Delete(t.Context()))
	equal(t, len(shared.glob(image)), 0)
}
