package main

import (
	"bytes"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func TestTheSameFilesGiveTheSameImage(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/forkpen:1")
	must(err)

	build := func(made time.Time, mode os.FileMode) (path string, archive []byte) {
		dir := t.TempDir()
		for _, program := range []string{"forkpen", "forkpen-guest", "forkpen-micro", "forkpen-runtime"} {
			must(os.WriteFile(filepath.Join(dir, program), []byte(program), mode))
			must(os.Chtimes(filepath.Join(dir, program), made, made))
		}
		root, path := filepath.Join(dir, "root.tar"), filepath.Join(dir, "image.tar")
		must(os.WriteFile(root, make([]byte, 1024), 0o600)) // an empty archive
		must(run([]string{"-root", root, "-bin", dir, "-name", tag.String(), "-o", path, "-push"}))
		archive, err := os.ReadFile(path)
		must(err)
		return path, archive
	}
	path, first := build(time.Now(), 0o700)
	if _, second := build(time.Now().Add(-time.Hour), 0o775); !bytes.Equal(first, second) {
		t.Error("the archives differ")
	}

	saved, err := tarball.ImageFromPath(path, &tag)
	must(err)
	pushed, err := remote.Image(tag)
	must(err)
	must(validate.Image(pushed))
	savedID, err := saved.ConfigName()
	must(err)
	if pushedID, err := pushed.ConfigName(); err != nil || pushedID != savedID {
		t.Errorf("pushed %s, and saved %s: %v", pushedID, savedID, err)
	}
}

func TestAPushNeedsARegistry(t *testing.T) {
	if err := run([]string{"-root", "absent", "-name", "forkpen:1", "-push"}); err == nil || !strings.Contains(err.Error(), "names no registry") {
		t.Fatal(err)
	}
}
